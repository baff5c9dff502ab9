"""The scikit-learn estimators."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from numbers import Integral
from typing import Any, Self

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.learn.fitting import Recipe, fit
from wadmm.results.network import Network
from wadmm.results.result import load
from wadmm.runtime.communicator import ALONE
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.pool import Pool
from wadmm.runtime.threads import blas_limited_to
from wadmm.runtime.watching import Callback
from wadmm.runtime.world import everyone

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ImportError as error:
    raise ImportError("the estimators need the [learn] extra, or `pip install scikit-learn`") from error


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


class _MeanField(BaseEstimator):
    def __init__(
        self,
        n_neurons: int = Recipe.n_neurons,
        *,
        n_steps: int = Recipe.n_steps,
        learning_rate: float = Recipe.learning_rate,
        decay: float = Recipe.decay,
        weighting: str = Recipe.weighting,
        weight_steps: int = Recipe.weight_steps,
        epsilon: float = Recipe.epsilon,
        weighted: bool = True,
        random_state: Any = None,
        ranks: int | Pool | None = None,
    ) -> None:
        self.n_neurons, self.n_steps, self.learning_rate, self.decay = (
            n_neurons,
            n_steps,
            learning_rate,
            decay,
        )
        self.weighting, self.weight_steps, self.epsilon, self.weighted = (
            weighting,
            weight_steps,
            epsilon,
            weighted,
        )
        self.random_state, self.ranks = random_state, ranks

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        local: bool = False,
        progress: bool | None = None,
        callback: Callback | None = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Train. Under ``mpirun``, ``local=True`` says that each rank passes only its own rows."""
        classify = is_classifier(self)
        with (everyone() if local else ALONE).agreeing(), _as_input_errors():
            shape = {
                "multi_output": not classify,
                "y_numeric": not classify,
                "ensure_min_samples": int(not local),
            }
            X, y = validate_data(self, X, y, dtype=(np.float64, np.float32), **shape)
            if classify:
                check_classification_targets(y)
            chosen = {each.name: getattr(self, each.name) for each in fields(Recipe)}
            if not isinstance(self.random_state, Integral):
                chosen["random_state"] = (
                    None
                    if self.random_state is None
                    else check_random_state(self.random_state).randint(2**31)
                )
            recipe = Recipe(**chosen)
        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        venue = Venue(self.ranks, None, progress, callback, checkpoint)
        return self._adopt(fit(X, y, classify, recipe, venue, local, features=names))

    def save(self, path: PathLike) -> None:
        """Write the fitted network as HDF5, with no pickle."""
        check_is_fitted(self)
        self.network_.settings["weighted"] = bool(self.weighted)
        self.network_.save(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read an estimator that `save` or `wadmm run` wrote."""
        network = load(path)
        if not isinstance(network, Network) or (network.described("classes") is None) == issubclass(
            cls, ClassifierMixin
        ):
            raise InputError(f"{path} does not hold a {cls.__name__}")
        return cls(**{name: value for name, value in network.settings.items() if name != "ranks"})._adopt(
            network
        )

    def plot(self, path: PathLike | None = None) -> Any:
        """Draw the risk curve and the neurons' masses."""
        check_is_fitted(self)
        return self.network_.plot(path)

    def predict(self, X: Any) -> Array:
        outputs = self._outputs(X)
        return self.network_.answers(outputs)

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        with _as_input_errors():
            rows = validate_data(self, X, reset=False)
        with blas_limited_to(1):  # its threads gain little here, and would spin against the next fit's
            return self.network_.outputs(rows, self.weighted)

    def _adopt(self, network: Network) -> Self:
        self.network_, self.weights_, self.risk_curve_ = network, network.mass, network.risks
        self.n_features_in_ = network.standard.shape[1]
        if (names := network.described("features")) is not None:
            self.feature_names_in_ = np.array(names, object)
        if (classes := network.described("classes")) is not None:
            self.classes_ = np.array(classes)
        return self


class MeanFieldClassifier(ClassifierMixin, _MeanField):
    """A network with one hidden layer, trained by least squares as a measure over its neurons.

    Args:
        n_neurons, n_steps, learning_rate: the cloud's size, and its Langevin steps. A rate of 0 freezes it.
        decay: the weight decay, relative to the training error times √(features/rows).
        weighting: ``"consensus"`` finds the neurons' masses ``weight_steps`` times. ``"proxlearn"`` takes
            a Wasserstein proximal step with kernel variance ``epsilon`` after every move.
        weighted: whether predictions use those masses, or count all neurons equally.
        ranks: as for `wadmm.solve`. Each rank owns the risk of some of the rows.
    """

    def predict_proba(self, X: Any) -> Array:
        outputs = self._outputs(X)
        return self.network_.probabilities(outputs)


class MeanFieldRegressor(MultiOutputMixin, RegressorMixin, _MeanField):
    """The regressor, for one output or several. Its arguments are those of `MeanFieldClassifier`."""
