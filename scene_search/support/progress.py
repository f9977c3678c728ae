"""Following long work, on a terminal or from a program, and cancelling it."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

_monitors: ContextVar[tuple[Monitor, ...]] = ContextVar("monitors", default=())


class Cancelled(KeyboardInterrupt):
    """`Monitor.cancel` stopped a call. What is kept after Ctrl-C is kept after this too."""


@dataclass(frozen=True)
class Step:
    """How far one long step of a call has got.

    Attributes:
        label: what it is doing, such as "Indexing photos".
        done: units of work so far.
        total: units in all; None if that is not known.
    """

    label: str
    done: float
    total: float | None


class Monitor:
    """Reports the progress of the calls in a `watching` block, and lets any thread cancel them.

    Args:
        on_step: called with a `Step` whenever one begins or advances, on the working thread.
    """

    def __init__(self, on_step: Callable[[Step], object] = lambda step: None) -> None:
        self.on_step = on_step
        self._cancelled = threading.Event()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch what this thread does until the block ends."""
        token = _monitors.set((*_monitors.get(), self))
        try:
            yield
        finally:
            _monitors.reset(token)

    def cancel(self) -> None:
        """Make the watched calls raise `Cancelled` at their next step. This cannot be undone."""
        self._cancelled.set()

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` has been called."""
        return self._cancelled.is_set()


def check_cancelled() -> None:
    """Raise Cancelled if a monitor that watches this thread has been cancelled."""
    if any(monitor.cancelled for monitor in _monitors.get()):
        raise Cancelled


class Tracker:
    """One long step, as a context. It draws a bar, tells any monitors, and notices `cancel`.

    Args:
        label: what the step does.
        total: its units of work; None if that is not known.
        show: whether to draw the bar on standard error. If None, only on a terminal.
        done: the units that it starts with.
        style: further arguments of `tqdm`.
    """

    def __init__(
        self, label: str, total: float | None, show: bool | None, *, done: float = 0, **style: Any
    ) -> None:
        self.label = label
        self.total = total
        self.done = done
        self._style = style | {"disable": None if show is None else not show}

    def __enter__(self) -> Tracker:
        from tqdm.auto import tqdm

        self._report()
        check_cancelled()
        self._bar = tqdm(desc=self.label, total=self.total, initial=self.done, **self._style)
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, count: float = 1) -> None:
        """Record that `count` more units are done. May raise Cancelled."""
        self.reach(self.done + count)

    def reach(self, done: float, note: str = "") -> None:
        """Record the units `done` in all, with a `note` for the bar. May raise Cancelled."""
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(done - self.done)
        if done != self.done:
            self.done = done
            self._report()
        check_cancelled()

    def _report(self) -> None:
        for monitor in _monitors.get():
            monitor.on_step(Step(self.label, self.done, self.total))


def tracked[Item](
    items: Iterable[Item], label: str, total: float | None, show: bool | None, **style: Any
) -> Iterator[Item]:
    """Yield `items`, each as one unit of a `Tracker` with the other arguments."""
    with Tracker(label, total, show, **style) as tracker:
        for item in items:
            yield item
            tracker.advance()
