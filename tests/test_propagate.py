import numpy as np
import pytest
from gaussians import evolved, gaussian, linear
from oracles import l1

import wadmm as wa

START = gaussian([1.5, -1], 0.4)


def error(matrix, diffusion, cells, tol=1e-3):
    grid = wa.Grid([(-4, 4)] * 2, cells)
    path = wa.propagate(grid, START, [0, 0.5, 2], drift=linear(matrix), diffusion=diffusion, tol=tol)
    assert path.mass.min() >= 0
    assert path.mass.sum((1, 2)) == pytest.approx(1)
    exact = (evolved(START, matrix, np.diag(diffusion), t).on(grid) for t in path.times)
    return max(map(l1, path.mass, exact))


def test_rotating_ornstein_uhlenbeck_at_fourth_order():
    coarse, fine = (error([[-1, -2], [2, -1]], [0.5, 0.25], cells, 1e-5) for cells in (48, 96))
    assert fine < 3e-4
    assert coarse > 12 * fine
    assert error([[-1, -2], [2, -1]], [0.5, 0.25], (96, 130)) < 1e-3


def test_an_axis_with_no_diffusion_gets_none():
    assert error([[0, 1], [-1, -0.5]], [0, 0.25], 128) < 2e-3


def test_diffusion_that_depends_on_the_state_is_itos():
    grid = wa.Grid((0, 6), 400)

    def lognormal(variance, mean):
        return lambda x: np.exp(-((np.log(x) - mean) ** 2) / (2 * variance)) / x

    path = wa.propagate(
        grid, lognormal(0.02, 0), 1, drift=lambda t, x: 0.2 * x, diffusion=lambda t, x: 0.03 * x**2
    )
    exact = lognormal(0.08, 0.17)(*grid.coords)
    assert l1(path.mass[0], exact / exact.sum()) < 1e-3


def test_coefficients_that_vary_in_time_on_a_circle():
    grid = wa.Grid((0, 2 * np.pi), 64, periodic=True)
    path = wa.propagate(
        grid, lambda x: 1 + np.cos(x), 3, drift=lambda t, x: 2 * t, diffusion=lambda t, x: 0.1 * (t > 1)
    )
    assert l1(path.mass[0], (1 + np.exp(-0.2) * np.cos(grid.coords[0] - 9)) / 64) < 2e-3


def test_mass_piles_against_a_wall():
    grid = wa.Grid((0, 1), 50)
    exact = np.exp(10 * grid.coords[0])
    assert l1(wa.propagate(grid, 1, 50, drift=1, diffusion=0.1).mass[0], exact / exact.sum()) < 1e-3


def test_a_point_spreads_without_going_negative():
    grid = wa.Grid((-0.005, 1.005), 101)
    path = wa.propagate(grid, np.eye(101)[50], 0.001, drift=0, diffusion=1)
    assert np.sqrt(path.covariance[0, 0, 0]) == pytest.approx(0.0447, abs=5e-4)
    assert path.mass.min() >= 0


def test_nothing_moves_without_drift_or_diffusion():
    assert wa.propagate(wa.Grid((0, 1), 2), [1, 3], [1, 1, 2], drift=0, diffusion=0).mass[
        -1
    ] == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"diffusion": -1}, wa.InputError, "diffusion is negative"),
        ({"diffusion": [1, 1, 1]}, wa.InputError, "each of the 2 axes"),
        ({"drift": lambda t, x, y: (np.sqrt(0.5 - t), y)}, wa.InputError, "drift is NaN"),
        ({"max_iter": 2}, wa.NotConverged, "2 steps reached only"),
    ],
)
def test_faults_are_named(change, kind, message):
    with pytest.raises(kind, match=message):
        wa.propagate(wa.Grid([(-4, 4)] * 2, 20), START, 1, **{"drift": 0, "diffusion": 1} | change)
