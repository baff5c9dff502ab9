"""A checkpoint resumes its own problem, on any processor, and no other."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from oracles import l1
from released import CASES, ENDS, LINE, X, train
from rounding import rounding_upwards
from scipy import sparse

import wadmm as wa
from wadmm.learn import MeanFieldClassifier
from wadmm.runtime.seals import Seal, packed, unpacked


def hard_values(rng):
    size = int(rng.choice([1, 7, 300_000]))
    values = rng.standard_normal(size) * 10 ** rng.uniform(-30, 30)
    odd = rng.choice([0, np.inf, 1e35, 1.0], size // 3)
    values[: len(odd)] = odd
    return rng.permutation(values)


@pytest.mark.parametrize("seed", range(20))
def test_a_seal_allows_rounding_and_nothing_more(seed):
    rng = np.random.default_rng(seed)
    values = hard_values(rng)
    (seal,) = unpacked(packed({"name": Seal.of(values)})).values()
    assert seal.matches(values * (1 + rng.uniform(-2e-14, 2e-14, len(values))))
    cell = rng.choice(np.flatnonzero(np.isfinite(values) & (np.abs(values) >= seal.scale)))
    for factor in (1 + 2e-6, -1, 0):
        assert not seal.matches(values * np.where(np.arange(len(values)) == cell, factor, 1))
    assert not seal.matches(values[None])
    assert len(values) == 1 or not seal.matches(np.roll(values, 1))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.halt])
def test_another_processor_resumes(name):
    case, seen = CASES[name], []
    with rounding_upwards():
        case.solve(checkpoint="state.h5", callback=lambda state: state.iteration == case.halt)
    assert case.solve(checkpoint="state.h5", callback=lambda state: seen.append(state.iteration)).converged
    assert seen[0] == case.halt + 1


def pulse(time, size):
    return size * (0.1 < time < 0.2)


def with_pulsed_drift(size, **options):
    return wa.propagate(LINE, ENDS[0], [1], drift=lambda t, x: pulse(t, size) - x, diffusion=0.3, **options)


def with_drift_that_may_be_steady(size, **options):
    drift = (lambda t, x: pulse(t, size) - x) if size > 1 else (lambda t, x: -x)
    return wa.propagate(LINE, ENDS[0], [1], drift=drift, diffusion=0.3, **options)


def with_pulsed_potential(size, **options):
    well = wa.Potential.varying(lambda t, mass, x: (x - pulse(t, size)) ** 2)
    return wa.flow([well, wa.Entropy(1)], LINE, ENDS[0], [1], **options)


def with_a_change_beside_a_wall(size, **options):
    potential = np.where(X > 0, 1e12, X**2) + 1e-3 * size * (np.arange(60) == 20)
    return wa.solve([wa.Potential(potential), wa.Entropy(1)], LINE, **options)


def with_an_interaction(size, **options):
    far = wa.Interaction(lambda x: x**2 + 1e-2 * size * (abs(x) > 5.5))
    return wa.solve([far, wa.Potential(X), wa.Entropy(1)], LINE, **options)


def with_a_sparse_matrix(size, **options):
    matrix = sparse.csr_array(np.roll(np.eye(60), size, axis=1))
    return wa.solve([wa.Likelihood(matrix, np.arange(1, 61)), wa.Entropy(9)], LINE, **options)


def with_a_plant(size, **options):
    def drift(t, x, u):
        return u + 0.1 * size * (abs(u - 1) < 0.3)

    return wa.steer(wa.Grid((-3, 3), 40), *ENDS, drift=drift, diffusion=0.3, controls=(-6, 6), **options)


def with_labels(size, **options):
    labels = np.roll(np.arange(40) < 20, size)
    return train(MeanFieldClassifier, labels, **options)


def with_class_names(size, **options):
    labels = np.where(np.arange(40) < 20, "a", "b" * size)
    return train(MeanFieldClassifier, labels, **options)


@pytest.mark.parametrize("on_pool", [False, True])
@pytest.mark.parametrize("solver", [value for name, value in globals().items() if name.startswith("with_")])
def test_a_problem_that_differs_in_a_detail_is_refused(solver, on_pool, pool):
    solver = partial(solver, checkpoint="state.h5", ranks=pool if on_pool else None)
    solver(1, callback=lambda state: state.time > 0.3 if state.time else state.iteration == 1)
    with pytest.raises(wa.InputError, match="belongs to a different problem"):
        solver(2)
    solver(1)
    assert not Path("state.h5").exists()


def drifting(speed, **options):
    start, times = lambda x: np.exp(-4 * x**2), np.linspace(0, 1, 9)
    return wa.propagate(LINE, start, times, drift=speed, diffusion=0.1, **options)


@pytest.mark.parametrize("other_finishes", [True, False])
def test_two_runs_with_one_output_keep_their_own_snapshots(other_finishes):
    others = []

    def interfere(state):
        if state.time > 0.5 and not others:
            others.append(drifting(-1, output="path.h5", callback=lambda s: s.time > 0.7 > other_finishes))

    first = drifting(1, output="path.h5", callback=interfere)
    assert l1(first.mass, drifting(1).mass) == l1(wa.load("path.h5").mass, first.mass) == 0
    others[0].save("path.h5")
    assert l1(wa.load("path.h5").mass, drifting(-1).mass[: len(others[0].times)]) == 0


def test_a_checkpoint_does_not_take_up_the_snapshots_of_a_mirror_image():
    drifting(1, output="path.h5", checkpoint="state.h5", callback=lambda state: state.time > 0.5)
    drifting(-1, output="path.h5")
    assert l1(drifting(1, output="path.h5", checkpoint="state.h5").mass, drifting(1).mass) < 1e-12
