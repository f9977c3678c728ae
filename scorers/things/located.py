"""The things that one query located in one scene, and how views show them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.protocols.record import Record
from scene_search.protocols.verdict import Conclusion, Goal, Lead, Mark
from scene_search.protocols.views import Views
from scorers.things.framing import Framing
from scorers.things.spheres import box, clarity

# These were chosen by hand, on the captures in docs/performance.md.
_SAME_SIDE = np.radians(20)  # a photo from this far round a thing vouches for a view by 0.6
_EVIDENCE_POWER = 0.3  # so that a side that was recognised weakly still counts
_LEAST_MARKED = 0.01  # the clarity at which a thing is marked on a view


@dataclass(frozen=True, eq=False)
class Thing(Lead):
    """A located thing: a Lead that also knows from which sides it was recognised.

    Attributes:
        viewpoints: (M, 3) where some photos were taken.
        evidence: (M,) how well each of them showed it.
    """

    viewpoints: Array
    evidence: Array

    def familiarity(self, cameras: Cameras) -> Array:
        """Rate (N,) from 0 to 1 how well photos from about each of `cameras`' sides showed it."""
        cosine = unit(cameras.positions - self.centre) @ unit(self.viewpoints - self.centre).T
        nearness = np.exp((cosine - 1) / _SAME_SIDE**2)
        return (nearness * (self.evidence / self.evidence.max()) ** _EVIDENCE_POWER).max(axis=1)


@dataclass(frozen=True, eq=False)
class Located:
    """The outcome of looking for a thing.

    Attributes:
        label: what was looked for.
        things: its instances, the surest first.
        framing: the picture that is wanted of each.
        ordered: the attributes of that which the user gave.
        looks: how many close-ups were shown to a model.
    """

    label: str
    things: tuple[Thing, ...]
    framing: Framing
    ordered: tuple[str, ...]
    looks: int

    def framed(self, views: Views) -> Array:
        """Rate (things, N) from 0 to 1 how well each of `views` frames and shows each thing."""
        rows = [
            self.framing.fit(views.cameras, each) * clarity(views, each) for each in self.things
        ]
        return np.reshape(rows, (len(self.things), len(views)))

    def marks(self, view: Views) -> list[Mark]:
        """Return a box for each thing that one `view` shows."""
        shown = [thing for thing in self.things if clarity(view, thing) > _LEAST_MARKED]
        return [Mark(self.label, box=box(view.cameras, thing)) for thing in shown]

    @property
    def show_each(self) -> Goal:
        """The goal of a search for the best views of every thing."""
        if not self.things:
            return NOT_FOUND
        return Goal(subjects=tuple(range(len(self.things))), conclude=self._conclude)

    @property
    def need_any(self) -> Goal:
        """The goal of an ordinary search that cannot succeed without one of the things."""
        return Goal() if self.things else NOT_FOUND

    def _conclude(self, title: str, views: Sequence[Sequence[Record]]) -> Conclusion:
        lines = [f"Found {len(self.things)}: {title}."]
        notes = []
        for number, (thing, own) in enumerate(zip(self.things, views, strict=True), 1):
            unseen = "" if own else "; no trusted view shows it"
            lines.append(f"{number}. {_described(thing)}{unseen}.")
            misses = self.framing.misses(own[0].camera, thing) if own else {}
            wrong = [words for name, words in misses.items() if name in self.ordered]
            if wrong:
                notes.append(
                    f"Thing {number} has {', and '.join(wrong)}: the search found no nearer "
                    "framing that the photos vouch for."
                )
        return Conclusion("found", "\n".join(lines), tuple(notes))


def _conclude_absent(title: str, views: Sequence[Sequence[Record]]) -> Conclusion:
    return Conclusion("not_found", f"Not found: {title}.")


NOT_FOUND = Goal(stop="not_found", conclude=_conclude_absent)


def _described(thing: Thing) -> str:
    """Its place is given to about a hundredth of its size."""
    decimals = max(2 - math.floor(math.log10(thing.radius)), 0)
    place = ", ".join(f"{value:.{decimals}f}" for value in thing.centre)
    return f"At ({place}), {2 * thing.radius:.3g} across, confidence {thing.confidence:.2f}"
