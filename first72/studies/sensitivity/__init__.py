"""Global sensitivity analysis of a scenario's uncertain keys."""
