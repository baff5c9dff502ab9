"""Park an uncertain cart whose only control, and only noise, is its acceleration. Try it in closed loop."""

import numpy as np

import wadmm as wa


def around(position):
    return lambda x, v: np.exp(-((x - position) ** 2 + v**2) / (2 * 0.3**2))


grid = wa.Grid([(-3, 3), (-4, 4)], (64, 64))
parked = wa.bridge(
    grid, around(-1), around(0.5), 1.5, noise=0.3, drift=lambda t, x, v: (v, 0), gain=[[0], [1]]
)

paths = parked.simulate(20_000, seed=0)
print(f"cost {parked.cost:.3f}, and {paths.cost:.3f} in closed loop")
print("ends at", paths.states[-1].mean(0).round(2), "±", paths.states[-1].std(0).round(2))
