"""The Strategy protocol, its candidates, and an optional base class that does the bookkeeping."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike

from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.record import Record
from scene_search.support.errors import TellError


@dataclass(frozen=True, eq=False)
class Candidates:
    """Cameras that a strategy asked for. Index them to tell them in any order or grouping.

    Attributes:
        cameras: the N cameras.
        ids: (N,) integers, unique within the strategy.
        owner: tells one strategy's candidates from another's; optional.
    """

    cameras: Cameras
    ids: Array
    owner: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "ids", np.array(self.ids, int))
        if self.ids.shape != (len(self.cameras),):
            raise ValueError(f"expected {len(self.cameras)} ids, not shape {self.ids.shape}")

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int | slice | ArrayLike) -> Candidates:
        rows = np.atleast_1d(np.arange(len(self))[index])  # type: ignore[index]
        return Candidates(self.cameras[rows], self.ids[rows], self.owner)

    def __iter__(self) -> Iterator[Candidates]:
        return (self[i] for i in range(len(self)))

    @classmethod
    def concatenate(cls, batches: Sequence[Candidates]) -> Candidates:
        """Return several `batches` from one strategy as one batch, in order."""
        owners = {batch.owner for batch in batches}
        if len(owners) != 1:
            raise TellError(f"expected candidates from exactly one strategy, not {len(owners)}")
        cameras = Cameras.concatenate([batch.cameras for batch in batches])
        ids = np.concatenate([batch.ids for batch in batches])
        return cls(cameras, ids, batches[0].owner)


class Strategy(Protocol):
    """Anything that proposes cameras and learns from their scores. Higher is better.

    If its attribute `wants_records` is true, `tell` and `observe` also get `records=`.
    """

    def ask(self, n: int) -> Candidates:
        """Return up to `n` candidates: at least one, unless earlier ones must be told first."""

    def tell(self, candidates: Candidates, scores: Array) -> None:
        """Take the scores of candidates that were asked for.

        Args:
            candidates: N of them, in any order or grouping.
            scores: (N,). NaN means failed.
        """

    def observe(self, cameras: Cameras, scores: Array) -> None:
        """Learn from views that were not asked for, such as the training poses.

        Args:
            cameras: N of them.
            scores: (N,). NaN means failed.
        """


class _Told(NamedTuple):
    point: Array
    score: float
    record: Record | None


class BoxStrategy:
    """A strategy over the space's unit box. Subclasses write `propose` and `learn`.

    This class identifies candidates, refuses a bad `tell` before any state changes, and turns
    every failure into minus infinity. It passes results on at the next `ask`, in the order
    they were asked for, so a run does not depend on the order in which they were told.

    Args:
        space: the cameras that it may ask for, as a box of D dimensions.
        seed: for `rng`.

    Attributes:
        rng: the generator for all of a subclass's random draws.
        wants_records: a subclass sets this to be given records in `study`.
    """

    wants_records = False

    def __init__(self, space: PoseSpace, *, seed: int | None = None) -> None:
        self.space = space
        self.rng = np.random.default_rng(seed)
        self._owner = uuid4().hex
        self._asked = 0  # how many candidates so far, which is the next id
        self._pending: dict[int, Array] = {}  # the points that await a score, by id
        self._told: dict[int, _Told] = {}  # the results that await the next ask, by id

    def propose(self, n: int) -> Array:
        """Return up to `n` points (N, D). Any outside the unit box will be wrapped or clamped."""
        raise NotImplementedError

    def learn(self, points: Array, scores: Array, ids: Array | None) -> None:
        """Take the scores at some points.

        Args:
            points: (N, D).
            scores: (N,), with minus infinity for a failure.
            ids: (N,) which proposals these were, counted from 0; None if they were observed.
        """

    def study(self, points: Array, records: Sequence[Record | None]) -> None:
        """Take the records at some points. A call follows each call of `learn`.

        Args:
            points: (N, D), the same that `learn` was given.
            records: one for each point; None where there is none.
        """

    def ask(self, n: int = 1) -> Candidates:
        """Pass on what has been told since the last ask, and return up to `n` new candidates."""
        if n < 0:
            raise ValueError(f"cannot ask for {n} candidates")
        if self._told:
            self._pass_on_results()
        proposed = self.propose(n) if n else np.empty((0, self.space.dimension))
        points = self.space.clip(proposed)
        ids = list(range(self._asked, self._asked + len(points)))
        self._asked += len(points)
        self._pending.update(zip(ids, points, strict=True))
        return Candidates(self.space.cameras(points), np.array(ids), self._owner)

    def tell(
        self,
        candidates: Candidates | Sequence[Candidates],
        scores: ArrayLike,
        records: Sequence[Record] | None = None,
    ) -> None:
        """Take the scores of candidates that were asked for, or raise TellError and change nothing.

        Args:
            candidates: N in all, in any order or grouping.
            scores: (N,). NaN and infinity mean failed.
            records: one for each candidate; optional.
        """
        if not isinstance(candidates, Candidates):
            candidates = Candidates.concatenate(candidates)
        values = _checked_scores(scores, len(candidates))
        self._check_pending(candidates)
        ids = candidates.ids.tolist()
        # Paired up in full first, so that records of the wrong length change nothing.
        results = list(zip(ids, values, _or_nones(records, len(ids)), strict=True))
        for i, value, record in results:
            self._told[i] = _Told(self._pending.pop(i), value, record)

    def observe(
        self, cameras: Cameras, scores: ArrayLike, records: Sequence[Record] | None = None
    ) -> None:
        """Learn from views that were not asked for, as the nearest points of the unit box.

        Args:
            cameras: N of them.
            scores: (N,). NaN and infinity mean failed.
            records: one for each camera; optional.
        """
        values = _checked_scores(scores, len(cameras))
        if len(values):
            points = self.space.points(cameras)
            self.learn(points, values, None)
            self.study(points, _or_nones(records, len(points)))

    def _check_pending(self, candidates: Candidates) -> None:
        ids = candidates.ids.tolist()
        if candidates.owner != self._owner or not all(0 <= i < self._asked for i in ids):
            raise TellError("these candidates were not asked of this strategy; use observe()")
        if len(set(ids)) < len(ids) or not all(i in self._pending for i in ids):
            raise TellError("a candidate can be told only once")

    def _pass_on_results(self) -> None:
        ids = sorted(self._told)
        results = [self._told.pop(i) for i in ids]
        points = [result.point for result in results]
        scores = [result.score for result in results]
        self.learn(np.array(points), np.array(scores), np.array(ids))
        self.study(np.array(points), [result.record for result in results])


def _checked_scores(scores: ArrayLike, count: int) -> Array:
    """Return (count,) scores, with minus infinity for every failure."""
    values = np.atleast_1d(np.asarray(scores, float))
    if values.shape != (count,):
        raise TellError(f"expected {count} scores, one for each camera, not shape {values.shape}")
    return np.where(np.isfinite(values), values, -np.inf)


def _or_nones(records: Sequence[Record] | None, count: int) -> Sequence[Record | None]:
    return records or [None] * count
