"""What a description and an example picture have in common: both propose, then verify."""

from typing import NamedTuple, Protocol

from scene_search.geometry.cameras import Array
from scorers.things.close_ups import CloseUps
from scorers.things.index import Index
from scorers.things.locating import Candidate


class Judgement(NamedTuple):
    """What verifying made of one candidate.

    Attributes:
        candidate: the place.
        odds: the log odds that it is the thing.
        evidence: (N,) how well each indexed photo shows it.
    """

    candidate: Candidate
    odds: float
    evidence: Array


class Query(Protocol):
    """A way of saying which thing is wanted."""

    def propose(self, index: Index) -> list[Array]:
        """Score (B,) from 0 to 1 the boxes of each photo in an `index`."""

    def verify(
        self, candidates: list[Candidate], close_ups: CloseUps, *, crowd: bool
    ) -> list[Judgement]:
        """Judge candidates by close-ups of them, and return the likeliest first.

        Args:
            candidates: the strongest first.
            close_ups: cuts them, and says how many more are allowed.
            crowd: whether every instance is wanted, and not just the best few.
        """
