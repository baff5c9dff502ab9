"""What makes a sum of summands the same one, for a checkpoint."""

from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.files.hdf5 import Tree
from wadmm.runtime.checkpoints import Identity
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.signatures import signature
from wadmm.spaces.space import Space
from wadmm.summands.terms import Terms


def identity(comm: Communicator, space: Space, own: dict[int, Terms], **rest: Any) -> Identity:
    """The space, the ``rest``, and this rank's terms. A functional is known by its slopes at `_probes`."""
    common, probes = {"space": space.record()} | rest, _probes(space.size)

    def summands() -> Tree:
        return {"summands": {index: _data(terms, probes) for index, terms in own.items()}}

    def varying(time: float) -> Tree:
        return {str(index): [V(time, probes[-1]) for V in terms.varying] for index, terms in own.items()}

    def signed() -> Tree:
        return common | {"summands": comm.merge({index: terms.signatures for index, terms in own.items()})}

    return Identity(common, summands, varying, signed)


def _probes(size: int) -> Array:
    """Measures with no symmetry: one nearly flat, and one with half of its mass in three cells."""
    flat = (flat := 2 + np.cos(np.arange(size) ** 1.5)) / flat.sum()
    peaked = flat / 2 + np.bincount([0, size // 3, 5 * size // 7], [0.25, 0.15, 0.1], size)
    return np.array([flat, peaked])


def _data(terms: Terms, probes: Array) -> Tree:
    slopes = [part.slope for part in terms.smooth]
    return {
        "kinds": " ".join(record["kind"] for record in terms.records),
        "local": [terms.potentials, terms.entropies, terms.powers, terms.caps],
        "likelihoods": terms.likelihoods,
        "quadratics": terms.quadratics,
        "targets": [target._replace(log_mass=np.exp(target.log_mass)) for target in terms.targets],
        "smooth": (slope(probe) for slope in slopes for probe in probes),
        "varying": (V(0.0, probe) for V in terms.varying for probe in probes),
    }


def signatures(terms: Terms) -> list[Any]:
    """A summand's part of a signature, from records that still hold its data."""
    uneven = (uneven := 2 + np.cos(np.arange(terms.space.size))) / uneven.sum()
    probes = terms.frozen(0.0, uneven).explicit_slope(uneven) if terms.smooth or terms.varying else 0.0
    records = ({k: v for k, v in record.items() if k not in ("file", "private")} for record in terms.records)
    words, numbers = signature([probes, *records])
    return [words, np.array(numbers)]
