"""Tuning of policy parameters on equal budgets, evaluated on held-out worlds."""
