"""How long training may run, with its progress bar and its response to Ctrl-C."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from types import TracebackType

from scene_search.support.progress import Tracker

CHECKPOINT_SECONDS = 20  # with a step and the writing itself, a kill costs under 30


class Budget:
    """A limit of seconds, rays or both. The clock runs inside `with`, which notes Ctrl-C and ends.

    Args:
        earlier_rays: those that the field was trained on before, when it is being continued.

    Attributes:
        seconds, rays: how much is spent. A run that was cut short sets them before it goes on.
        error: the recent mean squared error of training rays.
        checkpoint: if set, it is called between steps every so often, with the clock stopped.
    """

    def __init__(
        self, seconds: float | None, rays: int | None, earlier_rays: int, progress: bool | None
    ) -> None:
        self._seconds, self._rays = seconds or math.inf, rays or math.inf
        self._progress, self.earlier_rays = progress, earlier_rays
        self.rays, self.seconds, self.error, self.interrupted = 0, 0.0, math.nan, False
        self.checkpoint: Callable[[], None] | None = None

    def __enter__(self) -> Budget:
        layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        self._bar = Tracker("Training", 100, self._progress, bar_format=layout).__enter__()
        self._kept_at, self._start = self.seconds, time.perf_counter() - self.seconds
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self._bar.__exit__()
        self.interrupted = isinstance(error, KeyboardInterrupt)
        return self.interrupted

    @property
    def running(self) -> bool:
        self.seconds = time.perf_counter() - self._start
        return self.fraction < 1

    @property
    def fraction(self) -> float:
        """The share of this run that is spent."""
        return min(max(self.seconds / self._seconds, self.rays / self._rays), 1.0)

    def expected_rays(self, per_second: float) -> float:
        """How many rays this run allows, at a guessed pace."""
        return min(self._rays, self._seconds * per_second)

    @property
    def planned_rays(self) -> float:
        """How many rays the field will have had in all, at the pace so far."""
        return self.earlier_rays + self.rays / max(self.fraction, 1e-9)

    @property
    def progress(self) -> float:
        """The share of `planned_rays` that is spent."""
        return (self.earlier_rays + self.rays) / max(self.planned_rays, 1)

    def spend(self, rays: int, error: float) -> None:
        self.rays += rays
        self.error = error if math.isnan(self.error) else 0.8 * self.error + 0.2 * error
        self.seconds = time.perf_counter() - self._start
        self._bar.reach(int(100 * self.fraction), f"{decibels(self.error):.1f} dB")
        if self.checkpoint and self.seconds - self._kept_at >= CHECKPOINT_SECONDS:
            self.checkpoint()
            self._kept_at, self._start = self.seconds, time.perf_counter() - self.seconds


def decibels(error: float) -> float:
    """PSNR from a mean squared error of colours in 0..1."""
    return -10 * math.log10(max(error, 1e-10))
