import numpy as np
import ot
import pytest

import wadmm as wa

GRID = wa.Grid([(-4, 4), (-3, 3)], (90, 61))


def bell(mean, deviation):
    return lambda x, y: np.exp(-((x - mean[0]) ** 2 + (y - mean[1]) ** 2) / (2 * deviation**2))


def test_gaussians_have_their_closed_form():
    a, b = bell((-1, 0.5), 0.3), bell((1, -0.25), 0.6)
    assert wa.distance(a, b, GRID) == pytest.approx(np.sqrt(2**2 + 0.75**2 + 2 * 0.3**2), rel=2e-4)
    assert wa.distance(a, a, GRID) < 1e-4


@pytest.mark.parametrize("epsilon", [None, 0])
def test_a_shift_costs_its_length_the_short_way_round(epsilon):
    blob = np.zeros((40, 30))
    blob[1:7, 3:8] = np.random.default_rng(0).random((6, 5))
    for periodic, length in ((False, np.hypot(32, 6)), (True, 10)):
        grid = wa.Grid([(0, 40), (0, 30)], blob.shape, periodic)
        assert wa.distance(blob, np.roll(blob, (32, 6), (0, 1)), grid, epsilon=epsilon) == pytest.approx(
            length, rel=1e-4
        )


@pytest.mark.parametrize("seed", range(6))
def test_the_linear_programme_agrees_with_pot(seed):
    rng = np.random.default_rng(seed)
    (m, n), dimension = rng.integers(1, 150, 2), 1 + seed % 3
    a, b = (wa.Samples(rng.normal(size=(k, dimension)), rng.random(k) ** 8) for k in (m, n))
    cost = ot.dist(a.points, b.points)
    exact = np.sqrt(ot.emd2(a.weights, b.weights, cost))
    cloud = wa.Cloud(b.points)
    assert wa.distance(a, b, cloud, epsilon=0) == pytest.approx(exact, rel=1e-7)
    assert wa.distance(a.weights, b.weights, wa.Cost(cost), epsilon=0) == pytest.approx(exact, rel=1e-7)
    for pair in ((a, b), (b.weights, a)):
        assert wa.distance(*pair, cloud, epsilon=1e-3) == pytest.approx(exact, rel=0.01)


def test_errors():
    flat = np.ones(GRID.shape)
    with pytest.raises(wa.InputError, match="epsilon=0 is for small spaces"):
        wa.distance(flat, flat, GRID, epsilon=0)
    with pytest.raises(wa.InputError, match="b is negative"):
        wa.distance(flat, -flat, GRID)
    with pytest.raises(wa.NotConverged, match="Raise max_iter"):
        wa.distance(flat, bell((1, 1), 0.3), GRID, max_iter=2)
