"""Any nevergrad optimiser as a strategy."""

import difflib
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.strategy import BoxStrategy
from scene_search.support.errors import InputError

# Chosen by hand.
_WARM_START = 30  # poses that it is told unasked; more would count as much of the budget spent
_SIGMA = 1 / 6  # the first step size, at which three deviations each way span the box


class _Scored(NamedTuple):
    point: Array
    score: float


class Nevergrad(BoxStrategy):
    """A nevergrad optimiser, started at the best observed pose and told the others if it can be.

    `ask` gives fewer candidates than requested when the optimiser cannot hold that many open:
    one at a time for those that cannot batch, and none until that one is told.

    Args:
        space: the cameras that it may ask for.
        seed: for its random draws.
        optimizer: a name in nevergrad's registry.
        budget: the evaluations planned, by which `NGOpt` and its kin choose a method.
            Past that, the optimiser restarts from the best poses so far.
        batch_size: the most candidates that may be open at once.
    """

    def __init__(
        self,
        space: PoseSpace,
        *,
        seed: int | None = None,
        optimizer: str = "TwoPointsDE",
        budget: int = 400,
        batch_size: int = 16,
    ) -> None:
        super().__init__(space, seed=seed)
        self._optimizer_class = _find_optimizer(optimizer)
        self._budget = budget
        # A (1+1) method accepts batches, but its step size then collapses.
        serial = self._optimizer_class.no_parallelization or "OnePlusOne" in optimizer
        self._most_open = 1 if serial else min(batch_size, budget)

        self._optimizer: Any = None  # made at the first ask, when the warm start is known
        self._budget_left = 0
        self._open: dict[int, Any] = {}  # nevergrad's candidates that await a score, by our id
        self._next_id = 0
        self._best: list[_Scored] = []
        self._start = np.full(space.dimension, 0.5)

        # A loss is the distance below `_best_score`, in units of `_score_range`.
        self._best_score = 0.0
        self._score_range = 1.0
        self._worst_loss = 0.0
        self._random_state = np.random.RandomState(self.rng.integers(2**32)).get_state()

    def propose(self, n: int) -> Array:
        """Return up to `n` of the optimiser's points."""
        points = []
        with self._isolated():
            if self._optimizer is None or (self._budget_left == 0 and not self._open):
                self._start_optimizer()
            for _ in range(min(n, self._most_open - len(self._open), self._budget_left)):
                candidate = self._optimizer.ask()
                self._open[self._next_id] = candidate
                self._next_id += 1
                self._budget_left -= 1
                points.append(candidate.value)
        return np.reshape(points, (-1, self.space.dimension))

    def learn(self, points: Array, scores: Array, ids: Array | None) -> None:
        """Tell the optimiser these scores, and keep the best points for a restart."""
        pairs = zip(points, scores, strict=True)
        successes = [_Scored(point, score) for point, score in pairs if np.isfinite(score)]
        self._best = _best_few(self._best + successes)
        with self._isolated():
            if ids is not None:
                for i, score in zip(ids, scores, strict=True):
                    self._optimizer.tell(self._open.pop(i), self._loss(score))
            elif self._optimizer is not None:
                self._tell_unasked(_best_few(successes))

    def _start_optimizer(self) -> None:
        """Make a new optimiser with a whole budget, at the best point so far."""
        if self._best:
            scores = np.array([each.score for each in self._best])
            self._start = self._best[scores.argmax()].point.copy()
            self._best_score = scores.max()
            self._score_range = np.ptp(scores) or 1.0
        # A periodic dimension gets a turn either side of the start, so its seam is far away.
        low = np.where(self.space.periodic, self._start - 1, 0)
        high = np.where(self.space.periodic, self._start + 1, 1)
        box = _nevergrad().p.Array(init=self._start)
        box.set_mutation(sigma=_SIGMA)
        box.set_bounds(low, high)
        box.random_state = np.random.RandomState(self.rng.integers(2**32))
        self._optimizer = self._optimizer_class(box, self._budget, self._most_open)
        self._budget_left = self._budget
        self._tell_unasked(self._best)

    def _tell_unasked(self, known: list[_Scored]) -> None:
        """Tell the optimiser points that it did not ask for, if it accepts those."""
        with _step_size_kept(self._optimizer):
            for point, score in known:
                near_start = self._start + self.space.difference(point, self._start)
                value = np.where(self.space.periodic, near_start, point)
                try:
                    child = self._optimizer.parametrization.spawn_child(new_value=value)
                    self._optimizer.tell(child, self._loss(score))
                except _nevergrad().errors.TellNotAskedNotSupportedError:
                    break

    def _loss(self, score: float) -> float:
        """Return a moderate number to minimise. A failure is a little worse than any so far."""
        if not np.isfinite(score):
            return self._worst_loss + 1
        gap = (self._best_score - score) / self._score_range
        loss = float(np.arcsinh(np.clip(gap, -1e300, 1e300)))
        self._worst_loss = max(self._worst_loss, loss)
        return loss

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        """Silence nevergrad, and lend it a private state of NumPy's global generator."""
        outside = np.random.get_state()
        np.random.set_state(self._random_state)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            self._random_state = np.random.get_state()
            np.random.set_state(outside)


def _best_few(known: list[_Scored]) -> list[_Scored]:
    """Return as many of the best as a warm start takes, best last."""
    return sorted(known, key=lambda each: each.score)[-_WARM_START:]


@contextmanager
def _step_size_kept(optimizer: Any) -> Iterator[None]:
    """Undo the block's change to the step size of a (1+1) method.

    It takes each better point that it is told for a successful step, and doubles its stride.
    """
    while hasattr(optimizer, "optim"):  # NGOpt and its kin delegate
        optimizer = optimizer.optim
    kept = {name: value for name, value in vars(optimizer).items() if name == "_sigma"}
    yield
    vars(optimizer).update(kept)


def _find_optimizer(name: str) -> Any:
    registry = _nevergrad().optimizers.registry
    if name not in registry:
        close = difflib.get_close_matches(name, list(registry), n=3, cutoff=0.3)
        raise InputError(f"nevergrad has no optimiser {name!r}; try {', '.join(close)}")
    return registry[name]


@cache
def _nevergrad() -> Any:
    """Import nevergrad, and mend two faults of its release 1.0.12."""
    with warnings.catch_warnings(action="ignore"):
        import nevergrad
        from nevergrad.optimization import metamodel, recaster

    # Its surrogate models call float() on arrays of one element, which NumPy 2.4 refuses.
    vars(metamodel)["float"] = lambda value: float(np.asarray(value).item())

    # Optimisers such as Cobyla wait for scores in a thread, which would keep Python from exiting.
    def start(thread: threading.Thread) -> None:
        thread.daemon = True
        threading.Thread.start(thread)

    setattr(recaster._MessagingThread, "start", start)  # noqa: B010
    return nevergrad
