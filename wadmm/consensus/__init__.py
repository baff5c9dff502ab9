"""The consensus iteration, and the two-layer ADMM that runs on it."""
