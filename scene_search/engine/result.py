"""A finished search: its views, its words, and the ways to keep them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scene_search.engine.lines import header_line, record_lines
from scene_search.engine.trace import Trace
from scene_search.geometry.cameras import Cameras
from scene_search.geometry.space import PoseSpace
from scene_search.io.exports import Shots
from scene_search.protocols.record import Record, cameras_of
from scene_search.protocols.scene import OpenScene
from scene_search.protocols.scorer import PreparedScorer
from scene_search.protocols.verdict import Conclusion, Lead
from scene_search.protocols.views import Views
from scene_search.report.contents import Report

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow and Matplotlib are imported only when a picture or a page is wanted.


@dataclass(frozen=True, eq=False, repr=False)
class Result(Trace):
    """A finished search. It has the records and figures of a `Trace`, and these:

    Attributes:
        scene: the scene that was searched.
        scorer: as it was prepared for the scene.
        space: the cameras that the search could use.
        best: the best distinct views, best first, with their steady scores. If the scorer's goal
            has subjects, the best view of each comes first, in their order.
        baseline: the best training pose, with its steady score.
        conclusion: the outcome, in the scorer's words or as a comparison with `baseline`.
        notes: sentences that qualify the result, from the scene, the scorer and the search.
        stopped: what ended it: `budget`, `seconds`, `target`, `callback`, `untrusted` (too many
            poses were), or the scorer's reason for not searching.
        settings: what is needed to repeat it.
        seconds: time spent to `prepare` the scorer, on the `start` and on the `search`.
        log: the file that was written as it ran, if any.
    """

    scene: OpenScene
    scorer: PreparedScorer
    space: PoseSpace
    best: list[Record]
    baseline: Record | None
    conclusion: Conclusion
    notes: list[str]
    stopped: str
    settings: dict[str, Any]
    seconds: dict[str, float]
    log: Path | None

    @property
    def status(self) -> str:
        """`improved` or `no_improvement`, unless the scorer has its own word, such as `found`."""
        return self.conclusion.status

    @property
    def found(self) -> list[Lead]:
        """The subjects of the scorer's goal, each of which has its own views in `best`."""
        return [self.scorer.leads[subject] for subject in self.scorer.goal.subjects]

    @property
    def cameras(self) -> Cameras:
        """The cameras of `best`, at the delivered size."""
        return self.space.deliver(cameras_of(self.best))

    @property
    def shots(self) -> Shots:
        """`cameras`, ready to export to another tool."""
        return Shots(self.cameras, self.scene.worlds)

    def summary(self) -> str:
        """Return the outcome in a sentence or two, and then the notes."""
        return "\n".join([self.conclusion.summary, *(f"Note: {note}" for note in self.notes)])

    def stills(self) -> Views:
        """Render the pictures of `best`, at the delivered size and the highest quality."""
        return self.scene.still(self.cameras)

    def overlays(self) -> list[Image]:
        """Render the stills, and draw the scorer's masks and boxes on them."""
        from scene_search.report.overlays import marked_still, overlay

        report = self._report()
        return [overlay(*marked_still(report, record)) for record in self.best]

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write `result.json`, `history.jsonl`, the stills and `report.html`, and return `folder`.

        Args:
            folder: it is made if need be.
            overwrite: replace a result that is there.
        """
        from scene_search.report.folder import write_result

        path = Path(folder).expanduser()
        write_result(self._report(), self.log_text(), path, overwrite=overwrite, live_log=self.log)
        return path

    def log_text(self) -> str:
        """Return the search as its log records it."""
        header = header_line(self.settings | {"space": self.space.to_dict()})
        return header + record_lines(self.start + self.history + self.finals)

    def __repr__(self) -> str:
        return f"<Result: {self.summary()}>"

    def _repr_html_(self) -> str:
        from scene_search.report.page import notebook_cell

        return notebook_cell(self._report())

    def _report(self) -> Report:
        return Report(
            scene=self.scene,
            scorer=self.scorer,
            space=self.space,
            start=self.start,
            history=self.history,
            best=self.best,
            baseline=self.baseline,
            summary=self.summary(),
            settings=self.settings,
            figures={
                "status": self.status,
                "notes": self.notes,
                "evaluations": self.evaluations,
                "failures": self.failures,
                "untrusted": self.untrusted,
                "stopped": self.stopped,
                "cvir": self.cvir,
                "mcvir": self.mcvir,
                "gain": self.gain,
                "mean_gain": self.mean_gain,
                "seconds": self.seconds,
                "found": [
                    {"centre": lead.centre, "radius": lead.radius, "confidence": lead.confidence}
                    for lead in self.found
                ],
                "starting_views": len(self.start),
                "best_starting_score": self.best_start.score if self.best_start else None,
                "baseline_score": self.baseline.score if self.baseline else None,
            },
        )
