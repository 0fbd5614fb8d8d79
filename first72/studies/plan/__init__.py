"""Finds the smallest crowd that meets a target."""
