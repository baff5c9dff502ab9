import numpy as np
import pytest
from oracles import blurred_counts, gibbs, l1, log_kernel, random_local_problem, well
from scipy.optimize import brentq, root
from scipy.special import i0, i1

import wadmm as wa
from wadmm.cases import annulus
from wadmm.cases.fokker_planck import GRID, five_gaussians

V = well(*GRID.coords)
GIBBS = [wa.Potential(well), wa.Entropy(1)]


@pytest.mark.parametrize("inner", ["newton", "scaling"])
@pytest.mark.parametrize("weight", [0.01, 1, 100])
@pytest.mark.parametrize(("options", "error"), [({}, 1e-4), ({"tol": 1e-9}, 1e-7)])
def test_gibbs_measure(inner, weight, options, error):
    solution = wa.solve([wa.Potential(well), wa.Entropy(weight)], GRID, inner=inner, **options)
    assert solution.converged
    assert l1(solution.mass, gibbs(V, weight)) < error
    assert solution.objective == pytest.approx(-weight * np.log(np.exp(-V / weight).sum() * GRID.cell_volume))


@pytest.mark.parametrize("shape", [(200,), (13, 21), (9, 11, 7)])
@pytest.mark.parametrize("length", [1e-3, 1, 1e3])
@pytest.mark.parametrize("energy", [1e-3, 1, 1e3])
def test_gibbs_measure_in_any_units_and_dimension(shape, length, energy):
    grid = wa.Grid([(-2 * length, 2 * length)] * len(shape), shape)
    potential = sum(well(x / length, 0) + k * x / length / 3 for k, x in enumerate(grid.coords))
    solution = wa.solve([wa.Potential(energy * potential), wa.Entropy(energy)], grid)
    assert l1(solution.mass, gibbs(potential)) < 1e-4


@pytest.mark.parametrize(
    "options", [{"alpha": 12, "epsilon": 0.05}, {"epsilon": 0.004}, {"alpha": 1, "tau": 2, "inner_rounds": 3}]
)
def test_tuning_does_not_change_the_answer(options):
    assert l1(wa.solve(GIBBS, GRID, **options).mass, gibbs(V)) < 1e-4


@pytest.mark.parametrize("seed", [*range(40), 144, 194, 321, 446, 567, 725])
def test_random_local_problems(seed):
    summands, grid, exact, _ = random_local_problem(seed)
    assert l1(wa.solve(summands, grid).mass, exact) < 2e-4


@pytest.mark.parametrize("height", [1e3, 1e9, 1e30, 1e300, np.inf])
def test_a_wall_of_any_height_keeps_mass_out(height):
    walled = np.where(GRID.coords[0] > 0.5, height, V)
    assert l1(wa.solve([wa.Potential(walled), wa.Entropy(1)], GRID).mass, gibbs(walled)) < 1e-4


def test_a_cap_holds_exactly():
    solution = wa.solve([wa.Potential(10 * V), wa.Entropy(1), wa.Congestion(0.2)], GRID)
    assert solution.density.max() == pytest.approx(0.2, rel=1e-12)
    assert solution.mass.sum() == pytest.approx(1, rel=1e-12)


def test_starting_points():
    corner = np.zeros(GRID.shape, np.uint8)
    corner[0, 0] = 7
    solution = wa.solve(GIBBS, GRID, initial=corner)
    assert l1(solution.mass, gibbs(V)) < 1e-4
    assert l1(wa.solve(GIBBS, GRID, initial=solution, tol=1e-9).mass, gibbs(V)) < 1e-7
    assert corner.sum() == 7


@pytest.mark.parametrize("initial", [None, five_gaussians])
@pytest.mark.parametrize("grouping", annulus.GROUPINGS)
def test_annulus(grouping, initial):
    solution = wa.solve(annulus.GROUPINGS[grouping], annulus.GRID, initial=initial)
    radius = np.hypot(*annulus.GRID.coords)
    assert solution.objective == pytest.approx(0.467649, abs=3e-6)
    assert solution.expect(radius**2) == pytest.approx(0.77639, abs=3e-4)
    assert solution.density.max() == pytest.approx(0.29805, abs=1e-3)
    assert solution.mass[(radius < 0.37284 - 0.03) | (radius > 1.24629 + 0.03)].sum() < 1e-5
    assert solution.density[(radius > 0.37284 + 0.03) & (radius < 1.24629 - 0.03)].min() > 0.01


@pytest.mark.parametrize("cells", [30, 41])
def test_rounding_never_pushes_the_ring_off_its_saddle(cells):
    for summands in annulus.GROUPINGS.values():
        solution = wa.solve(summands, wa.Grid(annulus.GRID.bounds, cells), tol=0, max_iter=400)
        assert np.abs(solution.mean).max() < 1e-12
        assert solution.residual < 1e-8


def test_logarithmic_repulsion_gives_the_semicircle():
    grid = wa.Grid((-3, 3), 300)
    solution = wa.solve([wa.Interaction(lambda x: -np.log(abs(x))), wa.Potential(lambda x: x**2 / 4)], grid)
    semicircle = np.sqrt(np.maximum(4 - grid.coords[0] ** 2, 0))
    assert l1(solution.mass, semicircle / semicircle.sum()) < 3e-3


@pytest.mark.parametrize("coupling", [1, 3, 10])
def test_oscillators_leave_the_uniform_state_only_when_it_is_unstable(coupling):
    circle = wa.Grid((0, 2 * np.pi), 64, periodic=True)
    solution = wa.solve([wa.Interaction(lambda x: -coupling * np.cos(x)), wa.Entropy(1)], circle)
    order = brentq(lambda r: i1(coupling * r) / i0(coupling * r) - r, 0.1, 1) if coupling > 2 else 0
    assert abs(solution.mass @ np.exp(1j * circle.coords[0])) == pytest.approx(order, abs=1e-4)


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("weight", [0, 1, 100])
def test_deconvolution_meets_its_optimality_conditions(shards, weight):
    grid = wa.Grid((-2, 2), 101)
    matrix, counts = blurred_counts(grid)
    parts = [wa.Likelihood(matrix[rows], counts[rows]) for rows in np.array_split(np.arange(60), shards)]
    mass = wa.solve([*parts, wa.Entropy(weight)], grid, tol=1e-7).mass
    slope = weight * np.log(mass) - (counts / (matrix @ mass)) @ matrix
    assert mass @ slope - slope.min() < 1e-6 * counts.sum()


def test_the_scale_of_an_observation_only_shifts_the_objective():
    grid, counts = wa.Grid((0, 1), 3), np.array([1, 2, 5])
    solution = wa.solve(wa.Likelihood(np.diag([1, 1e-250, 4]), counts), grid)
    assert l1(solution.mass, counts / 8) < 1e-5
    assert solution.objective == pytest.approx(-counts @ np.log(counts / 8 * [1, 1e-250, 4]))


def test_printed_scheme_settles_on_its_biased_fixed_point():
    """There V + log ζ + (n + 1)αε log d[ζ] is constant."""
    grid, alpha, epsilon = wa.Grid((-2, 2), 9), 3.0, 0.2
    potential, gamma = well(grid.coords[0], 0), np.exp(log_kernel(grid, grid, epsilon))

    def condition(unknowns):
        log_d, level = unknowns[:-1], unknowns[-1]
        mass = np.exp(log_d) * (gamma @ np.exp(log_d))
        return np.r_[potential + np.log(mass) + 3 * alpha * epsilon * log_d - level, mass.sum() - 1]

    d = np.exp(root(condition, np.full(10, -1.0)).x[:-1])
    options = {"scheme": "printed", "alpha": alpha, "epsilon": epsilon, "tau": 10, "tol": 1e-8}
    solution = wa.solve([wa.Potential(potential), wa.Entropy(1)], grid, **options)
    assert l1(solution.mass, d * (gamma @ d)) < 1e-6
    assert l1(solution.mass, gibbs(potential)) > 0.05


def test_zero_tolerance_runs_exactly_max_iter():
    solution = wa.solve(GIBBS, GRID, tol=0, max_iter=150)
    assert solution.iterations == len(solution.history) == 150
    assert l1(solution.mass, gibbs(V)) < 1e-12


def test_a_missed_tolerance_raises_with_the_best_iterate():
    with pytest.raises(wa.NotConverged, match=r"residual .* Raise max_iter") as caught:
        wa.solve(GIBBS, GRID, max_iter=6)
    best = caught.value.solution
    assert not best.converged
    assert best.residual == best.history["residual"].min()
    assert np.array_equal(wa.solve(GIBBS, GRID, max_iter=6, strict=False).mass, best.mass)


def test_callback_sees_every_iteration_and_can_stop():
    states = []
    solution = wa.solve(GIBBS, GRID, callback=lambda s: states.append((s, s.copies)) or s.iteration == 4)
    assert [state.iteration for state, _ in states] == [1, 2, 3, 4]
    assert not solution.converged
    last, copies = states[-1]
    assert l1(last.mass, solution.mass) < 1e-9
    assert max(l1(copy, last.mass) for copy in copies) <= last.residual


class NotANumber(wa.Summand):
    def value(self, mass, space):
        return 0.0

    def first_variation(self, mass, space):
        return mass * np.nan


@pytest.mark.parametrize(
    ("summands", "options", "message"),
    [
        ([], {}, "summands is empty"),
        ([well], {}, r"summands\[0\] must be a Summand"),
        ([wa.Entropy(), wa.Potential(V * np.nan)], {}, r"summands\[1\].*V is NaN"),
        ([wa.Potential(V[1:])], {}, r"V has shape \(40, 41\)"),
        ([wa.Potential(V + 1j)], {}, "V must hold real numbers"),
        ([wa.Potential(lambda x: x)], {}, "V could not be called"),
        ([wa.Potential(lambda x, y: np.log(np.hypot(x, y)))], {}, "average=True"),
        ([wa.Potential(np.inf)], {}, "no cell is free"),
        ([wa.Congestion(0.05)], {}, "cap is infeasible"),
        ([wa.Congestion(0.1), wa.Potential(np.where(V > 0.3, np.inf, 0))], {}, "cap is infeasible"),
        ([wa.Congestion(V - 1)], {}, "cap is negative"),
        ([wa.Interaction(np.eye(3))], {}, "U has shape"),
        ([wa.Interaction(lambda x, y: 1 / (x * x + y * y))], {}, "U is not integrable"),
        ([wa.Likelihood(np.ones((2, 5)))], {}, "matrix has shape"),
        ([wa.Likelihood(np.ones((2, 41, 41)), [1, -1])], {}, "counts is negative"),
        ([wa.Likelihood(np.ones((2, 41, 41)), [1])], {}, "counts has 1 entries"),
        ([wa.Likelihood([V > 1]), wa.Congestion(V < 1)], {}, "inside obstacles"),
        ([NotANumber()], {}, r"NotANumber\.first_variation is NaN"),
        (GIBBS, {"initial": V - 1}, "initial is negative"),
        (GIBBS, {"initial": V * 0}, "initial is empty"),
        (GIBBS, {"initial": V * np.nan}, "initial is NaN"),
        (GIBBS, {"initial": V.ravel()}, "initial has shape"),
        *[
            (GIBBS, {name: -1}, name)
            for name in ("tol", "max_iter", "alpha", "epsilon", "tau", "inner_rounds")
        ],
        *[(GIBBS, {name: "best"}, name) for name in ("inner", "scheme", "ranks", "callback")],
    ],
)
def test_bad_input_is_named(summands, options, message):
    with pytest.raises(wa.InputError, match=message):
        wa.solve(summands, GRID, **options)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: wa.Entropy(-1), "weight"),
        (lambda: wa.PowerLaw(1, 1), "m"),
        (lambda: wa.Congestion(np.nan), "cap"),
    ],
)
def test_bad_parameters_are_named(make, name):
    with pytest.raises(wa.InputError, match=f"^{name} must"):
        make()
