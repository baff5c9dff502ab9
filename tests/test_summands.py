import numpy as np
import pytest
from oracles import l1, log_kernel, minimise_on_simplex
from scipy.sparse import csr_array
from scipy.special import logsumexp

import wadmm as wa
from wadmm.consensus.mu_step import Copy
from wadmm.consensus.newton import Conjugate, newton_step
from wadmm.consensus.support import Support
from wadmm.runtime.communicator import ALONE

GRID = wa.Grid([(-1, 1), (0, 1)], (3, 2))
VOLUME = GRID.cell_volume
RNG = np.random.default_rng(0)
V, MATRIX, COUNTS, ROOT = (
    RNG.normal(size=6),
    RNG.random((4, 6)),
    RNG.uniform(1, 3, 4),
    RNG.normal(size=(6, 6)),
)

# Each summand beside its functional, written out again.
FUNCTIONALS = {
    "potential": (wa.Potential(V.reshape(3, 2)), lambda m: V @ m),
    "entropy": (wa.Entropy(0.7), lambda m: 0.7 * m @ np.log(m / VOLUME)),
    "square": (wa.PowerLaw(0.8, 2), lambda m: 0.8 * ((m / VOLUME) ** 2).sum() * VOLUME),
    "power": (wa.PowerLaw(2, 3.5), lambda m: 2 / 2.5 * ((m / VOLUME) ** 3.5).sum() * VOLUME),
    "likelihood": (wa.Likelihood(MATRIX, COUNTS), lambda m: -COUNTS @ np.log(MATRIX @ m)),
    "sparse": (wa.Likelihood(csr_array(MATRIX)), lambda m: -np.log(MATRIX @ m).sum()),
    "interaction": (wa.Interaction(ROOT @ ROOT.T), lambda m: m @ ROOT @ ROOT.T @ m / 2),
}
MEMBERS, VALUES = zip(*FUNCTIONALS.values(), strict=True)
FUNCTIONALS["group"] = (sum(MEMBERS), lambda m: sum(value(m) for value in VALUES))


class Variance(wa.Summand):
    factor = 1.0

    def value(self, mass, space):
        x = space.coords[0]
        return (mass * x**2).sum() - (mass * x).sum() ** 2

    def first_variation(self, mass, space):
        x = space.coords[0]
        return self.factor * (x**2 - 2 * x * (mass * x).sum())


def transport_cost(source, target, log_gamma):
    """min ⟨C/2ε + log π, π⟩, by plain Sinkhorn."""
    gamma, b = np.exp(log_gamma), np.ones(len(target))
    for _ in range(60):
        a = source / (gamma @ b)
        b = target / (a @ gamma)
    return source @ np.log(a) + target @ np.log(b)


@pytest.mark.parametrize("name", FUNCTIONALS)
def test_value_and_first_variation(name):
    summand, functional = FUNCTIONALS[name]
    mass = np.random.default_rng(1).dirichlet(np.ones(6))
    assert summand.value(mass.reshape(3, 2), GRID) == pytest.approx(functional(mass))
    differences = [(functional(mass + step) - functional(mass - step)) / 2e-6 for step in 1e-6 * np.eye(6)]
    np.testing.assert_allclose(
        summand.first_variation(mass.reshape(3, 2), GRID).ravel(), differences, rtol=1e-6
    )
    assert wa.check_summand(summand, GRID) < 1e-6


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")  # from the optimiser
@pytest.mark.parametrize("cap", [np.inf, 0.6])
@pytest.mark.parametrize("name", FUNCTIONALS)
def test_wasserstein_prox_matches_a_generic_optimiser(name, cap):
    summand, functional = FUNCTIONALS[name]
    rng, epsilon, penalty = np.random.default_rng(2), 0.5, 1.5
    consensus, dual = rng.dirichlet(np.full(6, 4)), rng.normal(size=6)
    terms = (summand + wa.Congestion(cap)).terms(GRID)
    copy = Copy(terms, Support(ALONE, GRID, [terms]), consensus)
    if terms.smooth:
        copy.stop_linearising(1.0)
    copy.step(GRID.kernel(epsilon), np.log(consensus), penalty, -dual / penalty, np.zeros(6), sweeps=60)

    log_gamma = log_kernel(GRID, GRID, epsilon)
    expected = minimise_on_simplex(
        lambda m: functional(m) + dual @ m + penalty * transport_cost(consensus, m / m.sum(), log_gamma),
        size=6,
        most=min(1, cap * VOLUME),
    )
    assert l1(np.exp(copy.log_mass), expected) < 2e-6


@pytest.mark.parametrize("epsilon", [1.0, 0.02, 5e-4])
def test_inner_gradient_and_hessian_match_finite_differences(epsilon):
    grid, rng = wa.Grid([(0, 1), (0, 1)], (12, 9)), np.random.default_rng(3)
    source = rng.dirichlet(np.ones(grid.size), 1)
    v, direction = rng.normal(size=(2, 1, grid.size)) * [[[5]], [[1]]]

    def value(v):
        return source[0] @ logsumexp(log_kernel(grid, grid, epsilon) + v, axis=1)

    def at(v):
        return Conjugate(grid.kernel(epsilon), np.log(source), v)

    step = 1e-5 * direction
    assert np.vdot(at(v).marginal, step) == pytest.approx((value(v + step) - value(v - step)) / 2, rel=1e-6)
    np.testing.assert_allclose(
        at(v).curvature(step), (at(v + step).marginal - at(v - step).marginal) / 2, atol=1e-14
    )
    assert at(v).rise(direction)[0] == pytest.approx(value(v + direction) - value(v))


def test_newton_steps_descend_to_the_inner_prox():
    rng, log_gamma, stiffness = np.random.default_rng(4), log_kernel(GRID, GRID, 0.1), 0.01
    source, multiplier = rng.dirichlet(np.ones(6), 2)
    centre, v = rng.normal(size=6), 8 * rng.normal(size=6)

    def objective(v):
        return (
            source @ logsumexp(log_gamma + v, axis=1)
            - multiplier @ v
            + stiffness * (v - centre) @ (v - centre) / 2
        )

    for _ in range(40):
        f = Conjugate(GRID.kernel(0.1), np.log(source)[None], v[None])
        step = newton_step(f, multiplier - stiffness * (v - centre), stiffness)[0]
        assert objective(v + step) <= objective(v) + 1e-13
        v = v + step
    assert max(abs(objective(v + step) - objective(v - step)) for step in 1e-5 * np.eye(6)) < 1e-13


def test_check_summand_accepts_a_right_derivative_and_refuses_a_wrong_one():
    summand = Variance()
    assert wa.check_summand(summand) < 1e-8
    summand.factor = 1.01
    with pytest.raises(wa.InputError, match=r"Variance\.first_variation is not the derivative"):
        wa.check_summand(summand)


def test_own_summand_equals_the_built_in_one():
    grid, rest = wa.Grid((-3, 3), 50), [wa.Potential(lambda x: (x - 1) ** 2), wa.Entropy(0.5)]
    own = wa.solve([Variance(), *rest], grid, tol=1e-8)
    assert l1(own.mass, wa.solve([wa.Interaction(lambda x: x**2), *rest], grid, tol=1e-8).mass) < 1e-6
    assert own.covariance[0, 0] == pytest.approx(0.125, rel=1e-4)


def test_breaking_a_cap_or_entering_an_obstacle_costs_infinity():
    uniform = np.full((3, 2), 1 / 6)
    assert wa.Congestion(0.5).value(uniform, GRID) == 0
    assert wa.Congestion(0.4).value(uniform, GRID) == np.inf
    assert wa.Potential(lambda x, y: np.where(x > 0.5, np.inf, 0)).value(uniform, GRID) == np.inf
