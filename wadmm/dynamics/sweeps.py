"""Compiled sweeps of a controlled chain, whose policy is the soft minimum over a list of controls.

Cells are flat, and come in groups of eight. A move is a jump down or up one axis: ``moves`` holds their
strides, and ``seams`` a row (move, cell, neighbour) for each that wraps round.
"""

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.compiling import compiled
from wadmm.spaces.lanes import (
    WIDTH,
    any_above,
    exp,
    filled,
    inlined,
    is_below,
    load,
    load_some,
    log,
    maximum,
    minimum,
    scratch,
    store,
)

_NEGLIGIBLE = 16.0  # e-folds of a control's probability


@inlined
def _rises(values: Array, moves: Array, seams: Array, out: Array) -> None:
    """What each move adds to the value."""
    size = len(values)
    for move, stride in enumerate(moves):
        here, there, row = values[max(-stride, 0) :], values[max(stride, 0) :], out[move, max(-stride, 0) :]
        for k in range(size - abs(stride)):
            row[k] = there[k] - here[k]
    for seam in range(len(seams)):
        out[seams[seam, 0], seams[seam, 1]] = values[seams[seam, 2]] - values[seams[seam, 1]]


@inlined
def _spill(mass: Array, moves: Array, seams: Array, fluxes: Array) -> None:
    """Move each flux from its cell to the neighbour."""
    for seam in range(len(seams)):
        move, cell = seams[seam, 0], seams[seam, 1]
        mass[cell] -= fluxes[move, cell]
        mass[seams[seam, 2]] += fluxes[move, cell]
        fluxes[move, cell] = 0
    for move, stride in enumerate(moves):
        there, row, whole = mass[max(stride, 0) :], fluxes[move, max(-stride, 0) :], fluxes[move]
        for k in range(len(mass)):
            mass[k] -= whole[k]
        for k in range(len(mass) - abs(stride)):
            there[k] += row[k]


@inlined
def _keep(sums: Array, count: int, means: Array, spreads: Array, at: int) -> None:
    pair, start = 0, np.uintp(at)
    for lane in range(WIDTH):
        means[count, start + np.uintp(lane)] = sums[4, lane]
    for move in range(count):
        for lane in range(WIDTH):
            means[move, start + np.uintp(lane)] = sums[move, lane]
        for other in range(move + 1):
            for lane in range(WIDTH):
                spreads[pair, start + np.uintp(lane)] = (
                    sums[5 + pair, lane] - sums[move, lane] * sums[other, lane]
                )
            pair += 1


@compiled(
    "void(f8[::1], f4[:, :, :, :, ::1], i8[::1], f8[::1], f8, i8[::1], i8[:, ::1], f4[:, :, ::1], f4[:, :, "
    "::1])",
    error_model="numpy",
)
def backward(
    values: Array,
    table: Array,
    knots: Array,
    costs: Array,
    softness: float,
    moves: Array,
    seams: Array,
    means: Array,
    spreads: Array,
) -> None:
    """Step the value function back through ``knots``, in place.

    ``table[knot, group, control, move]`` are a step's probabilities, and ``costs`` its controls' costs. For
    each step it keeps their ``means`` under the policy, the cost last, and the moves' covariances. A
    ``softness`` of zero takes the plain minimum, and keeps nothing.
    """
    _, groups, controls, count, _ = table.shape
    rises, totals, sums, plane = np.zeros((4, len(values))), scratch(controls), scratch(15), count == 4
    for step in range(len(knots) - 1, -1, -1):
        _rises(values, moves, seams, rises)
        for group in range(groups):
            at, base = WIDTH * group, WIDTH * count * controls * (knots[step] * groups + group)
            d0, d1 = load(rises, at), load(rises, len(values) + at)
            d2, d3 = load(rises, 2 * len(values) + at), load(rises, 3 * len(values) + at)
            least = filled(np.inf)
            for control in range(controls):
                row = base + WIDTH * count * control
                total = (
                    costs[control]
                    + d0 * load_some(table, row, WIDTH)
                    + d1 * load_some(table, row + WIDTH, WIDTH)
                )
                if plane:
                    total += d2 * load_some(table, row + 2 * WIDTH, WIDTH) + d3 * load_some(
                        table, row + 3 * WIDTH, WIDTH
                    )
                store(totals, WIDTH * control, total)
                least = minimum(total, least)
            if softness:
                z = cost = m0 = m1 = m2 = m3 = filled(0.0)
                s00 = s10 = s11 = s20 = s21 = s22 = s30 = s31 = s32 = s33 = z
                for control in range(controls):
                    exponent = (least - load(totals, WIDTH * control)) * (1 / softness)
                    if not any_above(exponent, -_NEGLIGIBLE):
                        continue
                    row, w = (
                        base + WIDTH * count * control,
                        exp(maximum(exponent, -60.0)) * is_below(-_NEGLIGIBLE, exponent),
                    )
                    p0, p1 = load_some(table, row, WIDTH), load_some(table, row + WIDTH, WIDTH)
                    z, cost, m0, m1 = z + w, cost + w * costs[control], m0 + w * p0, m1 + w * p1
                    s00, s10, s11 = s00 + w * p0 * p0, s10 + w * p1 * p0, s11 + w * p1 * p1
                    if plane:
                        p2, p3 = (
                            load_some(table, row + 2 * WIDTH, WIDTH),
                            load_some(table, row + 3 * WIDTH, WIDTH),
                        )
                        m2, s20, s21, s22 = (
                            m2 + w * p2,
                            s20 + w * p2 * p0,
                            s21 + w * p2 * p1,
                            s22 + w * p2 * p2,
                        )
                        m3, s30, s31 = m3 + w * p3, s30 + w * p3 * p0, s31 + w * p3 * p1
                        s32, s33 = s32 + w * p3 * p2, s33 + w * p3 * p3
                least -= softness * log(z * (1 / controls))
                share = 1.0 / z
                for index, moment in enumerate(
                    (m0, m1, m2, m3, cost, s00, s10, s11, s20, s21, s22, s30, s31, s32, s33)
                ):
                    store(sums, WIDTH * index, moment * share)
                _keep(sums, count, means[step], spreads[step], at)
            store(values, at, load(values, at) + least)


@compiled(
    "void(f8[::1], f8[::1], i8[::1], i8[:, ::1], f4[:, :, ::1], f4[:, :, ::1])",
    fastmath={"contract"},
)
def forward(mass: Array, cost: Array, moves: Array, seams: Array, means: Array, spreads: Array) -> None:
    """Step the mass on, in place, and add up the cost in each cell. The covariances are weighted by it."""
    fluxes = np.empty((len(moves), len(mass)))
    for step in range(len(means)):
        for k in range(len(mass)):
            mass[k] = mass[k] if mass[k] > 1e-100 else 0.0
            cost[k] += mass[k] * means[step, len(moves), k]
        for move in range(len(moves)):
            for k in range(len(mass)):
                fluxes[move, k] = mass[k] * means[step, move, k]
        for pair in range(spreads.shape[1]):
            for k in range(len(mass)):
                weighted = spreads[step, pair, k] * mass[k]
                spreads[step, pair, k] = weighted if abs(weighted) > 1e-25 else 0.0
        _spill(mass, moves, seams, fluxes)


@compiled(
    "void(f8[::1], i8[::1], i8[:, ::1], f4[:, :, ::1], f4[:, :, ::1], f4[:, :, ::1])",
    fastmath={"contract"},
)
def vary_backward(
    change: Array, moves: Array, seams: Array, means: Array, spreads: Array, pushes: Array
) -> None:
    """Step a change in the value back. ``pushes`` gets the fluxes that the policy's response takes away."""
    rises, size = np.zeros((len(moves), len(change))), len(change)
    for step in range(len(means) - 1, -1, -1):
        _rises(change, moves, seams, rises)
        for move in range(len(moves)):
            mean, push, rise = means[step, move], pushes[step, move], rises[move]
            for k in range(size):
                change[k] += mean[k] * rise[k]
                push[k] = 0
            for other in range(len(moves)):
                high = max(move, other)
                spread, rise = spreads[step, high * (high + 1) // 2 + min(move, other)], rises[other]
                for k in range(size):
                    push[k] += spread[k] * rise[k]


@compiled("void(f8[::1], i8[::1], i8[:, ::1], f4[:, :, ::1], f4[:, :, ::1])", fastmath={"contract"})
def vary_forward(change: Array, moves: Array, seams: Array, means: Array, pushes: Array) -> None:
    """Step a change in the mass on, with the pushes added."""
    fluxes = np.empty((len(moves), len(change)))
    for step in range(len(means)):
        for move in range(len(moves)):
            mean, push, flux = means[step, move], pushes[step, move], fluxes[move]
            for k in range(len(change)):
                flux[k] = (change[k] if abs(change[k]) > 1e-100 else 0.0) * mean[k] + push[k]
        _spill(change, moves, seams, fluxes)
