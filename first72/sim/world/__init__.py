"""The world of a run, drawn before the clock starts."""
