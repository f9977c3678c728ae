"""Deciding which of the verified candidates are separate instances of the thing."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from scorers.things.query import Judgement

# These were chosen by hand, on the captures in docs/performance.md. Margins are in log odds.
_BELIEVABLE_MARGIN = 1  # above the least that is reported, for a whole to take its part's place
_PART_MARGIN = 1.5  # by which a whole may be less sure than its part, and again for each part
_WHOLE_STRENGTH = 1.5  # times the part's, which the detector must give the whole
_FURTHER_MARGINS = (1, 3)  # above the least, between which the bar for a further instance lies
_BEHIND_FIRST = 1.5  # how much less sure than the first a further instance may be
_PEER_MARGIN = 7  # below the least, for one in a crowd that is like a proven one


def instances(judged: Sequence[Judgement], confidence: float, *, crowd: bool) -> list[Judgement]:
    """Return the candidates to report, the surest first. No two overlap.

    Args:
        judged: the candidates, the likeliest first.
        confidence: the least at which the first is reported.
        crowd: expect many instances, so that a further one need be no surer than the first.
    """
    least = special.logit(confidence)
    chosen = list[Judgement]()
    for judgement in judged:
        judgement = _whole_of(judgement, judged, least)
        if not chosen:
            bar = least
        elif crowd:
            alike = judgement.candidate.resembles(chosen[0].candidate)
            bar = least - _PEER_MARGIN if alike else least
        else:
            low, high = _FURTHER_MARGINS
            bar = np.clip(judged[0].odds - _BEHIND_FIRST, least + low, least + high)
        separate = not any(judgement.candidate.overlaps(other.candidate) for other in chosen)
        if judgement.odds >= bar and separate:
            chosen.append(judgement)
    return chosen


def _whole_of(part: Judgement, judged: Sequence[Judgement], least: float) -> Judgement:
    """A close-up of half a bicycle is a bicycle too, so a whole may take its part's place and odds.

    It must be believable, and much preferred by the detector. The more of its parts were
    recognised, the less sure it need be.
    """
    for whole in judged:
        allowance = _PART_MARGIN * (1 + _likelier_parts(whole, judged))
        if (
            whole.odds >= max(least + _BELIEVABLE_MARGIN, part.odds - allowance)
            and _holds(whole, part)
            and whole.candidate.strength > _WHOLE_STRENGTH * part.candidate.strength
        ):
            return whole._replace(odds=part.odds)
    return part


def _likelier_parts(whole: Judgement, judged: Sequence[Judgement]) -> int:
    return sum(part.odds > whole.odds and _holds(whole, part) for part in judged)


def _holds(whole: Judgement, part: Judgement) -> bool:
    larger = whole.candidate.radius > part.candidate.radius
    return larger and whole.candidate.overlaps(part.candidate)
