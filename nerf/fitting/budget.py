"""How long training may run, with its progress bar and its response to being stopped."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from types import TracebackType

from scene_search.support.progress import Tracker

CHECKPOINT_SECONDS = 20  # with a step and the writing itself, a kill costs under 30

_BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
_ERROR_SMOOTHING = 0.2  # a step's weight in the error that the bar shows; chosen by hand
_LEAST_ERROR = 1e-10  # caps PSNR at 100 dB


class Budget:
    """A limit of seconds, rays or both, for one run of training.

    The clock runs inside `with`. Ctrl-C or a cancellation ends that block, sets `interrupted`,
    and goes no further, so that the trainer can leave its field fit for use.

    Args:
        seconds, rays: the limits; None for no limit. The first that is reached ends the run.
        earlier_rays: those that the field was trained on before, when it is being continued.
        progress: show a bar on standard error; if None, when that is a terminal.

    Attributes:
        seconds, rays: how much is spent. A run that was cut short sets them before it goes on.
        error: the recent mean squared error of training rays.
        interrupted: whether the run was stopped before it reached a limit.
        checkpoint: if set, it is called between steps every so often, with the clock stopped.
    """

    def __init__(
        self, seconds: float | None, rays: int | None, earlier_rays: int, progress: bool | None
    ) -> None:
        self._most_seconds = seconds or math.inf
        self._most_rays = rays or math.inf
        self._show_bar = progress
        self._open = ExitStack()
        self.earlier_rays = earlier_rays
        self.seconds = 0.0
        self.rays = 0
        self.error = math.nan
        self.interrupted = False
        self.checkpoint: Callable[[], None] | None = None

    def __enter__(self) -> Budget:
        tracker = Tracker("Training", 100, self._show_bar, bar_format=_BAR_FORMAT)
        self._tracker = self._open.enter_context(tracker)
        self._start_clock()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self._open.close()
        self.interrupted = isinstance(error, KeyboardInterrupt)
        return self.interrupted

    @property
    def running(self) -> bool:
        """Whether any of the budget is left. Asking brings `seconds` up to date."""
        self._read_clock()
        return self.fraction < 1

    @property
    def fraction(self) -> float:
        """The share of this run that is spent."""
        return min(max(self.seconds / self._most_seconds, self.rays / self._most_rays), 1.0)

    @property
    def total_rays(self) -> int:
        """How many rays the field has had, in earlier runs and in this one."""
        return self.earlier_rays + self.rays

    @property
    def planned_rays(self) -> float:
        """What `total_rays` will be in the end, at the pace so far."""
        return self.earlier_rays + self.rays / max(self.fraction, 1e-9)

    @property
    def progress(self) -> float:
        """The share of `planned_rays` that is spent."""
        return self.total_rays / max(self.planned_rays, 1)

    def expected_rays(self, per_second: float) -> float:
        """Return how many rays this run allows, if it trains on `per_second` of them a second."""
        return min(self._most_rays, self._most_seconds * per_second)

    def spend(self, rays: int, error: float) -> None:
        """Record one step of training, and keep a checkpoint if one is due. May raise Cancelled.

        Args:
            rays: how many it trained on.
            error: their mean squared error.
        """
        self.rays += rays
        if math.isnan(self.error):
            self.error = error
        else:
            self.error = (1 - _ERROR_SMOOTHING) * self.error + _ERROR_SMOOTHING * error
        self._read_clock()
        self._tracker.reach(int(100 * self.fraction), f"{decibels(self.error):.1f} dB")
        if self.checkpoint and self.seconds - self._seconds_at_start >= CHECKPOINT_SECONDS:
            self.checkpoint()
            self._start_clock()

    def _start_clock(self) -> None:
        """Count on from `seconds`, leaving out any time since they were read."""
        self._seconds_at_start = self.seconds
        self._clock_zero = time.perf_counter() - self.seconds

    def _read_clock(self) -> None:
        self.seconds = time.perf_counter() - self._clock_zero


def decibels(error: float) -> float:
    """Return the PSNR for a mean squared `error` of colours in 0..1."""
    return -10 * math.log10(max(error, _LEAST_ERROR))
