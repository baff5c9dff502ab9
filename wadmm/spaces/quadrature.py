"""Means of a function over boxes, which may hold integrable singularities."""

from itertools import product

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.spaces.space import Function, evaluate

_MOST_DIMENSIONS = 6
_TOLERANCE = 1e-7
_LEVELS = 44  # halvings; float64 can barely place smaller boxes
_MOST_REFINED = 4096  # new boxes at each level; a discontinuity would ask for ever more


def box_means(name: str, function: Function, centres: Array, sides: Array) -> Array:
    """The mean over a box of the given sides round each row of ``centres``.

    Gauss rules of two orders are compared, and boxes in which they differ most are halved. The mean
    is +inf where the function is +inf throughout the box, and otherwise ignores non-finite values.
    """
    if len(sides) > _MOST_DIMENSIONS:
        raise InputError(f"{name} can be averaged over cells in at most {_MOST_DIMENSIONS} dimensions")
    corners = np.array(list(product((-0.25, 0.25), repeat=len(sides))))
    means, owners, share = np.zeros(len(centres)), np.arange(len(centres)), 1.0
    for level in range(_LEVELS + 1):
        fine = _gauss_mean(name, function, centres, sides, order=4)
        if level == 0:
            scale = np.median(np.abs(fine[np.isfinite(fine)])) if np.isfinite(fine).any() else 0
        else:
            fine[~np.isfinite(fine)] = 0
        with np.errstate(invalid="ignore"):
            error = np.nan_to_num(
                share * np.abs(fine - _gauss_mean(name, function, centres, sides, 2)), posinf=0
            )
        most = max(1, _MOST_REFINED // len(corners))
        too_many = (
            np.sort(error)[-most - 1] * (1 + 1e-6) if len(error) > most else 0
        )  # mirror images go together
        worst = np.flatnonzero(error > max(_TOLERANCE * scale, too_many))
        if level == _LEVELS and (error[worst] > 1e-3 * np.abs(means[owners[worst]])).any():
            raise InputError(
                f"{name} is not integrable near {centres[worst[0]].round(9)}: its mean is infinite"
            )
        if level < _LEVELS:
            fine[worst] = 0
        np.add.at(means, owners, share * fine)
        if not len(worst):
            break
        centres = (centres[worst, None] + corners * sides).reshape(-1, len(sides))
        owners, sides, share = owners[worst].repeat(len(corners)), sides / 2, share / len(corners)
    return means


def pair_values(name: str, function: Function, gaps: Array, sides: Array) -> Array:
    """A pair potential's means over boxes round the ``gaps`` at which it is singular."""
    if not len(gaps):
        return np.zeros(0)
    distinct, which = np.unique(gaps, axis=0, return_inverse=True)
    if not np.isfinite(means := box_means(name, function, distinct, sides)).all():
        raise InputError(
            f"{name} is NaN or infinite all round the difference {distinct[~np.isfinite(means)][0]}"
        )
    return means[which.ravel()]


def _gauss_mean(name: str, function: Function, centres: Array, sides: Array, order: int) -> Array:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    total, covered, unusable = np.zeros((3, len(centres)))
    for indices in product(range(order), repeat=len(sides)):
        values = evaluate(name, function, tuple((centres + nodes[list(indices)] * sides / 2).T))
        weight, finite = weights[list(indices)].prod(), np.isfinite(values)
        total += weight * np.where(finite, values, 0)
        covered += weight * finite
        unusable = np.where(finite, unusable, values)
    return np.divide(total, covered, out=unusable, where=covered > 0)
