"""The estimators beside scikit-learn's MLP, over five stratified splits.

WADMM_DATA names a folder that holds wdbc, banana, twonorm and semeion, each as NAME.npz with arrays X and y.
Without it, only the bundled and generated sets are run.
"""

import os
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.timing import ratio, seconds, time_and_memory
from wadmm.learn import MeanFieldClassifier, MeanFieldRegressor

PUBLISHED = {
    "wdbc": (399, "96.0%"),
    "banana": (2650, "89.7%"),
    "twonorm": (3700, "97.6%"),
    "semeion": (1000, "93.0%"),
}


def trials(make, X, y, rows, classify):
    """The mean time to fit, and each split's accuracy in percent or mean squared error."""
    times, scores = [], []
    for seed in (0, *range(5)):  # the first is a warm-up
        seen, unseen, known, unknown = train_test_split(
            X, y, train_size=rows, stratify=y if classify else None, random_state=seed
        )
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            model = make(seed).fit(seen, known)
        times.append(time.perf_counter() - started)
        guess = model.predict(unseen)
        scores.append(100 * np.mean(guess == unknown) if classify else np.mean((guess - unknown) ** 2))
    return np.mean(times[1:]), np.array(scores[1:])


def race(name, X, y, rows, target, classify=True):
    ours, theirs = (MeanFieldClassifier, MLPClassifier) if classify else (MeanFieldRegressor, MLPRegressor)
    makers = (
        lambda seed: ours(random_state=seed),
        lambda seed: make_pipeline(StandardScaler(), theirs(random_state=seed)),
    )
    (fast, mine), (slow, peer) = (trials(make, X, y, rows, classify) for make in makers)
    told = [f"{s.mean():.2f} ± {s.std():.2f}%" if classify else f"MSE {s.mean():.2g}" for s in (mine, peer)]
    return (
        f"{name}, {rows} rows",
        f"{told[0]}: {seconds(fast)}",
        f"MLP, {told[1]}: {seconds(slow)}",
        ratio(slow, fast),
        f"2x{target}",
    )


def published():
    for name, (rows, target) in PUBLISHED.items() if "WADMM_DATA" in os.environ else ():
        with np.load(Path(os.environ["WADMM_DATA"], f"{name}.npz")) as data:
            yield race(name, data["X"].astype(float), data["y"], rows, f", {target}")
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, (1100, 1))
    yield race("sinusoid", x, np.sin(x[:, 0]), 100, ", 1e-3", classify=False)


def untuned():
    yield race("digits", *datasets.load_digits(return_X_y=True), 1000, "")
    yield race("wine", *datasets.load_wine(return_X_y=True), 120, "")
    yield race(
        "Friedman 1", *datasets.make_friedman1(3000, noise=1, random_state=0), 2000, "", classify=False
    )


def million_rows():
    code = """
import time, numpy as np
from wadmm.learn import MeanFieldClassifier
from wadmm.runtime.world import everyone
comm = everyone()
X = np.random.default_rng(comm.rank).standard_normal((10**6 // comm.size, 20))
y, started = X[:, 0] * X[:, 1] + X[:, 2] > 0, time.perf_counter()
MeanFieldClassifier(random_state=0).fit(X, y, local=True)
comm.is_root and print(time.perf_counter() - started)
"""
    (_, alone, one), (_, shared, two) = (
        time_and_memory(code, ranks, OMP_NUM_THREADS="1") for ranks in (None, 2)
    )
    peer = f"one rank: {seconds(float(one))}, {max(alone):.2f} GB"
    yield (
        "10⁶ rows of 20 (0.16 GB), two ranks",
        f"{seconds(float(two))}, {max(shared):.2f} GB",
        peer,
        ratio(float(one), float(two)),
        "1.7x",
    )


BENCHMARKS = [published, untuned, million_rows]
