"""Task assignment policies, and the Board that they read."""
