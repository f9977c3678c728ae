"""Each property of the contract fails for a strategy that breaks it."""

import itertools
import random

import numpy as np
import pytest

from scene_search import EGPS, GRS, Candidates
from scene_search.testing import PROPERTIES, ContractError, check_strategy


class Climber:
    """A sound strategy with no base class."""

    def __init__(self, space, *, seed):
        self.space, self.rng, self.ids = space, np.random.default_rng(seed), itertools.count()
        self.best, self.score = np.full(space.dimension, 0.5), -np.inf

    def ask(self, n):
        points = self.best + self.rng.normal(0, 0.08, (n, self.space.dimension))
        return Candidates(self.space.cameras(points), list(itertools.islice(self.ids, n)))

    def tell(self, candidates, scores):
        self.observe(candidates.cameras, scores)

    def observe(self, cameras, scores):
        for point, score in zip(self.space.points(cameras), scores, strict=True):
            if np.isfinite(score) and score > self.score:
                self.best, self.score = point, score


class Strays(Climber):
    def __init__(self, space, *, seed):
        super().__init__(space.scaled(position=3), seed=seed)


class Unseeded(GRS):
    def __init__(self, space, *, seed):
        super().__init__(space)


class SeedsNumpy(GRS):
    def __init__(self, space, *, seed):
        super().__init__(space, seed=seed)
        np.random.seed(seed)


class UsesRandom(GRS):
    def propose(self, n):
        random.random()
        return super().propose(n)


class PairsByPosition(Climber):
    def ask(self, n):
        self.last = super().ask(n)
        return self.last

    def tell(self, candidates, scores):
        count = min(len(scores), len(self.last))
        self.observe(self.last.cameras[:count], scores[:count])


class WantsWholeBatches(PairsByPosition):
    def tell(self, candidates, scores):
        self.observe(self.last.cameras, scores)


class InfinityWins(Climber):
    def observe(self, cameras, scores):
        super().observe(cameras, np.minimum(scores, 1e300))


class AveragesNan(Climber):
    def tell(self, candidates, scores):
        self.best = self.best + 1e-9 * np.tanh(scores).mean()


class DividesByExtent(Climber):
    def __init__(self, space, *, seed):
        super().__init__(space, seed=seed)
        self.speed = 1 / (space.ranges["x"][1] - space.ranges["x"][0])


class ChangesBeforeChecking(GRS):
    def tell(self, candidates, scores):
        self.rng.random()
        super().tell(candidates, scores)


class SignFlipped(EGPS):
    def learn(self, points, scores, ids):
        super().learn(points, np.where(np.isfinite(scores), -scores, scores), ids)


BROKEN = {
    Strays: "stays_in_space",
    Unseeded: "repeatable",
    SeedsNumpy: "no_global_random_state",
    UsesRandom: "no_global_random_state",
    PairsByPosition: "any_tell_order",
    WantsWholeBatches: "any_tell_order",
    InfinityWins: "failures",
    AveragesNan: "failures",
    DividesByExtent: "degenerate_spaces",
    Climber: "rejects_bad_tells",
    ChangesBeforeChecking: "rejects_bad_tells",
    SignFlipped: "beats_random",
    GRS: "beats_random",
}


def test_a_strategy_needs_no_base_class():
    check_strategy(Climber, beats_random=True)


@pytest.mark.parametrize(("strategy", "name"), BROKEN.items())
def test_a_broken_strategy_fails_its_property(strategy, name):
    with pytest.raises(ContractError) as caught:
        check_strategy(strategy, only=[name])
    assert caught.value.name == name


def test_every_property_has_a_strategy_that_fails_it():
    assert set(BROKEN.values()) == set(PROPERTIES)


def test_beating_random_search_is_opt_in():
    check_strategy(SignFlipped, examples=3)
    with pytest.raises(ContractError, match="beats_random"):
        check_strategy(SignFlipped, examples=3, beats_random=True)
