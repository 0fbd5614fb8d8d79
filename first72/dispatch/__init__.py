"""Task assignment rules and platform state, independent of any clock."""
