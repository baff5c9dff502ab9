"""A crowd presses towards a stage, round a pillar, at several limits on its density. The ranks stay warm."""

import numpy as np

import wadmm as wa

hall = wa.Grid([(0, 20), (0, 10)], (80, 40))
stage = wa.Potential(lambda x, y: np.hypot(x, y - 5))
pillar = wa.Potential(lambda x, y: np.where(np.hypot(x - 3, y - 6) < 1, np.inf, 0))

with wa.Pool(2) as pool:
    for cap in (0.04, 0.02, 0.01):
        crowd = wa.solve([stage + pillar, wa.Entropy(0.2) + wa.Congestion(cap)], hall, ranks=pool)
        print(f"cap {cap}: mean distance {crowd.expect(stage.V):.2f}")
crowd.plot("crowd.png")
