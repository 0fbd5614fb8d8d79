"""Simulation of one run: world generation, the SimPy engine and scoring."""
