import numpy as np
import pytest

from scene_search import (
    EGPS,
    GRS,
    Candidates,
    PoseSpace,
    TellError,
)


def test_the_order_and_grouping_of_tells_change_nothing(ring):
    one, other = (EGPS(PoseSpace.around(ring), seed=3) for _ in range(2))
    scores = np.array([1, 1, 2, 0, 2, 1.0])
    one.tell(one.ask(6), scores)
    asked = other.ask(6)
    other.tell([asked[5], asked[0]], scores[[5, 0]])
    other.tell(asked[4:0:-1], scores[4:0:-1])
    assert one.ask(9).cameras == other.ask(9).cameras


def test_a_twins_candidates_are_foreign(ring):
    one, twin = (GRS(PoseSpace.around(ring), seed=0) for _ in range(2))
    mine, theirs = one.ask(2), twin.ask(2)
    with pytest.raises(TellError, match="not asked"):
        one.tell(theirs, [0, 0])
    with pytest.raises(TellError):
        Candidates.concatenate([mine, theirs])
