"""What solvers return, and its plots."""
