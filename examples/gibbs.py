"""A potential and an entropy, each on its own rank, agree on the Gibbs measure.

Run it with `python gibbs.py`, or with `mpirun -n 3 python gibbs.py`.
"""

import numpy as np

import wadmm as wa

grid = wa.Grid([(-2, 2), (-2, 2)], (101, 101))
x, y = grid.coords
V = (1 + x**4) / 4 + (y**2 - x**2) / 2

solution = wa.solve([wa.Potential(V), wa.Entropy(1.0)], grid)
solution.plot("gibbs.png")
if wa.is_root():
    print(solution)
    print("L1 error:", np.abs(solution.mass - np.exp(-V) / np.exp(-V).sum()).sum())
