"""A scenario fitted to a real crowd's answers."""
