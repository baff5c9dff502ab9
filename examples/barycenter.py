"""The barycenter of two discs would lie in a lake. Keep it out, and cap its density."""

import numpy as np

import wadmm as wa

grid = wa.Grid([(0, 2), (0, 1)], (96, 48))
x, y = grid.coords
west, east = np.hypot(x - 0.3, y - 0.5) < 0.2, np.hypot(x - 1.7, y - 0.5) < 0.25
lake = wa.Potential(np.where(np.hypot(x - 1.05, y - 0.5) < 0.15, np.inf, 0))

free = wa.barycenter([west, east], space=grid)
kept_out = wa.solve(
    [wa.Transport(west, 0.5), wa.Transport(east, 0.5), lake + wa.Congestion(8)], grid, tol=1e-4
)
print(f"keeping out moves it by {wa.distance(free.mass, kept_out.mass, grid):.3f}", kept_out)
kept_out.plot("barycenter.png")
