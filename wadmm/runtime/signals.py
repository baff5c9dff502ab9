"""Signals that ask a run to save its checkpoint, and perhaps to stop."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

SAVE = getattr(signal, "SIGUSR1", -1)  # Windows has neither of the user's signals
SAVE_AND_STOP = (signal.SIGTERM, signal.SIGINT)
PASSED_ON_STOP = getattr(signal, "SIGUSR2", -2)
"""What a pool's owner sends to its root rank in place of those."""

pending: list[int] = []
"""Signals that have arrived, and that nobody has yet acted on."""


class Interrupted(BaseException):
    """The run saved its checkpoint and stopped, on every rank. The argument is the signal."""


def note(numbers: Iterable[int]) -> dict[int, Any]:
    """From now on, only note these signals. A second Ctrl-C still interrupts. Return the former handlers."""
    interrupted = False

    def handler(number: int, frame: object) -> None:
        nonlocal interrupted
        if number == signal.SIGINT and interrupted:
            raise KeyboardInterrupt
        interrupted |= number == signal.SIGINT
        pending.append(number)

    return {number: signal.signal(number, handler) for number in numbers if number > 0}


def take() -> int:
    """The most pressing pending signal, or 0. The rest are dropped."""
    taken = [pending.pop() for _ in range(len(pending))]
    return max(taken, key=lambda number: number != SAVE, default=0)


@contextmanager
def postponed() -> Iterator[None]:
    """Let the run save before it stops. The signal then has its usual effect."""
    in_charge = threading.current_thread() is threading.main_thread()
    usual = note([SAVE, *SAVE_AND_STOP]) if in_charge else {}
    try:
        yield
    except Interrupted as stop:
        if not in_charge:
            raise
        pending.append(stop.args[0] if stop.args[0] in SAVE_AND_STOP else signal.SIGTERM)
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if in_charge and (number := take()) in SAVE_AND_STOP:
        signal.raise_signal(number)
        raise KeyboardInterrupt
