"""Property-test a strategy: the whole contract, then a property of your own."""

import numpy as np
from hypothesis import given, settings
from write_strategy import HillClimb

from scene_search.testing import check_strategy, score_sequences, spaces


def test_contract():
    check_strategy(HillClimb, beats_random=True, rejects_bad_tells=True)


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(spaces(), score_sequences(5, failures=True))
def test_it_remembers_the_best_finite_score(space, scores):
    strategy = HillClimb(space, seed=0)
    strategy.observe(space.sample(5, np.random.default_rng(0)), scores)
    assert strategy.score == max(scores[np.isfinite(scores)], default=-np.inf)


if __name__ == "__main__":
    test_contract()
    test_it_remembers_the_best_finite_score()
    print("HillClimb passes.")
