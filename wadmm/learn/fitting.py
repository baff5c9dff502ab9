"""Fitting a network to rows of data, with each rank holding its own."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.results.network import Network
from wadmm.runtime.checkpoints import Identity
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.driver import Driver
from wadmm.runtime.threads import blas_limited_to
from wadmm.runtime.world import check_joined
from wadmm.spaces.cloud import Cloud

MOST_NEURONS, MOST_CLASSES = 5000, 1000
_ACCEPTED = 1e-4  # the masses' residual; they aim far lower, so that any number of ranks agree
_BLOCK = 8192


@dataclass(frozen=True)
class Recipe:
    """How to train. `MeanFieldClassifier` describes each field."""

    n_neurons: int = 64
    n_steps: int = 300
    learning_rate: float = 0.5
    decay: float = 0.3
    weighting: str = "consensus"
    weight_steps: int = 1
    epsilon: float = 1000.0
    random_state: int | None = None

    def __post_init__(self) -> None:
        if checks.count("n_neurons", self.n_neurons, least=2) > MOST_NEURONS:
            raise InputError(f"n_neurons is over the limit of {MOST_NEURONS}")
        checks.count("n_steps", self.n_steps)
        checks.count("weight_steps", self.weight_steps, least=0)
        checks.count("random_state", self.random_state or 0, least=0)
        checks.number("learning_rate", self.learning_rate, least=0)
        checks.number("decay", self.decay, above=0)
        checks.number("epsilon", self.epsilon, above=0)
        checks.choice("weighting", self.weighting, ("consensus", "proxlearn"))


def fit(
    features: Array,
    targets: Array,
    classify: bool,
    recipe: Recipe,
    venue: Venue,
    /,
    local: bool = False,
    **names: Any,
) -> Network:
    """Train on these rows. With ``local``, they are only this rank's. ``names`` are the columns'."""
    for name, values in (("X", features), ("y", targets)):
        if values.dtype.kind == "f" and not np.isfinite(values.sum()):
            checks.finite_array(name, values)
    if local:
        if venue.comm is None:
            check_joined("local=True trains on the rows of all ranks")
        shards = [(features, targets)] * venue.size
    else:
        shards = list(
            zip(np.array_split(features, venue.size), np.array_split(targets, venue.size), strict=True)
        )
    job = partial(_train, classify=classify, recipe=recipe, names=names)
    return venue.run(job, shards, [1.0] * len(shards))


def _train(
    driver: Driver,
    share: dict[int, tuple[Array, Array]],
    classify: bool,
    recipe: Recipe,
    names: dict[str, Any],
) -> Network:
    from wadmm.learn.shard import Shard
    from wadmm.learn.training import Training

    comm, ((features, labels),) = driver.comm, share.values()
    if len(widths := set(comm.gather((features.shape[1], labels.shape[1:])))) > 1:
        raise InputError(f"the ranks' rows differ in their numbers of columns: {sorted(widths)}")
    classes = _classes(comm, labels) if classify else None
    targets = (
        labels.reshape(len(labels), int(np.prod(labels.shape[1:])))
        if classes is None
        else _coded(labels, classes)
    )
    rows = comm.total(len(features))
    (centre, spread), (offset, target_spread) = (_moments(comm, array, rows) for array in (features, targets))
    scale = float(np.linalg.norm(target_spread)) or 1.0
    spread[spread <= 1e-12 * np.abs(centre)] = np.inf  # a constant feature says nothing
    design = np.ones((len(features), features.shape[1] + 1), np.float32)
    for first in range(0, len(design), _BLOCK):
        design[first : first + _BLOCK, :-1] = (features[first : first + _BLOCK] - centre) / spread
    shard = Shard(design, np.ascontiguousarray((targets - offset) / scale, np.float32), rows)

    seed = comm.gather(
        np.random.default_rng().integers(2**32) if recipe.random_state is None else recipe.random_state
    )[0]
    training = Training(driver, shard, (int(rows), features.shape[1], targets.shape[1]), recipe, int(seed))

    def identity() -> Identity:
        sizes = [rows, np.abs(centre) + np.where(spread < np.inf, spread, 0), np.abs(offset) + scale]
        names = json.dumps(None if classes is None else classes.tolist())
        data = {"recipe": repr(recipe), "classes": names, "rows": _digest(comm, features, targets)}
        return Identity(data, signed=lambda: {"recipe": repr(recipe), "data": sizes})

    if saved := driver.resume(identity):
        training.restore(saved)
    with blas_limited_to(1):  # the shard has threads of its own, and BLAS's would spin against them
        if driver.run(training):
            driver.save()
    described = names | {"classes": None if classes is None else classes.tolist(), "vector": labels.ndim == 1}
    network = Network(
        space=Cloud(training.neurons()),
        mass=training.masses,
        standard=np.array([centre, spread]),
        rescaling=np.append(offset, scale),
        risks=np.array(training.risks),
        labels=json.dumps(described),
        converged=training.finished and training.weights_residual < _ACCEPTED,
        residual=training.weights_residual,
        settings=asdict(recipe) | {"ranks": comm.size},
        problem=[],
        writer=comm.is_root,
    )
    cure = "Raise epsilon" if recipe.weighting == "proxlearn" else "Raise decay, or set weight_steps=0"
    missed = f"the masses' residual is {network.residual:.1e}. {cure}."
    return network.or_raise(missed if training.finished and not network.converged else None, strict=True)


def _digest(comm: Communicator, features: Array, targets: Array) -> str:
    """The sum of the rows' SHA-256, which does not depend on their order or on which rank has which."""
    total = 0
    for first in range(0, len(features), _BLOCK):
        block = np.hstack([features[first : first + _BLOCK], targets[first : first + _BLOCK]], dtype="<f8")
        total += sum(int.from_bytes(hashlib.sha256(row.tobytes()).digest()) for row in block)
    return hex(sum(comm.gather(total)))


def _classes(comm: Communicator, labels: Array) -> Array:
    classes = np.unique(np.concatenate([each for each in comm.gather(np.unique(labels)) if len(each)]))
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}: a classifier needs two or more")
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}: is it a regression?"
        )
    return classes


def _coded(labels: Array, classes: Array) -> Array:
    """One column for each class, or for two classes only the second's."""
    columns = np.arange(len(classes) == 2, len(classes))
    return (np.searchsorted(classes, labels)[:, None] == columns).astype(np.float32)


def _moments(comm: Communicator, values: Array, rows: float) -> tuple[Array, Array]:
    """Each column's mean and standard deviation over all ranks, with no copy of the data."""
    mean, squares = comm.sum(values.sum(0, dtype=np.float64)) / rows, np.zeros(values.shape[1])
    for first in range(0, len(values), _BLOCK):
        squares += ((values[first : first + _BLOCK] - mean) ** 2).sum(0)
    return mean, np.sqrt(comm.sum(squares) / rows)
