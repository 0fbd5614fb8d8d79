"""The experiments of Ballester et al. 2023: a budget, no clock, and everyone always available."""
