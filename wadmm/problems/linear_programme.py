"""Exact optimal transport, by adding routes to a small linear programme until none would help."""

import numpy as np

from wadmm.checks import Array

_ROUTES = 8  # for each site, to begin with


def least_cost(a: Array, b: Array, cost: Array, prices: Array) -> float:
    """The least ⟨cost, plan⟩ between masses ``a`` and ``b``. ``prices`` estimates the columns' duals."""
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    unit, scale = float(np.ptp(cost)) or 1.0, len(a) + len(b)  # the solver's tolerances are absolute
    reduced = cost - prices
    routes = _feasible(a, b) | _cheapest(reduced - reduced.min(1, keepdims=True), _ROUTES)
    while True:
        rows, columns = np.nonzero(routes)
        ends = np.r_[rows, len(a) + columns], np.tile(np.arange(len(rows)), 2)
        found = linprog(
            (cost[rows, columns] - cost.min()) / unit,
            A_eq=coo_array((np.ones(2 * len(rows)), ends)).tocsr()[
                :-1
            ],  # the last constraint follows from the rest
            b_eq=scale * np.r_[a, b[:-1]],
            options={"dual_feasibility_tolerance": 1e-10, "presolve": False},
        )
        if not found.success:
            raise RuntimeError(f"the linear programme failed: {found.message}")
        duals = np.r_[found.eqlin.marginals, 0]
        reduced = np.where(routes, 0, (cost - cost.min()) / unit - duals[: len(a), None] - duals[len(a) :])
        if reduced.min() > -1e-9:
            return float(cost[rows, columns] @ found.x) / scale
        routes |= _cheapest(reduced, 2) & (reduced < 0)


def _feasible(a: Array, b: Array) -> Array:
    """The routes of the plan that pours the rows into the columns in order."""
    order = np.argsort(np.r_[a.cumsum()[:-1], b.cumsum()[:-1]], kind="stable")
    next_row = np.r_[0, order < len(a) - 1].cumsum()
    routes = np.zeros((len(a), len(b)), bool)
    routes[next_row, np.arange(len(next_row)) - next_row] = True
    return routes


def _cheapest(reduced: Array, count: int) -> Array:
    """The ``count`` cheapest routes from each row, and to each column."""
    chosen = np.zeros(reduced.shape, bool)
    for axis in (0, 1):
        kept = min(count, reduced.shape[axis])
        np.put_along_axis(chosen, reduced.argpartition(kept - 1, axis).take(range(kept), axis), True, axis)
    return chosen
