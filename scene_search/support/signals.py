"""Being told to stop: by Ctrl-C, by `kill`, or by a terminal that closes."""

import atexit
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

# Windows has no SIGHUP.
_KILLS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold SIGINT, SIGTERM and SIGHUP back until the block ends, so that a save can finish."""
    received: list[int] = []
    try:
        with _handling([signal.SIGINT, *_KILLS], lambda number, _: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


@contextmanager
def kills_interrupt() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt. On exit, the process still dies of them."""
    received: list[int] = []

    def interrupt(number: int, _: Any) -> None:
        received.append(number)
        if len(received) == 1:  # a closing terminal sends SIGHUP twice
            raise KeyboardInterrupt

    def die() -> None:
        if received:
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])

    atexit.register(die)  # before the block registers anything, so that it runs last
    with _handling(_KILLS, interrupt):
        yield


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Give some signals to `handler` during the block."""
    previous = {number: signal.getsignal(number) for number in numbers if _can_handle(number)}
    try:
        for number in previous:
            signal.signal(number, handler)
        yield
    finally:
        for number, old_handler in previous.items():
            signal.signal(number, old_handler)


def _can_handle(number: int) -> bool:
    if threading.current_thread() is not threading.main_thread():
        return False  # signals reach the main thread alone
    # An ignored signal, as under nohup, stays so. None is a handler that Python cannot put back.
    return signal.getsignal(number) not in (signal.SIG_IGN, None)
