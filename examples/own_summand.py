"""A functional of your own needs only its value and its first variation."""

import wadmm as wa


class MeanNear(wa.Summand):
    """½·stiffness·(E x − target)²."""

    def __init__(self, target, stiffness):
        self.target, self.stiffness = target, stiffness

    def value(self, mass, space):
        return self.stiffness * (mass @ space.coords[0] - self.target) ** 2 / 2

    def first_variation(self, mass, space):
        return self.stiffness * (mass @ space.coords[0] - self.target) * space.coords[0]


grid = wa.Grid((0, 10), 200)
wa.check_summand(MeanNear(2, 100), grid)
solution = wa.solve([MeanNear(2, 100), wa.Entropy(1.0)], grid, ranks=2)
print("The most random law with mean near 2 is exponential. Its mean:", solution.mean[0])
