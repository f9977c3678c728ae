import numpy as np

from scorers.things.locating import Candidate
from scorers.things.query import Judgement
from scorers.things.text_query import _worth_another_look, near_misses


def test_near_misses_change_a_colour_or_drop_a_detail():
    assert "a red bicycle" in near_misses("a blue bicycle")
    assert "a man in a hat" in near_misses("a man in a hat with a dog")


def test_one_bad_close_up_does_not_dismiss_a_member_of_a_crowd():
    def judged(odds, strength, radius):
        return Judgement(Candidate(np.zeros(3), radius, strength, np.ones(1)), odds, np.ones(1))

    proven, misread = judged(2, 0.2, 1), judged(-8, 0.2, 1)
    everything = [proven, misread, judged(-9, 0.05, 1), judged(-9, 0.2, 3)]
    assert _worth_another_look(everything, crowd=True) == [proven.candidate, misread.candidate]
    assert _worth_another_look(everything, crowd=False) == [proven.candidate]
    assert _worth_another_look(everything[1:], crowd=True) == []
