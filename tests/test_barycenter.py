import tracemalloc

import cvxpy as cp
import numpy as np
import ot
import pytest
from oracles import gibbs, l1, local_minimiser

import wadmm as wa
from wadmm.cases.shapes import SHAPES
from wadmm.consensus import acceleration
from wadmm.spaces import dense

LINE = wa.Grid((-0.005, 1.005), 101)
(X,) = LINE.coords
INNER = ["scaling", "newton"]


def bell(mean, deviation, x=X):
    return np.exp(-((x - mean) ** 2) / (2 * deviation**2))


def point(shape, *cell, dtype=float):
    mass = np.zeros(shape, dtype)
    mass[cell] = 1
    return mass


def deviation(solution):
    return np.sqrt(np.diag(solution.covariance))


def squared_distances(a, b):
    return ((a[:, None] - b) ** 2).sum(-1)


def by_pot(inputs, weights, cost, epsilon):
    columns = np.array([np.ravel(mass) / np.sum(mass) for mass in inputs]).T
    options = {"method": "sinkhorn_log", "numItermax": 20_000, "stopThr": 1e-11}
    return ot.barycenter(columns, cost, 2 * epsilon, np.array(weights) / np.sum(weights), **options)


def by_plain_scaling(inputs, weights, costs, epsilon):
    """Iterative Bregman projections, with a cost matrix for each input."""
    kernels, scalings = (
        [np.exp(-cost / (2 * epsilon)) for cost in costs],
        np.ones((len(costs), costs[0].shape[1])),
    )
    for _ in range(3000):
        reach = np.array(
            [(a / a.sum() / (k @ e)) @ k for a, k, e in zip(inputs, kernels, scalings, strict=True)]
        )
        mass = np.exp(np.average(np.log(reach), 0, weights))
        scalings = mass / reach
    return mass


@pytest.mark.parametrize("inner", INNER)
@pytest.mark.parametrize(
    ("inputs", "space", "epsilon", "mean", "spread"),
    [
        ([point(101, 10), point(101, 90)], LINE, 5e-5, 0.5, 0.00706),
        ([abs(X - 0.15) < 0.055, abs(X - 0.75) < 0.055], LINE, 5e-4, 0.45, 0.03873),
        ([point((21, 41), 4, 8), point((21, 41), 16, 32)], None, 1, (10, 20), 1),
        ([point(11, 2, dtype=np.uint8), point(11, 8, dtype=np.uint8)], None, 0.5, 5, 0.7064),
        ([bell(0.3, 0.05), bell(0.7, 0.05)], LINE, 0.005, 0.5, 0.0866),
    ],
    ids=["underflow", "empty cells", "non-square", "integers", "blur"],
)
def test_known_barycenters(inputs, space, epsilon, mean, spread, inner):
    solution = wa.barycenter(inputs, space=space, epsilon=epsilon, debias="none", inner=inner)
    assert solution.mass.dtype == np.float64
    np.testing.assert_allclose(solution.mean, mean, rtol=1e-4)
    np.testing.assert_allclose(deviation(solution), spread, rtol=7e-4)


@pytest.mark.parametrize("inner", INNER)
@pytest.mark.parametrize("options", [{}, {"epsilon": 0.005, "debias": "sinkhorn"}, {"debias": "sinkhorn"}])
def test_debiasing_removes_the_blur(options, inner):
    solution = wa.barycenter([bell(0.3, 0.05), bell(0.7, 0.05)], space=LINE, inner=inner, **options)
    assert deviation(solution) == pytest.approx(0.05, rel=2e-3)
    assert solution.objective == pytest.approx(0.2**2, rel=2e-3)


def test_inputs_and_weights_are_normalised_and_left_alone():
    a, b = bell(0.3, 0.04), 3 * bell(0.7, 0.08)
    solution = wa.barycenter([a, b, X], (1, 3, 0), LINE)
    assert l1(solution.mass, bell(0.6, 0.07) / bell(0.6, 0.07).sum()) < 2e-3
    assert np.array_equal(b, 3 * bell(0.7, 0.08))


def test_too_few_iterations_raise_with_the_residual():
    with pytest.raises(wa.NotConverged, match="3 iterations with residual"):
        wa.barycenter([bell(0.3, 0.05), bell(0.7, 0.05)], space=LINE, epsilon=5e-5, debias="none", max_iter=3)


@pytest.mark.parametrize("inner", INNER)
@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_pot(seed, inner):
    rng = np.random.default_rng(seed)
    space = [
        LINE,
        wa.Grid([(0, 1), (0, 2)], (9, 13)),
        wa.Cloud(rng.random((70, 3))),
        wa.Cloud(rng.random(60)),
    ][seed]
    inputs, weights = rng.random((3, *space.shape)) ** 4, rng.uniform(0.2, 1, 3)
    cost, epsilon = squared_distances(space.points, space.points), [5e-4, 0.01, 0.01, 1e-3][seed]
    expected = by_pot(inputs, weights, cost, epsilon)
    for where, masses in ((space, inputs), (wa.Cost(cost), inputs.reshape(3, -1))):
        solution = wa.barycenter(
            masses, weights, where, epsilon=epsilon, debias="none", tol=1e-8, inner=inner
        )
        assert l1(solution.mass.ravel(), expected) < 1e-6


def test_sinkhorn_debiasing_agrees_with_pot():
    inputs, cost = np.array([bell(0.3, 0.08), bell(0.6, 0.12)]) + 0.05, (X[:, None] - X) ** 2
    columns = (inputs / inputs.sum(1, keepdims=True)).T
    expected = ot.bregman.barycenter_debiased(columns, cost, 2e-4, None, "sinkhorn", 20_000, 1e-9)
    assert l1(wa.barycenter(inputs, space=LINE, debias="sinkhorn", tol=1e-8).mass, expected) < 1e-5


@pytest.mark.parametrize("debias", ["none", "local"])
@pytest.mark.parametrize("shape", [(51, 37), (21, 17, 14)])
def test_tol_is_about_the_l1_error(shape, debias):
    grid = wa.Grid([(0, 1)] * len(shape), shape)
    inputs = [SHAPES["heart"](*grid.coords[:2]), SHAPES["donut"](*grid.coords[-2:])]
    converged = wa.barycenter(inputs, space=grid, debias=debias, tol=1e-8)
    assert l1(wa.barycenter(inputs, space=grid, debias=debias).mass, converged.mass) < 3e-4


def test_coarse_to_fine_gives_the_dense_answer():
    grid = wa.Grid([(0, 1), (0, 1)], (27, 31))
    inputs, options = [shape(*grid.coords) for shape in SHAPES.values()], {"epsilon": 3e-4, "tol": 1e-7}
    on_points = wa.barycenter([mass.ravel() for mass in inputs], space=wa.Cloud(grid.points), **options)
    assert l1(wa.barycenter(inputs, space=grid, **options).mass.ravel(), on_points.mass) < 1e-5


def test_a_periodic_axis_takes_the_short_way_round():
    circle = wa.Grid((0, 1), 500, periodic=True)
    (x,) = circle.coords
    solution = wa.barycenter([bell(0.1, 0.01, x), bell(0.8, 0.01, x)], space=circle)
    assert l1(solution.mass, bell(0.95, 0.01, x) / bell(0.95, 0.01, x).sum()) < 1e-3


@pytest.mark.parametrize("inner", INNER)
def test_a_cost_may_be_asymmetric_and_rectangular(inner):
    rng = np.random.default_rng(0)
    cost, inputs = rng.random((12, 17)), rng.random((2, 12))
    solution = wa.barycenter(
        inputs, (1, 2), wa.Cost(cost), epsilon=0.03, debias="none", tol=1e-9, inner=inner
    )
    assert l1(solution.mass, by_plain_scaling(inputs, (1, 2), [cost, cost], 0.03)) < 1e-7
    shifted = wa.barycenter([bell(0.3, 0.05)], space=wa.Cost((X[:, None] + 0.2 - X) ** 2))
    assert l1(shifted.mass, bell(0.5, 0.05) / bell(0.5, 0.05).sum()) < 2e-3
    capped = wa.solve([wa.Transport(inputs[0]), wa.Congestion(1.5)], wa.Cost(cost), inner=inner)
    assert capped.density.max() == pytest.approx(1.5)


@pytest.mark.parametrize("stored", [dense.MOST_STORED, 0])
@pytest.mark.parametrize("gridded", [False, True])
def test_samples_keep_their_own_supports(gridded, stored, monkeypatch):
    monkeypatch.setattr(dense, "MOST_STORED", stored)
    rng = np.random.default_rng(1)
    space = wa.Grid([(0, 1), (0, 1)], (23, 19)) if gridded else wa.Cloud(rng.random((83, 2)))
    inputs = [wa.Samples(rng.random((n, 2)) * 1.2, rng.random(n)) for n in (5, 40)]
    costs = [squared_distances(samples.points, space.points) for samples in inputs]
    expected = by_plain_scaling([samples.weights for samples in inputs], (1, 1), costs, 0.01)
    solution = wa.barycenter(inputs, space=space, epsilon=0.01, debias="none", tol=1e-8)
    assert l1(solution.mass.ravel(), expected) < 1e-6


def test_many_samples_are_shared_among_cells():
    grid, rng = wa.Grid([(-5, 5), (-5, 5)], 48), np.random.default_rng(2)
    draws = [rng.normal(mean, 0.6, (20_000, 2)) for mean in ((-2, 0), (1, 2))]
    solution = wa.barycenter(map(wa.Samples, draws), space=grid)
    np.testing.assert_allclose(solution.mean, np.mean(draws, (0, 1)), atol=1e-3)
    np.testing.assert_allclose(deviation(solution), 0.6, rtol=0.02)


def test_a_cloud_too_large_to_store_takes_little_memory():
    cloud = wa.Cloud(np.linspace(0, 1, 6000))
    wa.distance(
        [1, 0], [0, 1], wa.Cloud([0, 1]), epsilon=1e-4
    )  # so that the compiler's memory is not counted
    tracemalloc.start()
    solution = wa.barycenter([lambda x: bell(0.4, 0.05, x)] * 2, space=cloud, epsilon=2e-3, debias="none")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * cloud.size**2 / 10
    assert deviation(solution) == pytest.approx(np.sqrt(0.05**2 + 2e-3), rel=1e-3)


def test_acceleration_keeps_within_its_budget(monkeypatch):
    assert acceleration.history_depth(300 * 91 * 109 * 91) == 1
    inputs = [bell(0.3, 0.05), abs(X - 0.7) < 0.1]
    roomy = wa.barycenter(inputs, space=LINE)
    monkeypatch.setattr(acceleration, "MEMORY_BUDGET", 0)
    monkeypatch.setattr("wadmm.consensus.transports._SINGLE_PRECISION_FROM", 0)
    assert l1(wa.barycenter(inputs, space=LINE).mass, roomy.mass) < 3e-4


@pytest.mark.parametrize("inner", INNER)
@pytest.mark.parametrize("penalty", ["cap", "obstacle", "entropy", "likelihood", "square", "all"])
def test_penalised_barycenters_agree_with_a_convex_solver(penalty, inner):
    grid, rng, weights, epsilons = wa.Grid((0, 1), 14), np.random.default_rng(3), (0.7, 1.3), (0.004, 0.01)
    (x,), volume = grid.coords, grid.cell_volume
    inputs = [mass / mass.sum() for mass in (bell(0.2, 0.1, x), bell(0.8, 0.07, x))]
    matrix, counts, closed = rng.random((5, 14)) ** 3, rng.random(5) / 10, abs(x - 0.6) < 0.08

    mass, plans = cp.Variable(14), [cp.Variable((14, 14)) for _ in inputs]
    options = {
        "cap": (wa.Congestion(1.8), 0, [mass <= 1.8 * volume]),
        "obstacle": (wa.Potential(np.where(closed, np.inf, 0)), 0, [mass[closed] == 0]),
        "entropy": (wa.Entropy(0.05), -0.05 * (cp.sum(cp.entr(mass)) + np.log(volume)), []),
        "likelihood": (wa.Likelihood(matrix, counts), -counts @ cp.log(matrix @ mass), []),
        "square": (wa.PowerLaw(0.02, 2), 0.02 * cp.sum_squares(mass) / volume, []),
    }
    summands, costs, constraints = map(
        list, zip(*(options.values() if penalty == "all" else [options[penalty]]), strict=True)
    )
    for plan, target, weight, epsilon in zip(plans, inputs, weights, epsilons, strict=True):
        summands.append(wa.Transport(target, weight, epsilon, "none"))
        costs.append(weight * cp.sum(cp.multiply((x[:, None] - x) ** 2, plan) - 2 * epsilon * cp.entr(plan)))
        constraints.append([cp.sum(plan, 1) == target, cp.sum(plan, 0) == mass])
    convex = cp.Problem(cp.Minimize(sum(costs)), [each for group in constraints for each in group])
    convex.solve(cp.CLARABEL)

    solution = wa.solve(summands, grid, inner=inner, tol=1e-7)
    assert l1(solution.mass, mass.value) < 1e-4
    assert solution.objective == pytest.approx(convex.solution.opt_val, abs=1e-6)


@pytest.mark.parametrize("debias", ["local", "sinkhorn"])
def test_a_proximal_step_moves_and_spreads_a_gaussian(debias):
    """min W²/2h + ∫x²/2 + entropy has mean m/(1 + h), and deviation s with (1 + h)s² − s₀s = h."""
    grid, h = wa.Grid((-6, 6), 150), 0.5
    step = wa.Transport(lambda x: bell(1.5, 0.6, x), 1 / (2 * h), debias=debias)
    solution = wa.solve([step + wa.Entropy(1), wa.Potential(lambda x: x**2 / 2)], grid)
    assert solution.mean == pytest.approx(1, abs=1e-4)
    assert deviation(solution) == pytest.approx(np.roots([1 + h, -0.6, -h]).max(), abs=2e-4)


@pytest.mark.parametrize("size", [40, 700])
def test_solve_on_clouds_and_costs(size):
    rng = np.random.default_rng(4)
    points, volumes = rng.normal(size=(size, 2)), rng.uniform(0.5, 2, size)
    cloud, potential = wa.Cloud(points, volumes), (points**2).sum(1)
    solution = wa.solve([wa.Potential(lambda x, y: x**2 + y**2), wa.Entropy(0.5)], cloud)
    assert l1(solution.mass, gibbs(potential - 0.5 * np.log(volumes), 0.5)) < 1e-4
    summands, cost = (
        [wa.Potential(potential), wa.PowerLaw(0.1, 2)],
        wa.Cost(squared_distances(points, points)),
    )
    assert l1(wa.solve(summands, cost).mass, local_minimiser(potential, 1 / size, powers=[(0.1, 2)])) < 1e-4


def test_a_singular_interaction_on_a_lattice_cloud_equals_the_grid():
    grid = wa.Grid([(-2, 2), (-2, 2)], 15)
    summands = [
        wa.Interaction(lambda x, y: -np.log(np.hypot(x, y))),
        wa.Potential(lambda x, y: x**2 + y**2),
        wa.Entropy(0.1),
    ]
    on_points = wa.solve(summands, wa.Cloud(grid.points, grid.cell_volume))
    assert on_points.objective == pytest.approx(wa.solve(summands, grid).objective, abs=1e-7)


@pytest.mark.parametrize("space", [wa.Cloud([[0, 0], [1, 0], [0, 2]], [1, 2, 3]), wa.Cost(1 - np.eye(3))])
def test_results_on_other_spaces_are_stored_and_drawn(space, tmp_path):
    solution = wa.barycenter([[1, 2, 3], [3, 0, 1]], space=space, keep_inputs=True)
    solution.save(tmp_path / "result.h5")
    loaded = wa.load(tmp_path / "result.h5")
    np.testing.assert_equal(loaded.space.record(), space.record())
    assert loaded.problem[1][0]["target"].tolist() == [0.75, 0, 0.25]
    assert np.array_equal(loaded.sample(5, seed=1), solution.sample(5, seed=1))
    assert loaded.plot(tmp_path / "result.png").axes[0].has_data()


@pytest.mark.parametrize(
    ("measures", "options", "message"),
    [
        ([], {}, "measures must be a list"),
        ([X, X - 0.5], {}, r"measures\[1\] is negative"),
        ([X * 0, X], {}, r"measures\[0\] is empty"),
        ([X, X * np.nan], {}, r"measures\[1\] is NaN"),
        ([X, X[1:]], {}, r"measures\[1\] has shape \(100,\), but measures\[0\]"),
        ([X, X[1:]], {"space": LINE}, r"measures\[1\] has shape \(100,\), but the space"),
        ([wa.Samples(X)], {}, "a space must be given"),
        ([wa.Samples([[0, 1]])], {"space": LINE}, "points in 2-D"),
        ([wa.Samples([0])], {"space": wa.Cost([[0]])}, "no coordinates"),
        ([[1, 1]], {"space": wa.Cost([[0, 1], [2, 0]]), "debias": "sinkhorn"}, "symmetric"),
        ([X, X], {"weights": [1]}, "weights has shape"),
        ([X, X], {"weights": [1, -1]}, "weights is negative"),
        ([X], {"epsilon": 0}, "epsilon"),
        ([X], {"debias": "yes"}, "debias"),
    ],
)
def test_bad_input_is_named(measures, options, message):
    with pytest.raises(wa.InputError, match=message):
        wa.barycenter(measures, **options)
