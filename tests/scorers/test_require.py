import pytest

from scene_search import Criterion, InputError, search
from scorers import Blend, Function, Require


def east(views):
    return views.cameras.positions[:, 0]


class East(Criterion):
    passing = 1.5

    def __call__(self, views):
        return east(views)


def test_no_view_that_breaks_a_constraint_is_returned(compass):
    result = search(compass, east + Require(east, at_most=-1), budget=100)
    assert result.cameras.positions[:, 0].max() == pytest.approx(-1.1, abs=0.1)
    assert not search(compass, east + Require(east, 99), budget=20).best


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: 3 * s, Blend, Function])
def test_a_scorers_own_bound_survives_wrapping(compass, wrap):
    result = search(compass, -East() + Require(wrap(East())), budget=100)
    assert 1.5 <= result.cameras.positions[0, 0] < 1.7


@pytest.mark.parametrize("scorer", [east, -East(), East() + East()])
def test_a_scorer_with_no_bound_of_its_own_needs_one(scorer):
    with pytest.raises(InputError, match="say how much"):
        Require(scorer)
