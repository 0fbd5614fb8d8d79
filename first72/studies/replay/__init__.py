"""Offline evaluation of policies on a log of real answers."""
