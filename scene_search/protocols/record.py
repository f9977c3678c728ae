"""Records: what came of each camera. They hold no images, so a long search stays small."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from scene_search.geometry.cameras import Array, Cameras

Outcome = Literal["scored", "failed", "untrusted", "infeasible"]
Phase = Literal["start", "search", "final"]


@dataclass(frozen=True)
class Record:
    """The evaluation of one camera.

    Attributes:
        camera: a batch of one.
        score: NaN if the outcome is `failed` or `untrusted`.
        outcome: `scored`; `failed`, for want of a finite score; `untrusted`, for want of coverage;
            or `infeasible`, if it breaks a constraint.
        parts: the unweighted scores of a combination's parts, by name.
        coverage: from 0 to 1; None if the renderer has no depth or no cameras.
        shortfall: how far an `untrusted` or `infeasible` view is from being allowed.
        subject: which of the scorer's leads it shows, if any, as a place in their list.
        box: left, top, right and bottom of the scorer's evidence, as shares of the frame.
        depth: (8, 8) z-depth at the middles of a grid of cells; infinite where nothing is solid.
        focus: (3,) the centre of its subject, if it has one.
        phase: `start` for a training pose, `search` for a pose that was tried, and `final` for a
            further look at a finalist.
    """

    camera: Cameras
    score: float
    outcome: Outcome
    parts: dict[str, float] = field(default_factory=dict)
    coverage: float | None = None
    shortfall: float = 0.0
    subject: int | None = None
    box: tuple[float, ...] | None = None
    depth: Array | None = field(default=None, compare=False, repr=False)
    focus: Array | None = field(default=None, compare=False, repr=False)
    phase: Phase = "search"


def ranked(records: Iterable[Record]) -> list[Record]:
    """Return those of `records` that were scored, best first. The earlier wins a tie."""
    scored = [record for record in records if record.outcome == "scored"]
    return sorted(scored, key=lambda record: -record.score)


def shown(records: Iterable[Record]) -> list[Record]:
    """Return those of `records` that the scorer was shown. Each of them is one evaluation."""
    return [record for record in records if record.outcome != "untrusted"]


def cameras_of(records: Sequence[Record]) -> Cameras:
    """Return the cameras of `records` as one batch."""
    return Cameras.concatenate([Cameras.empty(), *(record.camera for record in records)])
