"""Learning from tables with named columns."""

import csv
from dataclasses import replace
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike, replacing
from wadmm.files.options import ambiguous
from wadmm.files.raster import Raster
from wadmm.files.records import Wanted
from wadmm.files.sheets import find_column
from wadmm.learn.fitting import Recipe, fit
from wadmm.learn.labels import classes_of, look_like_amounts
from wadmm.results.network import Network
from wadmm.runtime.dispatch import Venue


def wanted_for(target: str, ignore: list[str], task: str | None) -> Wanted:
    """The columns to read from a table for training."""
    return Wanted(ignored=ignore, label=target, amounts=None if task is None else task == "regress")


def learn_from(
    train: Raster,
    target: str,
    features: list[str],
    task: str | None,
    spellings: str | None,
    predict: Raster | None,
    recipe: Recipe,
    **venue: Any,
) -> Network:
    """Fit the column ``target`` to the ``features``. By default text is classified, and numbers regressed."""
    assert train.columns is not None
    name = column_named(target, train)
    labels, words = train.values[:, list(train.columns).index(name)].astype(float), train.columns[name]
    if words and task == "regress":
        raise InputError(f"the column {name!r} holds text, so the task must be 'classify'")
    whole = not words and not (labels % 1).any()
    if task is None and (look_like_amounts(words, len(labels)) or (whole and len(np.unique(labels)) <= 20)):
        example = f", with {words[0]!r}," if words else ""
        raise ambiguous(
            f"the column {name!r}{example}", {'task="classify"': "classes", 'task="regress"': "amounts"}
        )
    if words:
        labels = classes_of(name, words, labels.astype(int), spellings)
    elif task == "classify" and whole:
        labels = labels.astype(int)
    rows, asked = columns(train, features), None if predict is None else columns(predict, features)
    classify = task == "classify" or bool(words)
    network = fit(rows, labels, classify, recipe, Venue(**venue), features=features, target=name)
    return (
        replace(network, predictions=network.outputs(asked))
        if asked is not None and isinstance(network, Network)
        else network
    )


def features_of(train: Raster, target: str, ignore: list[str]) -> list[str]:
    """The columns that were read, less the target and any that are to be ignored."""
    unused = {column_named(each, train) for each in (target, *ignore)}
    if not (features := [column for column in train.columns or () if column not in unused]):
        raise InputError(f"train has no column but {target!r}")
    return features


def columns(table: Raster, names: list[str]) -> Array:
    """These columns, in this order, whatever the table's order and letter case."""
    assert table.columns is not None
    found = [column_named(name, table) for name in names]
    for name in found:
        if words := table.columns[name]:
            raise InputError(
                f"the column {name!r} holds text, such as {words[0]!r}: make it numbers, or ignore it"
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


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{cell}" if isinstance(cell, str) and len(cell) > 1 and cell[0] in "=+-@" else cell


def column_named(name: str, table: Raster) -> str:
    names = list(table.columns or ())
    return names[find_column(name, names)]
