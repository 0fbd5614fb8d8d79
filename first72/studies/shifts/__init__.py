"""Shift planning: how many volunteers each shift needs, or which members of a team take it."""
