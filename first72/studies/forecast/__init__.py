"""Forecasts of an activation in progress."""
