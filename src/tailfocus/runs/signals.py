"""SIGTERM and Ctrl-C."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Stopped(SystemExit):
    """A signal ended the work. The exit status is the shell's for it: 143 for SIGTERM, 130 for Ctrl-C."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.signal = number


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """Raise `Stopped` on either signal for a while, unless the caller has a handler of its own for it."""

    def stop(number: int, frame: FrameType | None) -> None:
        raise Stopped(number)

    before = current_handlers()
    is_unhandled = (signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler)
    set_handlers({number: stop for number, handler in before.items() if handler in is_unhandled})
    try:
        yield
    finally:
        set_handlers(before)


def current_handlers() -> dict[int, Any]:
    """What now happens on each of the two signals."""
    return {number: signal.getsignal(number) for number in STOP_SIGNALS}


def set_handlers(handlers: dict[int, Any]) -> None:
    """Only the main thread gets signals, or may handle them."""
    if threading.current_thread() is threading.main_thread():
        for number, handler in handlers.items():
            if handler is not None:  # None is a handler that wasn't set from Python
                signal.signal(number, handler)
