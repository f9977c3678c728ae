"""Being told to stop: by Ctrl-C, by `kill`, or by a terminal that closes."""

import atexit
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_KILLS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold those signals back until the block ends, so that none loses what is being saved."""
    held = list[int]()
    try:
        with _handling([signal.SIGINT, *_KILLS], lambda number, _: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextmanager
def kills_interrupt() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt. On exit, the process still dies of them."""
    received = list[int]()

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
    """Signals reach the main thread alone. One that is ignored, as under nohup, stays so."""
    main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in numbers if main}
    before = {number: old for number, old in before.items() if old not in (signal.SIG_IGN, None)}
    try:
        for number in before:
            signal.signal(number, handler)
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
