"""What a search found, and how it compares with the training poses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from scene_search.cameras import Cameras
from scene_search.evaluate import Record
from scene_search.exports import Shots
from scene_search.finals import cameras_of, ranked
from scene_search.scoring import Criterion
from scene_search.space import PoseSpace
from scene_search.survey import Lead
from scene_search.views import Renderer, Views, render
from scene_search.worlds import Worlds

if TYPE_CHECKING:
    from PIL.Image import Image

MEAN_OF = 10  # views averaged by mCVIR


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A finished search.

    Attributes:
        scorer: as it was prepared for the scene.
        start: the training poses, levelled and given the space's lens.
        history: every pose tried after those, in order, untrusted ones included.
        finals: the finalists' further looks.
        best: the best distinct views, best first, with their steady scores. If the scorer finds
            things, the best view of each comes first, the surest thing first.
        stopped: what ended it: `budget`, `seconds`, `target`, `callback`, `untrusted` (too many
            poses were) or `not_found`.
        seconds: time spent to `prepare` the scorer, on the `start` and on the `search`.
        log: the file that was written as it ran, if any.
    """

    renderer: Renderer
    scorer: Criterion
    space: PoseSpace
    start: list[Record]
    history: list[Record]
    finals: list[Record]
    best: list[Record]
    stopped: str
    settings: dict[str, Any]
    seconds: dict[str, float]
    log: Path | None = None

    @property
    def evaluations(self) -> int:
        """Images shown to the scorer, apart from the starting views and indexing."""
        return self.scorer.looks + len(self.history) - self.untrusted + len(self.finals)

    @property
    def failures(self) -> int:
        return sum(record.outcome == "failed" for record in self.history + self.finals)

    @property
    def untrusted(self) -> int:
        """Poses that the trust rule rejected, at no cost in evaluations."""
        return sum(record.outcome == "untrusted" for record in self.history)

    @property
    def found(self) -> Sequence[Lead]:
        """What a scorer that finds things found, the surest first."""
        return self.scorer.answers or []

    @property
    def best_start(self) -> Record | None:
        """The best training pose."""
        return next(iter(ranked(self.start)), None)

    @property
    def cameras(self) -> Cameras:
        """The cameras of `best`, at the delivered size."""
        return self.space.deliver(cameras_of(self.best))

    @property
    def shots(self) -> Shots:
        """`cameras`, ready to export to another tool."""
        return Shots(self.cameras, getattr(self.renderer, "worlds", Worlds()))

    def stills(self) -> Views:
        """The pictures of `best`, at the delivered size and the renderer's highest quality."""
        return render(self.renderer, self.cameras, still=True)

    def overlays(self) -> list[Image]:
        """The stills, with the scorer's masks and boxes drawn on them."""
        from scene_search.overlays import overlay

        stills = (render(self.renderer, camera, still=True) for camera in self.cameras)
        return [overlay(still, self.scorer.marks(still)) for still in stills]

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
    def status(self) -> Literal["improved", "no_improvement", "found", "not_found"]:
        if self.scorer.answers is not None:
            return "found" if self.found else "not_found"
        beaten = self.gain > 0 if self.gain is not None else bool(ranked(self.history))
        overturned = any(map(self.is_start, self.best[:1]))
        return "improved" if beaten and not overturned else "no_improvement"

    def is_start(self, record: Record) -> bool:
        """Whether a record is of a training pose."""
        return any(record.camera is start.camera for start in self.start)

    def summary(self) -> str:
        """The outcome in a sentence or two."""
        if self.scorer.answers is not None:
            return self._findings()
        found, before = next(iter(ranked(self.history)), None), self.best_start
        infeasible = sum(record.outcome == "infeasible" for record in self.history)
        counts = {
            "failed": self.failures,
            "broke a constraint": infeasible,
            "more poses were untrusted": self.untrusted,
        }
        notes = "; ".join(f"{count} {what}" for what, count in counts.items() if count)
        effort = f"{self.evaluations} evaluations" + f" ({notes})" * bool(notes)
        if before is None:
            if found is None:
                return f"The search failed: no view was usable in {effort}."
            return f"Best score {found.score:.4g} in {effort}, with no training pose to compare."
        if found is None or self.status == "no_improvement":
            reached = f" and the search reached {found.score:.4g}" if found else ""
            if found and found.score > before.score:
                reached += ", which did not hold up when re-scored"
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

    def _repr_html_(self) -> str:
        from scene_search.report import notebook_cell

        return notebook_cell(self)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write `result.json`, `history.jsonl`, the stills and `report.html` into `folder`."""
        from scene_search.saving import save_result

        return save_result(self, Path(folder).expanduser(), overwrite)

    def _findings(self) -> str:
        if not self.found:
            return f"Not found: {self.scorer.name}."
        lines = [f"Found {len(self.found)}: {self.scorer.name}."]
        for number, lead in enumerate(self.found, 1):
            decimals = max(2 - math.floor(math.log10(lead.radius)), 0)
            place = ", ".join(f"{value:.{decimals}f}" for value in lead.centre)
            shown = any(record.subject is lead for record in self.best)
            lines.append(
                f"{number}. At ({place}), {2 * lead.radius:.3g} across, confidence "
                f"{lead.confidence:.2f}{'' if shown else '; no trusted view shows it'}."
            )
        return "\n".join(lines)

    def _improvement(self, count: int) -> tuple[float | None, float | None]:
        found, before = ranked(self.history), ranked(self.start)
        count = min(count, len(found), len(before))
        if not count:
            return None, None
        new, old = (sum(r.score / count for r in side[:count]) for side in (found, before))
        return new - old, 100 * (new - old) / abs(old) if old else None
