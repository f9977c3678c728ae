"""Any nevergrad optimiser as a strategy."""

from __future__ import annotations

import difflib
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.strategy import BoxStrategy
from scene_search.support.errors import InputError


class Nevergrad(BoxStrategy):
    """A nevergrad optimiser, started at the best observed pose and told the others if it can be.

    `ask` gives fewer candidates than requested when the optimiser cannot hold that many open:
    one at a time for those that cannot batch, and none until that one is told.

    Args:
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
        registry = _nevergrad().optimizers.registry
        if optimizer not in registry:
            close = difflib.get_close_matches(optimizer, list(registry), 3, 0.3)
            raise InputError(f"nevergrad has no optimiser {optimizer!r}; try {', '.join(close)}")
        self._kind, self._budget = registry[optimizer], budget
        # A (1+1) method accepts batches, but its step size then collapses.
        serial = self._kind.no_parallelization or "OnePlusOne" in optimizer
        self._workers = 1 if serial else min(batch_size, budget)
        self._optimizer: Any = None
        self._best: list[tuple[Array, float]] = []
        self._open: dict[int, Any] = {}
        self._proposed = self._left = 0
        self._start = np.full(space.dimension, 0.5)
        self._scale, self._offset, self._worst = 1.0, 0.0, 0.0
        self._global_state = np.random.RandomState(self.rng.integers(2**32)).get_state()

    def propose(self, n: int) -> Array:
        points = []
        with self._contained():
            if self._optimizer is None or (self._left == 0 and not self._open):
                self._create()
            for _ in range(min(n, self._workers - len(self._open), self._left)):
                self._open[self._proposed] = candidate = self._optimizer.ask()
                self._proposed, self._left = self._proposed + 1, self._left - 1
                points.append(candidate.value)
        return np.reshape(points, (-1, self.space.dimension))

    def learn(self, points: Array, scores: Array, ids: Array | None) -> None:
        news = [pair for pair in zip(points, scores, strict=True) if np.isfinite(pair[1])]
        self._best = _best_few(self._best + news)
        with self._contained():
            if ids is not None:
                for i, score in zip(ids, scores, strict=True):
                    self._optimizer.tell(self._open.pop(i), self._loss(score))
            elif self._optimizer is not None:
                self._tell_unasked(_best_few(news))

    def _create(self) -> None:
        """Start the optimiser, or restart it once its budget is spent."""
        if self._best:
            points, scores = map(np.array, zip(*self._best, strict=True))
            self._start, self._offset = points[scores.argmax()], scores.max()
            self._scale = max(scores.max() - scores.min(), 0) or 1.0
        # A periodic dimension gets a turn either side of the start, so its seam is far away.
        periodic = self.space.periodic
        low, high = np.where(periodic, self._start - 1, 0), np.where(periodic, self._start + 1, 1)
        box = _nevergrad().p.Array(init=self._start).set_mutation(sigma=1 / 6).set_bounds(low, high)
        box.random_state = np.random.RandomState(self.rng.integers(2**32))
        self._optimizer = self._kind(box, self._budget, self._workers)
        self._left = self._budget
        self._tell_unasked(self._best)

    def _tell_unasked(self, best: list[tuple[Array, float]]) -> None:
        inner = self._optimizer
        while hasattr(inner, "optim"):  # NGOpt and its kin delegate
            inner = inner.optim
        # The (1+1) family would take each of these for a successful step, and double its stride.
        stride = {name: value for name, value in vars(inner).items() if name == "_sigma"}
        for point, score in best:
            value = self._start + self.space.difference(point, self._start)
            value = np.where(self.space.periodic, value, point)
            try:
                child = self._optimizer.parametrization.spawn_child(new_value=value)
                self._optimizer.tell(child, self._loss(score))
            except _nevergrad().errors.TellNotAskedNotSupportedError:
                break
        vars(inner).update(stride)

    def _loss(self, score: float) -> float:
        """A moderate number to minimise. A failure is a little worse than anything seen."""
        if not np.isfinite(score):
            return self._worst + 1
        loss = float(np.arcsinh(np.clip((self._offset - score) / self._scale, -1e300, 1e300)))
        self._worst = max(self._worst, loss)
        return loss

    @contextmanager
    def _contained(self) -> Iterator[None]:
        """Some optimisers draw from NumPy's global generator, so lend them a private one."""
        outside = np.random.get_state()
        np.random.set_state(self._global_state)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            self._global_state = np.random.get_state()
            np.random.set_state(outside)


def _best_few(pairs: list[tuple[Array, float]]) -> list[tuple[Array, float]]:
    """Best last. Telling more would count as much of the budget spent."""
    return sorted(pairs, key=lambda pair: pair[1])[-30:]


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
