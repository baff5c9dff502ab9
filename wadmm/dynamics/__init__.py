"""Stochastic differential equations, as chains on a grid and as sample paths."""
