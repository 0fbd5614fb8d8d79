"""Answers in, locations and volunteer profiles out."""
