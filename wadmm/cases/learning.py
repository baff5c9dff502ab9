"""Mean-field networks, scored on rows that they were not trained on."""

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.learn.fitting import Recipe, fit
from wadmm.results.report import Report
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.pool import Pool


def wdbc(ranks: Pool | None) -> Report:
    """Classify breast tumours, from the Wisconsin diagnostic data that scikit-learn bundles."""
    return _classify("load_breast_cancer", 399, ranks)


def digits(ranks: Pool | None) -> Report:
    """Classify handwritten digits, from the UCI images that scikit-learn bundles."""
    return _classify("load_digits", 1000, ranks)


def sinusoid(ranks: Pool | None) -> Report:
    """Learn sin x from 100 points."""
    seen, unseen = np.random.default_rng(0).uniform(-np.pi, np.pi, (2, 100, 1))
    network = fit(seen, np.sin(seen[:, 0]), False, Recipe(random_state=0), Venue(ranks))
    error = float(np.mean((network.predict(unseen) - np.sin(unseen[:, 0])) ** 2))
    return Report(network, network.summary() | {"test_mse": error}, network.plot)


def _classify(loader: str, rows: int, ranks: Pool | None) -> Report:
    try:
        from sklearn import datasets, model_selection
    except ImportError:
        raise InputError(
            "this example's data come with the [learn] extra, or `pip install scikit-learn`"
        ) from None
    X, y = getattr(datasets, loader)(return_X_y=True)
    seen, unseen, known, unknown = model_selection.train_test_split(
        X, y, train_size=rows, stratify=y, random_state=0
    )
    network = fit(seen, known, True, Recipe(random_state=0), Venue(ranks))

    def accuracy(weighted: bool) -> float:
        right: Array = network.predict(unseen, weighted) == unknown
        return float(right.mean())

    scores = {"test_accuracy": accuracy(True), "unweighted_accuracy": accuracy(False)}
    return Report(network, network.summary() | scores, network.plot)
