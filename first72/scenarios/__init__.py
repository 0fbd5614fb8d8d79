"""The scenario schema and the built-in scenarios."""
