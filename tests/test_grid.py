import numpy as np
import pytest
from numba import njit
from oracles import log_kernel
from scipy.special import logsumexp

import wadmm as wa
from wadmm.spaces import lanes


def random_grid(rng):
    dimension = rng.integers(1, 4)
    shape = rng.integers(1, [0, 300, 24, 8][dimension], dimension)
    return wa.Grid([(-1, high) for high in rng.uniform(0, 2, dimension)], shape, rng.random(dimension) < 0.3)


def test_cells_are_centred_between_the_bounds():
    grid = wa.Grid([(0, 1), (-3, 3)], (2, 3))
    assert grid.coords[0].tolist() == [[0.25] * 3, [0.75] * 3]
    assert grid.coords[1].tolist() == [[-2, 0, 2]] * 2
    assert grid.cell_volume == 1


@pytest.mark.parametrize("seed", range(60))
def test_kernel_equals_a_dense_log_sum_for_any_epsilon(seed):
    rng = np.random.default_rng(seed)
    grid = random_grid(rng)
    epsilon = 10 ** rng.uniform(-8, 0)
    kernel = grid.kernel(epsilon)
    v = rng.normal(size=(3, grid.size)) * 10 ** rng.uniform(-1, 4)
    v[1] = np.sin(5 * grid.coords[0]).ravel() * 0.05 / epsilon
    v[2, 1:][rng.random(grid.size - 1) < 0.9] = -np.inf
    exact = logsumexp(log_kernel(grid, grid, epsilon) + v[:, None], axis=2)
    np.testing.assert_allclose(kernel.log(v), exact, rtol=1e-12, atol=1e-11 + 1e-13 / epsilon)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("shape", [(3000,), (70, 9), (5, 66, 2)])
def test_wide_kernel_of_low_rank_is_exact(shape, periodic):
    grid = wa.Grid([(0, 1)] * len(shape), shape, periodic)
    v = np.random.default_rng(0).normal(size=(2, grid.size)) * 20
    rows = slice(None, None, 1 + grid.size // 100)
    gaps = [axis.ravel()[rows, None] - axis.ravel() for axis in grid.coords]
    turns = np.arange(-9, 10)[:, None, None] if periodic else np.zeros((1, 1, 1))
    dense = sum(logsumexp(-((gap + turns) ** 2) / (2 * grid.wide_epsilon), axis=0) for gap in gaps)
    found = grid.kernel(grid.wide_epsilon).log(v)[:, rows]
    np.testing.assert_allclose(found, logsumexp(dense + v[:, None], axis=2), rtol=0, atol=1e-12)


def test_threads_do_not_change_the_narrow_kernel(monkeypatch):
    kernel = wa.Grid([(0, 1)] * 2, (301, 333)).kernel(1e-5)
    v = np.random.default_rng(0).normal(size=(2, 301 * 333)) * 100
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = kernel.log(v)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert np.array_equal(kernel.log(v), alone)


def test_vector_exp_and_log_match_numpy():
    @njit
    def both(x, y):
        for at in range(0, len(x), lanes.WIDTH):
            lanes.store(x, at, lanes.exp(lanes.load(x, at)))
            lanes.store(y, at, lanes.log(lanes.load(y, at)))
        return x, y

    x = np.r_[np.linspace(-700, 700, 8000), np.linspace(-1, 1, 8000)]
    exponentials, logarithms = both(x.copy(), np.exp(x))
    np.testing.assert_allclose(exponentials, np.exp(x), rtol=5e-16)
    np.testing.assert_allclose(logarithms, np.log(np.exp(x)), rtol=1e-15)


@pytest.mark.parametrize("seed", range(10))
def test_convolution_equals_the_dense_matrix(seed):
    def pair(*gaps):
        return np.exp(-sum((k + 1) * gap**2 for k, gap in enumerate(gaps))) + gaps[0] ** 3

    rng = np.random.default_rng(seed)
    grid = random_grid(rng)
    gaps = [axis.reshape(-1, 1) - axis.ravel() for axis in grid.coords]
    gaps = [
        g - wraps * length * np.round(g / length)
        for g, (length, _, wraps) in zip(gaps, grid.axes, strict=True)
    ]
    even = (pair(*gaps) + pair(*(-gap for gap in gaps))) / 2
    mass = rng.random(grid.size)
    np.testing.assert_allclose(grid.convolution(grid.pair_table("U", pair))(mass), even @ mass, atol=1e-11)


@pytest.mark.parametrize(
    ("dimension", "function", "mean"),
    [
        (1, lambda x: np.log(abs(x)), np.log(0.05) - 1),
        (1, lambda x: abs(x) ** -0.5, 2 / np.sqrt(0.05)),
        (2, lambda x, y: np.log(np.hypot(x, y)), np.log(0.1) - 1.0611754),
        (2, lambda x, y: 1 / np.hypot(x, y), 40 * np.arcsinh(1)),
        (3, lambda x, y, z: (x * x + y * y + z * z) ** -0.5, 10 * (3 * np.log(2 + 3**0.5) - np.pi / 2)),
    ],
)
def test_singular_cell_takes_its_exact_mean(dimension, function, mean):
    grid = wa.Grid([(-0.15, 0.15)] * dimension, 3)
    assert grid.pair_table("U", function)[(2,) * dimension] == pytest.approx(mean, rel=1e-6)
    assert wa.Potential(function, average=True).terms(grid).records[0]["V"][
        (1,) * dimension
    ] == pytest.approx(mean, rel=1e-6)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (([(1, 0)], 4), "bounds"),
        (([(0, np.inf)], 4), "bounds"),
        (([(0, 1, 2)], 4), "bounds"),
        (([(0, 1)], (4, 4)), "shape"),
        (([(0, 1)], 0), "shape"),
        (([(0, 1)], 2.5), "shape"),
        (([(0, 1)] * 3, 10**5), "limit"),
        (([(0, 1)], 4, (True, False)), "periodic"),
        (([(0, 1)], 4, "y"), "periodic"),
    ],
)
def test_bad_grids_are_refused(arguments, name):
    with pytest.raises(wa.InputError, match=name):
        wa.Grid(*arguments)
