"""Training: the neurons move by Langevin steps, and their masses come from the consensus iteration."""

import math
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.iteration import Consensus
from wadmm.learn.shard import Shard
from wadmm.learn.weights import best_masses, proximal_masses
from wadmm.runtime.checkpoints import Keeper
from wadmm.runtime.compiling import compiled
from wadmm.runtime.driver import Driver

_MOMENTUM, _MEMORY = 0.9, 0.99
_WARM_UP = 10  # steps


class Training:
    """F = ΣRᵢ + λ∫|θ|²/2 dμ + τ∫μ log μ, for neurons θ = (inner, outer). The driver runs it.

    λ follows the training error, as in the square-root lasso, which replaces tuning and early stopping.
    The steps are scaled and annealed: this is an optimiser, not a sampler. All ranks draw the same noise.
    """

    time = None

    def __init__(
        self, driver: Driver, shard: Shard, sizes: tuple[int, int, int], recipe: Any, seed: int
    ) -> None:
        self._driver, self._shard, self._recipe, self._seed = driver, shard, recipe, seed
        self._rows, self._features, outputs = sizes
        count, rng = recipe.n_neurons, np.random.default_rng(seed)
        self._cut = count * (self._features + 1)
        self._position = rng.standard_normal(self._cut + count * outputs)
        self.inner, self.outer = (part.reshape(count, -1) for part in np.split(self._position, [self._cut]))
        self.inner[:, :-1] /= math.sqrt(self._features)
        self.outer /= math.sqrt(outputs)
        self._velocity, self._power = np.zeros_like(self._position), np.zeros(2)
        self.masses = np.full(count, 1 / count)
        self._before: dict[str, Any] | None = None
        self.risks: list[float] = []
        self.count, self.residual, self.weights_residual = 0, math.inf, 0.0

    @property
    def finished(self) -> bool:
        return self.count >= self._recipe.n_steps

    def step(self) -> None:
        recipe, count = self._recipe, self.count + 1
        sums = self._driver.comm.sum(self._shard.gradient(self.inner, self.outer, self.masses))
        gradient, error = sums[:-1], math.sqrt(sums[-1])
        decay = recipe.decay * max(error, 1e-3) * math.sqrt(self._features / self._rows)
        temperature = 0.01 * decay * len(self.masses) / len(gradient)
        rate = (
            recipe.learning_rate
            * min(1, count / _WARM_UP)
            * (1 + math.cos(math.pi * count / recipe.n_steps))
            / 2
        )

        self._before = self.stored()  # a signal may come while the masses are being found
        old = self.neurons() if recipe.weighting == "proxlearn" else None
        length = self._move(gradient + decay * self._position, rate, temperature, count) if rate else 0.0
        self._driver.comm.broadcast(self._position)  # or ranks that round differently would drift apart
        if old is not None and self._driver.comm.agreed(length > 0):
            self._proxlearn(old, length, decay, temperature)
        elif old is None and count * recipe.weight_steps % recipe.n_steps < recipe.weight_steps:
            risk = self._shard.quadratic(self.inner, self.outer)
            self._adopt(best_masses(self._driver, self.neurons(), self.masses, risk, decay))
        self.risks.append(error**2 / 2)
        self.count, self.residual, self._before = count, error, None

    def neurons(self) -> Array:
        return np.hstack([self.inner, self.outer])

    def fraction_done(self) -> float:
        return self.count / self._recipe.n_steps

    def mass(self) -> Array:
        return self.masses.copy()

    def copies(self) -> dict[int, Array]:
        return {self._driver.comm.rank: self.mass()}

    def stored(self) -> dict[str, Any]:
        if not (self._driver.checkpoint and self._driver.comm.is_root):
            return {}
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        return self._before or arrays | {"risks": np.array(self.risks), "seed": self._seed}

    def restore(self, saved: Keeper) -> None:
        saved.fill(self._arrays())
        state = saved.read(["risks", "seed"])
        self.risks, self._seed, self.count = state["risks"].tolist(), int(state["seed"]), len(state["risks"])

    def _arrays(self) -> dict[str, Array]:
        return {
            "position": self._position,
            "velocity": self._velocity,
            "power": self._power,
            "masses": self.masses,
        }

    def _move(self, gradient: Array, rate: float, temperature: float, count: int) -> float:
        """A Langevin step with momentum, scaled apart for inner and outer. Return the inner's length."""
        noise = np.random.default_rng([self._seed, count]).random(len(gradient), np.float32)
        lengths = []
        for index, part in enumerate((slice(self._cut), slice(self._cut, None))):
            power = gradient[part] @ gradient[part] / len(self.masses)
            self._power[index] += (1 - _MEMORY) * (power - self._power[index])
            lengths.append(length := rate / (math.sqrt(self._power[index] / (1 - _MEMORY**count)) + 1e-8))
            _advance(
                self._position[part], self._velocity[part], gradient[part], noise[part], length, temperature
            )
        return lengths[0]

    def _proxlearn(self, old: Array, length: float, decay: float, temperature: float) -> None:
        new, own = self.neurons(), self._shard.gradient(self.inner, self.outer, self.masses)[self._cut : -1]
        slope = np.vecdot(own.reshape(self.outer.shape), self.outer)  # δR/δμ is linear in the outer part
        slope += self._driver.comm.is_root * decay * np.vecdot(new, new) / 2
        arguments = self.masses, slope, length, temperature, self._recipe.epsilon
        self._adopt(proximal_masses(self._driver, old, new, *arguments))

    def _adopt(self, found: Consensus) -> None:
        residual, masses = found.best()
        self.masses[:] = np.maximum(masses / masses.sum(), 1e-100)
        self.weights_residual = max(self.weights_residual, residual)


@compiled("void(f8[::1], f8[::1], f8[::1], f4[::1], f8, f8)")
def _advance(
    position: Array, velocity: Array, gradient: Array, uniform: Array, length: float, temperature: float
) -> None:
    """Only the noise's variance matters for short steps, and uniform draws are cheaper than normal ones."""
    width = math.sqrt(12 * 2 * temperature * length)
    for k in range(len(position)):
        velocity[k] += (1 - _MOMENTUM) * (gradient[k] - velocity[k])
        position[k] += width * (uniform[k] - 0.5) - length * velocity[k]
