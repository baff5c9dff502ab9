"""Recover a distribution from noisy draws. Each summand holds a quarter of the observations."""

import numpy as np

import wadmm as wa

rng = np.random.default_rng(0)
hidden = np.concatenate([rng.normal(-1, 0.2, 3000), rng.normal(1, 0.4, 1000)])
observed = hidden + rng.normal(0, 0.5, len(hidden))

grid = wa.Grid((-3, 3), 120)
chance = np.exp(-((observed[:, None] - grid.coords[0]) ** 2) / (2 * 0.5**2))
solution = wa.solve([*map(wa.Likelihood, np.split(chance, 4)), wa.Entropy(10.0)], grid)

print(f"variance: hidden {hidden.var():.2f}, observed {observed.var():.2f}")
print(f"recovered: {solution.covariance[0, 0]:.2f}")
solution.plot("deconvolution.png")
