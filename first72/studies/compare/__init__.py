"""Paired comparison of policies on the same worlds."""
