"""What the caller sees of a running solver: a progress bar, and a callback."""

import sys
from collections.abc import Callable
from typing import Any

from wadmm.checks import Array

Fetch = Callable[[], list[Array]]


class State:
    """One iteration, as a callback sees it: ``iteration``, ``residual``, ``mass`` and ``copies``.

    A flow's iterations are its time steps, and its states have a ``time``.
    """

    def __init__(self, iteration: int, residual: float, mass: Array | None, time: float | None) -> None:
        self.iteration, self.residual, self.mass, self.time = iteration, residual, mass, time
        self._fetch: Fetch | None = None
        self._copies: list[Array] | None = None

    @property
    def copies(self) -> list[Array]:
        """Each summand's own measure μᵢ, fetched from its rank when first read."""
        if self._copies is None:
            if self._fetch is None:
                raise RuntimeError("state.copies must first be read during the callback")
            self._copies = self._fetch()
        return self._copies


Callback = Callable[[State], Any]
Progress = bool | Callable[[State, float], object] | None
"""Whether to show a bar, or a function that is shown states and the fraction done in its place."""


class Watcher:
    """Shows each state to a progress bar and a callback, in this process."""

    def __init__(self, progress: Progress = False, callback: Callback | None = None) -> None:
        terminal = sys.stderr is not None and sys.stderr.isatty()
        self.progress = terminal if progress is None else bool(progress)
        self.calls_back = callback is not None
        self._callback = callback
        self._delay = 0 if progress else 0.25  # a solve that is over at once needs no bar
        self._bar: Any = None
        self._show = progress if callable(progress) else self._draw

    def see(self, state: State, done: float, fetch: Fetch) -> bool:
        """Take in a state, and the fraction of the work done. Return whether to stop."""
        if self.progress:
            self._show(state, done)
        if self._callback is None:
            return False
        state._fetch = fetch
        try:
            return bool(self._callback(state))
        finally:
            state._fetch = None

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _draw(self, state: State, done: float) -> None:
        if self._bar is None:
            from tqdm import tqdm

            layout = "{percentage:3.0f}%|{bar:30}| {elapsed}{postfix}"
            self._bar = tqdm(
                total=1000, bar_format=layout, delay=self._delay, miniters=0, leave=not self._delay
            )
        status = f"residual {state.residual:.1e}" if state.time is None else f"t = {state.time:.4g}"
        self._bar.set_postfix_str(f"iteration {state.iteration}, {status}", refresh=False)
        self._bar.update(max(0, int(1000 * done) - self._bar.n))
