"""What a search found, and how it compares with the training poses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from scene_search.engine.evaluation import Record
from scene_search.engine.finalists import cameras_of, ranked
from scene_search.engine.replay import header_line, record_lines
from scene_search.geometry.cameras import Cameras
from scene_search.geometry.space import PoseSpace
from scene_search.geometry.worlds import Worlds
from scene_search.io.exports import Shots
from scene_search.protocols.scorer import Criterion, Mark
from scene_search.protocols.survey import Lead
from scene_search.protocols.views import Renderer, Views, for_scoring, render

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
        baseline: the best training pose, with its steady score.
        notes: sentences that qualify the result, from the scene, the scorer and the search.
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
    baseline: Record | None
    notes: list[str]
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
        """The best training pose, with the score that it had before any re-scoring."""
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
        from PIL.Image import fromarray

        from scene_search.report.overlays import overlay

        stills = (render(self.renderer, camera, still=True) for camera in self.cameras)
        return [overlay(fromarray(still.to_uint8()[0]), self.marks(still)) for still in stills]

    def marks(self, still: Views) -> list[Mark]:
        """The scorer's masks and boxes for one still."""
        if (smaller := for_scoring(still.cameras)) != still.cameras:
            still = render(self.renderer, smaller, still=True)
        return self.scorer.marks(still)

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
        if not self.best or self.is_start(self.best[0]):
            return "no_improvement"
        beaten = self.baseline is None or self.best[0].score > self.baseline.score
        return "improved" if beaten else "no_improvement"

    def is_start(self, record: Record) -> bool:
        """Whether a record is of a training pose."""
        return any(record.camera is start.camera for start in self.start)

    def summary(self) -> str:
        """The outcome in a sentence or two, and then the notes. Its scores are those of `best`."""
        outcome = self._comparison() if self.scorer.answers is None else self._findings()
        return "\n".join([outcome, *(f"Note: {note}" for note in self.notes)])

    def __repr__(self) -> str:
        return f"<Result: {self.summary()}>"

    def _repr_html_(self) -> str:
        from scene_search.report.page import notebook_cell

        return notebook_cell(self)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write `result.json`, `history.jsonl`, the stills and `report.html` into `folder`."""
        from scene_search.report.folder import save_result

        return save_result(self, Path(folder).expanduser(), overwrite)

    def log_text(self) -> str:
        """The search as its log records it."""
        phases = {"start": self.start, "search": self.history, "final": self.finals}
        lines = (record_lines(*pair, self.scorer.leads) for pair in phases.items())
        return header_line(self.settings | {"space": self.space.to_dict()}) + "".join(lines)

    def _comparison(self) -> str:
        infeasible = sum(record.outcome == "infeasible" for record in self.history)
        counts = {
            "failed": self.failures,
            "broke a constraint": infeasible,
            "more poses were untrusted": self.untrusted,
        }
        losses = "; ".join(f"{count} {what}" for what, count in counts.items() if count)
        effort = f"{self.evaluations} evaluations" + (f" ({losses})" if losses else "")
        if not self.best:
            return f"The search failed: no view was usable in {effort}."
        score = self.best[0].score
        if self.baseline is None:
            return f"Best score {score:.4g} in {effort}, with no training pose to compare."
        before = self.baseline.score
        if self.status == "no_improvement":
            inside = f", and the best view in the space {score:.4g}" if score != before else ""
            return (
                f"Nothing beat the training poses in {effort}: "
                f"their best scores {before:.4g}{inside}."
            )
        # The paper's rates compare scores as they were searched, where a lucky spike counts.
        rates = {} if self.finals else {"CVIR": self.cvir, "mCVIR": self.mcvir}
        shown = "".join(f"; {name} {v:+.1f}%" for name, v in rates.items() if v is not None)
        return (
            f"Improved on the training poses, from {before:.4g} to {score:.4g}, in {effort}{shown}."
        )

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
