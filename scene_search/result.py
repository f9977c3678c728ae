"""What a search found, and how it compares with the training poses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from scene_search.cameras import Cameras
from scene_search.evaluate import Record
from scene_search.space import PoseSpace
from scene_search.views import Renderer, Views, render

MEAN_OF = 10  # views averaged by mCVIR


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A finished search.

    Attributes:
        start: the training poses, levelled and given the space's lens.
        history: every evaluation after those, in order.
        stopped: what ended the search: `budget`, `seconds`, `target` or `callback`.
        seconds: time spent on the `start` and on the `search`.
    """

    renderer: Renderer
    space: PoseSpace
    start: list[Record]
    history: list[Record]
    top: int = 5
    stopped: str = "budget"
    settings: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def evaluations(self) -> int:
        """Views shown to the scorer after the starting views, failures included."""
        return len(self.history)

    @property
    def failures(self) -> int:
        return sum(record.outcome == "failed" for record in self.history)

    @cached_property
    def best(self) -> list[Record]:
        """The best distinct views, best first. Training poses inside the space compete too."""
        inside = self.space.contains(cameras_of(self.start))
        eligible = [record for record, ok in zip(self.start, inside, strict=True) if ok]
        return distinct(ranked(eligible + self.history), self.space, self.top)

    @property
    def best_start(self) -> Record | None:
        """The best training pose."""
        return next(iter(ranked(self.start)), None)

    @property
    def cameras(self) -> Cameras:
        """The cameras of `best`, at the delivered size."""
        return self.space.deliver(cameras_of(self.best))

    def stills(self) -> Views:
        """The pictures of `best`, at the delivered size and the renderer's highest quality."""
        return render(self.renderer, self.cameras, still=True)

    @property
    def gain(self) -> float | None:
        """The best score found, less the best at a training pose. None if either is missing."""
        return self._improvement(1)[0]

    @property
    def mean_gain(self) -> float | None:
        """`gain` for the mean of the best ten on each side, or as many as both have."""
        return self._improvement(MEAN_OF)[0]

    @property
    def cvir(self) -> float | None:
        """`gain` as a percentage of the training poses' figure. None if that is zero."""
        return self._improvement(1)[1]

    @property
    def mcvir(self) -> float | None:
        """`mean_gain` as a percentage of the training poses' figure. None if that is zero."""
        return self._improvement(MEAN_OF)[1]

    @property
    def status(self) -> Literal["improved", "no_improvement"]:
        beaten = self.gain > 0 if self.gain is not None else bool(ranked(self.history))
        return "improved" if beaten else "no_improvement"

    def summary(self) -> str:
        """The outcome in a sentence or two."""
        found, before = next(iter(ranked(self.history)), None), self.best_start
        effort = f"{self.evaluations} evaluations"
        effort += f" ({self.failures} failed)" if self.failures else ""
        if before is None:
            if found is None:
                return f"The search failed: no view got a score in {effort}."
            return f"Best score {found.score:.4g} in {effort}, with no training pose to compare."
        if found is None or self.status == "no_improvement":
            reached = f" and the search reached {found.score:.4g}" if found else ""
            return (
                f"Nothing beat the training poses in {effort}: "
                f"their best scores {before.score:.4g}{reached}."
            )
        rates = (("CVIR", self.cvir), ("mCVIR", self.mcvir))
        return (
            f"Improved on the training poses, from {before.score:.4g} to {found.score:.4g}, in "
            f"{effort}{''.join(f'; {name} {v:+.1f}%' for name, v in rates if v is not None)}."
        )

    def __repr__(self) -> str:
        return f"<Result: {self.summary()}>"

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write `result.json`, `history.jsonl`, the stills and `report.html` into `folder`."""
        from scene_search.saving import save_result

        return save_result(self, Path(folder).expanduser(), overwrite)

    def _improvement(self, count: int) -> tuple[float | None, float | None]:
        found, before = ranked(self.history), ranked(self.start)
        count = min(count, len(found), len(before))
        if not count:
            return None, None
        new, old = (sum(r.score / count for r in side[:count]) for side in (found, before))
        return new - old, 100 * (new - old) / abs(old) if old else None


def ranked(records: Sequence[Record]) -> list[Record]:
    """The scored records, best first; the earlier wins a tie."""
    return sorted((r for r in records if r.outcome == "scored"), key=lambda r: -r.score)


def cameras_of(records: Sequence[Record]) -> Cameras:
    """The records' cameras as one batch."""
    none = Cameras(np.empty((0, 4, 4)), 1, (1, 1))
    return Cameras.concatenate([none, *(record.camera for record in records)])


def distinct(records: Sequence[Record], space: PoseSpace, count: int) -> list[Record]:
    """The first `count` records whose view is not much the same as an earlier one's.

    Views differ once they are a tenth of the space's diagonal apart, or turned by a quarter
    of the field of view, or zoomed by 40%; smaller differences add in quadrature.
    """
    if not records:
        return []
    cameras = cameras_of(records)
    diagonal = np.linalg.norm([np.ptp(space.ranges[axis]) for axis in "xyz"]) or np.inf
    fov = np.radians(cameras.fov.min(axis=1))
    chosen, free = list[Record](), np.ones(len(records), bool)
    while free.any() and len(chosen) < count:
        i = int(free.argmax())
        chosen.append(records[i])
        moved = np.linalg.norm(cameras.positions - cameras.positions[i], axis=1) / (diagonal / 10)
        turned = np.linalg.norm(cameras.rotations - cameras.rotations[i], axis=(1, 2)) / 2**0.5
        zoomed = np.log(fov / fov[i]) / np.log(1.4)
        free &= moved**2 + (turned / (fov[i] / 4)) ** 2 + zoomed**2 > 1
    return chosen
