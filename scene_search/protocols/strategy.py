"""The Strategy protocol, its candidates, and an optional base class that does the bookkeeping."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike

from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.space import PoseSpace
from scene_search.support.errors import TellError

if TYPE_CHECKING:
    from scene_search.protocols.record import Record


@dataclass(frozen=True, eq=False)
class Candidates:
    """Cameras that a strategy asked for. Index them to tell them in any order or grouping.

    Attributes:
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
        """Several batches from one strategy, as one."""
        if len({batch.owner for batch in batches}) != 1:
            raise TellError("expected candidates from exactly one strategy")
        cameras = Cameras.concatenate([batch.cameras for batch in batches])
        return cls(cameras, np.concatenate([batch.ids for batch in batches]), batches[0].owner)


class Strategy(Protocol):
    """Anything that proposes cameras and learns from their scores. Higher is better.

    If its attribute `wants_records` is true, `tell` and `observe` also get `records=`.
    """

    def ask(self, n: int) -> Candidates:
        """Up to `n` candidates; at least one, unless earlier ones must be told first."""

    def tell(self, candidates: Candidates, scores: Array) -> None:
        """Take scores (N,) for asked candidates, in any order or grouping. NaN means failed."""

    def observe(self, cameras: Cameras, scores: Array) -> None:
        """Learn from views that were not asked for, such as the training poses."""


class BoxStrategy:
    """A strategy over the space's unit box. Subclasses write `propose` and `learn`.

    This class identifies candidates, refuses a bad `tell` before any state changes, and turns
    every failure into minus infinity. It passes results on at the next `ask`, in the order
    they were asked for, so a run does not depend on the order in which they were told.
    """

    wants_records = False

    def __init__(self, space: PoseSpace, *, seed: int | None = None) -> None:
        self.space = space
        self.rng = np.random.default_rng(seed)
        self._owner = uuid4().hex
        self._asked = 0
        self._pending: dict[int, Array] = {}
        self._told: dict[int, tuple[Array, float, Record | None]] = {}

    def propose(self, n: int) -> Array:
        """Up to `n` points (N, D). Any outside the unit box are wrapped or clamped into it."""
        raise NotImplementedError

    def learn(self, points: Array, scores: Array, ids: Array | None) -> None:
        """Take scores (N,) at points (N, D). `ids` count proposals from 0; None if observed."""

    def study(self, points: Array, records: Sequence[Record | None]) -> None:
        """Follows each `learn` with the records at those points; None where there is none."""

    def ask(self, n: int = 1) -> Candidates:
        if n < 0:
            raise ValueError(f"cannot ask for {n} candidates")
        if self._told:
            ids = sorted(self._told)
            told, scores, records = zip(*map(self._told.pop, ids), strict=True)
            self.learn(np.array(told), np.array(scores), np.array(ids))
            self.study(np.array(told), records)
        points = self.space.clip(self.propose(n) if n else np.empty((0, self.space.dimension)))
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
        if not isinstance(candidates, Candidates):
            candidates = Candidates.concatenate(candidates)
        values, ids = _checked(scores, len(candidates)), candidates.ids.tolist()
        if candidates.owner != self._owner or not all(0 <= i < self._asked for i in ids):
            raise TellError("these candidates were not asked of this strategy; use observe()")
        if len(set(ids)) < len(ids) or not all(i in self._pending for i in ids):
            raise TellError("a candidate can be told only once")
        given: Sequence[Record | None] = records if records else [None for _ in ids]
        told = list(zip(ids, values, given, strict=True))
        self._told |= {i: (self._pending.pop(i), value, record) for i, value, record in told}

    def observe(
        self, cameras: Cameras, scores: ArrayLike, records: Sequence[Record] | None = None
    ) -> None:
        values = _checked(scores, len(cameras))
        if len(values):
            points = self.space.points(cameras)
            self.learn(points, values, None)
            self.study(points, records or [None] * len(points))


def _checked(scores: ArrayLike, count: int) -> Array:
    values = np.atleast_1d(np.asarray(scores, float))
    if values.shape != (count,):
        raise TellError(f"expected {count} scores, one for each camera, not shape {values.shape}")
    return np.where(np.isfinite(values), values, -np.inf)
