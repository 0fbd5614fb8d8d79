"""Many runs: comparisons, sweeps, plans, calibration and the paper's experiments."""
