"""Mean-field learning: a network with one hidden layer is a measure over neurons."""

from typing import Any


def __getattr__(name: str) -> Any:
    """The estimators are imported on first use, because only they need scikit-learn."""
    if name not in ("MeanFieldClassifier", "MeanFieldRegressor"):
        raise AttributeError(name)
    from wadmm.learn import estimators

    return getattr(estimators, name)
