"""Learning from tables with named columns."""

import csv
from dataclasses import replace
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.arrays import Raster
from wadmm.files.atomic import PathLike, replacing
from wadmm.learn.fitting import Recipe, fit
from wadmm.results.network import Network
from wadmm.runtime.dispatch import Venue


def learn_from(
    train: Raster,
    target: str,
    ignore: list[str],
    task: str | None,
    predict: Raster | None,
    recipe: Recipe,
    **venue: Any,
) -> Network:
    """Fit the column ``target`` to the others. By default text is classified, and numbers regressed."""
    assert train.columns is not None
    name = column_named(target, train)
    labels, words = train.values[:, list(train.columns).index(name)].astype(float), train.columns[name]
    if words and task == "regress":
        raise InputError(f"the column {name!r} holds text, so the task must be 'classify'")
    if task is None and not words and len(np.unique(labels)) <= 20 and not (labels % 1).any():
        raise InputError(
            f"the column {name!r} could be classes or amounts: give task = 'classify' or 'regress'"
        )
    classify = task == "classify" or bool(words)
    if classify and not (labels % 1).any():
        labels = _respelled(words, labels.astype(int))[labels.astype(int)] if words else labels.astype(int)
    unused = {name, *(column_named(each, train) for each in ignore)}
    if not (features := [column for column in train.columns if column not in unused]):
        raise InputError(f"train has no column but {name!r}")
    rows, asked = columns(train, features), None if predict is None else columns(predict, features)
    network = fit(rows, labels, classify, recipe, Venue(**venue), features=features, target=name)
    return (
        replace(network, predictions=network.outputs(asked))
        if asked is not None and isinstance(network, Network)
        else network
    )


def columns(table: Raster, names: list[str]) -> Array:
    """These columns, in this order, whatever the table's order and letter case."""
    assert table.columns is not None
    found = [column_named(name, table) for name in names]
    for name in found:
        if words := table.columns[name]:
            odd = next((word for word in words if not word.replace(".", "").isdigit()), words[0])
            raise InputError(
                f"the column {name!r} holds text, such as {odd!r}: make it numbers, or ignore it"
            )
    return table.values[:, [list(table.columns).index(name) for name in found]].astype(float)


def write_predictions(path: PathLike, network: Network, outputs: Array) -> None:
    """One row for each: the answer and, for a classifier, each class's probability."""
    classes, answers = network.described("classes") or [], network.answers(outputs).reshape(len(outputs), -1)
    names = (
        [network.described("target") or "prediction"] if answers.shape[1] == 1 else range(answers.shape[1])
    )
    chances = network.probabilities(outputs).tolist() if classes else [[]] * len(outputs)
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, [*names, *(f"P({each})" for each in classes)]))
        writer.writerows(
            [*map(_inert, answer), *row] for answer, row in zip(answers.tolist(), chances, strict=True)
        )


def _respelled(words: list[str], codes: Array) -> Array:
    """Each label in its commonest spelling. Case still tells short codes apart, such as a and A."""
    keys = [word.casefold().rstrip(".") if len(word) > 2 else word for word in words]
    commonest = {keys[code]: words[code] for code in np.argsort(np.bincount(codes, minlength=len(words)))}
    return np.array([commonest[key] for key in keys])


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{cell}" if isinstance(cell, str) and len(cell) > 1 and cell[0] in "=+-@" else cell


def column_named(name: str, table: Raster) -> str:
    names = list(table.columns or ())
    matches = (
        [name] if name in names else [each for each in names if each.casefold() == name.strip().casefold()]
    )
    if len(matches) != 1:
        raise InputError(f"there is no column {name!r}, among {', '.join(names[:30])}")
    return matches[0]
