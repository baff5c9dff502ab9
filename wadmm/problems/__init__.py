"""The public solvers. Each poses a split problem."""
