"""What a user would write with NumPy and SciPy: finite volumes on a square, and Bregman projections."""

from itertools import islice

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu


def generator(grid, drift, diffusion):
    """The matrix of ∂ρ/∂t = ∇·(D∇ρ − fρ), by central differences, with closed walls."""
    (cells, _), step, total = grid.shape, grid.spacing[0], 0
    here, there = (sparse.eye_array(cells - 1, cells, k=k) for k in (0, 1))
    for axis, order in enumerate((1, -1)):
        rise, mean = (
            sparse.kron(*(each, sparse.eye_array(cells))[::order])
            for each in ((there - here) / step, (there + here) / 2)
        )
        speed = drift(*(mean @ x.ravel() for x in grid.coords))[axis]
        total += rise.T @ (sparse.diags_array(speed) @ mean - diffusion[axis] * rise)
    return total.tocsc()


def crank_nicolson(matrix, start, end, steps):
    same, values = sparse.eye_array(start.size, format="csc"), start.ravel()
    factors = splu(same - end / steps / 2 * matrix, permc_spec="MMD_AT_PLUS_A")
    for _ in range(steps):
        values = 2 * factors.solve(values) - values
    return values.reshape(start.shape)


def heun(matrix, start, end, steps):
    matrix, values = (end / steps * matrix).todia(), start.ravel()
    for _ in range(steps):
        values = values + matrix @ (values + matrix @ values / 2)
    return values.reshape(start.shape)


def porous_medium(grid, start, end, steps):
    """∂ρ/∂t = Δρ², by Euler steps."""
    density, rate = start / (start.sum() * grid.cell_volume), end / steps / grid.cell_volume
    for _ in range(steps):
        square = density**2
        density[1:-1, 1:-1] += rate * (
            square[2:, 1:-1]
            + square[:-2, 1:-1]
            + square[1:-1, 2:]
            + square[1:-1, :-2]
            - 4 * square[1:-1, 1:-1]
        )
    return density


def bregman(masses, matrices, debiased=False):
    """The iterates of an entropic barycenter with equal weights, for a kernel with a matrix per axis.

    The debiasing is that of Janati, Cuturi and Gramfort (2020).
    """

    def blurred(values):
        for matrix in matrices:
            values = np.tensordot(values, matrix, (1, 0))
        return values

    scalings, correction = np.ones_like(masses), np.ones_like(masses[:1])
    while True:
        reach = blurred(masses / blurred(scalings))
        barycenter = correction * np.exp(np.log(reach).mean(0))
        scalings = barycenter / reach
        if debiased:
            correction = np.sqrt(correction * barycenter / blurred(correction))
        yield barycenter[0]


def barycenter(masses, costs, epsilon, floor, steps, debiased=False):
    """A floor under the kernel keeps its products clear of denormal numbers, which are slow."""
    matrices = [np.maximum(np.exp(-cost / (2 * epsilon)), floor) for cost in costs]
    return next(islice(bregman(masses, matrices, debiased), steps - 1, None))
