"""Learning from data: mean-field networks, and stochastic differential equations."""

from typing import Any

from wadmm.learn.sde import fit_sde
from wadmm.learn.trajectories import read_trajectories

__all__ = ["MeanFieldClassifier", "MeanFieldRegressor", "fit_sde", "read_trajectories"]


def __getattr__(name: str) -> Any:
    """The estimators are imported on first use, because only they need scikit-learn."""
    if name not in ("MeanFieldClassifier", "MeanFieldRegressor"):
        raise AttributeError(name)
    from wadmm.learn import estimators

    return getattr(estimators, name)
