"""The Wasserstein distance between two measures."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.consensus.barycentric import Barycentric
from wadmm.consensus.iteration import Consensus
from wadmm.consensus.settings import Settings
from wadmm.consensus.support import Support
from wadmm.consensus.transports import Transports, batched
from wadmm.consensus.warm_up import warm_barycentric
from wadmm.errors import InputError, NotConverged
from wadmm.files.journal import check_places, journal
from wadmm.problems.linear_programme import least_cost
from wadmm.runtime.communicator import ALONE
from wadmm.runtime.driver import Driver
from wadmm.runtime.watching import Watcher
from wadmm.spaces.cloud import Cloud
from wadmm.spaces.cost import Cost
from wadmm.spaces.fields import Field, Samples, cell_masses, file_of, loaded
from wadmm.spaces.grid import Grid
from wadmm.spaces.kernel import log_of
from wadmm.spaces.space import Space, checked_space
from wadmm.summands.terms import Target

MOST_PAIRS = 2**24
"""The largest linear programme: the product of the two supports' sizes."""

Measure = tuple[Array, Array | None]
"""Masses, and their points unless they lie on the space's sites."""


def distance(
    a: Field | Samples,
    b: Field | Samples,
    space: Space,
    *,
    epsilon: float | None = None,
    tol: float = 1e-3,
    max_iter: int = 5000,
) -> float:
    """W₂(a, b), not squared. It runs in this process. On a `Cost`, ``a`` lies on the rows.

    It is the root of the Sinkhorn divergence for a kernel of variance ``epsilon``, by default one cell's
    width squared, with the plan's marginals right to ``tol`` times the L1 difference of the measures. With
    ``epsilon=0`` it is the exact linear programme, which suits supports of up to a few thousand points.
    """
    space, settings = checked_space(space), Settings(tol, max_iter, "scaling")
    epsilon = space.sharp_epsilon if epsilon is None else checks.number("epsilon", epsilon, least=0)
    measure = partial(_measure, space=space, exact=not epsilon)
    with journal() as read:
        first, second = measure("a", a, shape=space.input_shape), measure("b", b, shape=space.shape)
    check_places(read)
    if not epsilon:
        return math.sqrt(max(_exact(first, second, space), 0))
    if first[1] is None and second[1] is None and space.symmetric:
        settings = replace(settings, tol=tol * max(np.abs(first[0] - second[0]).sum() / 2, 1e-5))
    if first[1] is None and second[1] is not None:
        first, second = second, first
    iteration, splitting = _scale(
        first, second[0], space if second[1] is None else Cloud(second[1]), epsilon, settings
    )
    result = math.sqrt(max(splitting.transports.value(second[0]), 0))
    if tol and not iteration.converged:
        raise NotConverged(
            f"the plan's marginals are out by {iteration.residual:.2e} after {iteration.count} iterations, "
            f"above {settings.tol:.2e}. Raise max_iter or epsilon. The estimate is this error's .solution.",
            result,
        )
    return result


def _measure(name: str, measure: Any, space: Space, shape: tuple[int, ...], exact: bool) -> Measure:
    name, measure = file_of(measure) or name, loaded(name, measure, shape)
    if isinstance(measure, Samples) and (
        space.keeps_apart(space.checked_points(name, measure.points)) or exact
    ):
        return measure.weights, measure.points
    return cell_masses(name, measure, space, shape), None


def _scale(
    source: Measure, mass: Array, space: Space, epsilon: float, settings: Settings
) -> tuple[Consensus, Barycentric]:
    """Find the entropic plan: a barycenter of the source alone, whose consensus is pinned to ``mass``."""
    driver, target = Driver(ALONE, Watcher()), Target(log_of(source[0]), source[1], 1.0, epsilon, "pinned")
    transports = Transports(ALONE, space, batched(ALONE, {0: [target]}))
    log_mass = np.log(np.maximum(mass, 1e-100))
    splitting = warm_barycentric(driver, Support(ALONE, space, []), transports, log_mass, settings)
    driver.run_nested(iteration := Consensus(splitting, settings.tol, settings.max_iter))
    return iteration, splitting


def _exact(first: Measure, second: Measure, space: Space) -> float:
    (a, a_points), (b, b_points) = first, second
    rows, columns = np.flatnonzero(a), np.flatnonzero(b)
    if len(rows) * len(columns) > MOST_PAIRS:
        raise InputError(
            f"epsilon=0 is for small spaces: supports of {len(rows):,} and {len(columns):,} points make more "
            f"than {MOST_PAIRS:,} pairs. Leave epsilon out, for a close estimate."
        )
    if isinstance(space, Cost):
        cost = space.matrix[np.ix_(rows, columns)]
    else:
        here = (space.points if a_points is None else a_points)[rows]
        there = (space.points if b_points is None else b_points)[columns]
        cost = np.zeros((len(rows), len(columns)))
        for axis in range(here.shape[1]):
            gaps = here[:, axis, None] - there[:, axis]
            if isinstance(space, Grid) and space.periodic[axis]:
                gaps -= space.lengths[axis] * np.round(gaps / space.lengths[axis])
            cost += gaps**2
    sites = Cost(cost)
    epsilon = sites.wide_epsilon / max(cost.shape)
    _, rough = _scale((a[rows], None), b[columns], sites, epsilon, Settings(1e-3, 300, "scaling"))
    return least_cost(a[rows], b[columns], cost, prices=2 * epsilon * rough.variables.after[-1])
