"""What a scorer can say beyond a number: verdicts on views, marks, leads, and a search's goal."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.record import Record


@dataclass(frozen=True, eq=False)
class Verdict:
    """All that a scorer says of N views.

    Attributes:
        scores: (N,) higher is better, and NaN means failed.
        parts: the unweighted scores (N,) of any parts, by name.
        subjects: by view, which of the scorer's leads it shows, as a place in their list.
        shortfall: (N,) above zero where a view breaks a constraint, and more the worse it does.
        boxes: by view, where its evidence lies: left, top, right, bottom, as shares of the frame.
    """

    scores: Array
    parts: dict[str, Array] = field(default_factory=dict)
    subjects: dict[int, int] = field(default_factory=dict)
    shortfall: Array | float = 0.0
    boxes: Mapping[int, Sequence[float]] = field(default_factory=dict)

    def split(self) -> list[Verdict]:
        """Return a verdict for each view."""
        shortfall = np.broadcast_to(self.shortfall, len(self.scores))
        return [
            Verdict(
                self.scores[i : i + 1],
                {name: values[i : i + 1] for name, values in self.parts.items()},
                {0: self.subjects[i]} if i in self.subjects else {},
                shortfall[i],
                {0: self.boxes[i]} if i in self.boxes else {},
            )
            for i in range(len(self.scores))
        ]

    @classmethod
    def join(cls, verdicts: Sequence[Verdict]) -> Verdict:
        """Make one verdict of `verdicts` on one view each. It undoes `split`."""
        names = dict.fromkeys(name for one in verdicts for name in one.parts)
        return cls(
            np.concatenate([one.scores for one in verdicts]),
            {n: np.concatenate([one.parts.get(n, [np.nan]) for one in verdicts]) for n in names},
            {i: one.subjects[0] for i, one in enumerate(verdicts) if one.subjects},
            np.array([one.shortfall for one in verdicts]),
            {i: one.boxes[0] for i, one in enumerate(verdicts) if one.boxes},
        )


@dataclass(frozen=True, eq=False)
class Mark:
    """Something to draw on a view.

    Attributes:
        label: written beside it. Marks with one label share a colour.
        mask: (h, w) from 0 to 1, at any resolution.
        box: left, top, right and bottom, as shares of the frame.
    """

    label: str
    mask: Array | None = None
    box: Sequence[float] | None = None


@dataclass(frozen=True, eq=False)
class Lead:
    """Something that a scorer has located.

    Attributes:
        centre: (3,) in the world.
        radius: of the sphere that it fills, in world units.
        confidence: from 0 to 1.
        cameras: where a search should start, the most promising first.
    """

    centre: Array
    radius: float
    confidence: float
    cameras: Cameras


@dataclass(frozen=True)
class Conclusion:
    """How a search turned out.

    Attributes:
        status: one word for programs, such as `improved`.
        summary: a few sentences for people.
        notes: sentences that qualify it.
    """

    status: str
    summary: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Goal:
    """What a scorer wants of a search. By default: the best views, beside the training poses.

    Attributes:
        subjects: places in the scorer's list of leads. The views of each are ranked apart, and
            no others are returned.
        stop: if no view can meet the goal, a word for why. Nothing is then searched.
        conclude: words the outcome, in place of the comparison with the training poses. It gets
            the search's title, and the returned views of each of `subjects`, best first.
    """

    subjects: tuple[int, ...] = ()
    stop: str | None = None
    conclude: Callable[[str, Sequence[Sequence[Record]]], Conclusion] | None = None
