"""What every strategy must do, as property tests."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.strategy import Candidates, Strategy
from scene_search.strategies import GRS
from scene_search.strategies.names import Factory, make_strategy
from scene_search.testing import generators

_BATCH, _ROUNDS = 6, 4
Tell = Callable[[Strategy, Candidates, Array], None]


class ContractError(AssertionError):
    """A strategy broke the contract. `name` is the property."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name}: {reason}")
        self.name = name


def check_strategy(
    factory: str | Factory,
    *,
    beats_random: bool = False,
    rejects_bad_tells: bool = False,
    only: Iterable[str] | None = None,
    examples: int = 20,
) -> None:
    """Raise ContractError, with a small failing example, if a strategy breaks the contract.

    Every run tries the same examples.

    Args:
        factory: a class or function called as `factory(space, seed=seed)`, or a name.
        beats_random: also require beating random search on smooth objectives.
        rejects_bad_tells: also require a ValueError, and no change of state, for a repeated,
            foreign or wrong-length tell. `BoxStrategy` provides that.
        only: names from PROPERTIES to check, in place of the defaults.
        examples: generated cases for each property.
    """
    optional = {"rejects_bad_tells": rejects_bad_tells, "beats_random": beats_random}
    names = [name for name in PROPERTIES if optional.get(name, True)] if only is None else [*only]
    if unknown := set(names) - set(PROPERTIES):
        raise ValueError(f"unknown properties {sorted(unknown)}; choose from {PROPERTIES}")
    for name in names:
        try:
            if name == "beats_random":
                _beats_random(factory)
            else:
                _for_all(*_CHECKS[name], factory, examples)
        except Exception as error:
            reason = str(error) if isinstance(error, AssertionError) else f"raised {error!r}"
            raise ContractError(name, reason) from error


def _require(holds: Any, reason: str) -> None:
    if not holds:
        raise AssertionError(reason)


def _tell_all(strategy: Strategy, candidates: Candidates, scores: Array) -> None:
    strategy.tell(candidates, scores)


@dataclass(frozen=True)
class _Case:
    """A strategy to run, with the scores of its starting views and then of its candidates."""

    factory: str | Factory
    start: Cameras
    space: PoseSpace
    seed: int
    scores: Array

    def make(self) -> Strategy:
        hints = {"budget": 10 * _BATCH * _ROUNDS, "batch_size": 2 * _BATCH}
        return make_strategy(self.factory, self.space, seed=self.seed, **hints)

    def play(self, tell: Tell = _tell_all, scores: Array | None = None) -> Cameras:
        """Run a few rounds, check each ask, and return every camera that was asked for."""
        strategy, scores = self.make(), self.scores if scores is None else scores
        if len(self.start):
            strategy.observe(self.start, scores[-len(self.start) :].copy())
        asked, ids = [], list[int]()
        for _ in range(_ROUNDS):
            candidates = strategy.ask(_BATCH)
            count = len(candidates.cameras)
            _require(0 < count <= _BATCH, f"ask({_BATCH}) gave {count} candidates")
            _require(self.space.contains(candidates.cameras).all(), "a camera left the space")
            asked.append(candidates.cameras)
            tell(strategy, candidates, scores[len(ids) : len(ids) + count].copy())
            ids += list(candidates.ids)
        _require(len(set(ids)) == len(ids), "two candidates share an id")
        return Cameras.concatenate(asked)


def _for_all(
    check: Callable[[_Case], Any],
    layouts: Sequence[str],
    failures: bool,
    factory: str | Factory,
    examples: int,
) -> None:
    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def test(data: st.DataObject) -> None:
        capture = data.draw(generators.cameras(layouts), label="capture")
        space = data.draw(generators.spaces(capture), label="space")
        start = (
            capture[:0] if data.draw(st.booleans(), label="cold start") else space.level(capture)
        )
        seed = data.draw(st.integers(0, 2**31), label="seed")
        # A short pattern, repeated, keeps failing examples quick to shrink.
        pattern = data.draw(
            generators.score_sequences(7, failures=failures), label="scores, repeating"
        )
        check(
            _Case(factory, start, space, seed, np.resize(pattern, _BATCH * _ROUNDS + len(capture)))
        )

    test()


def _repeatable(case: _Case) -> None:
    _require(case.play() == case.play(), "one seed gave two different runs")


def _no_global_random_state(case: _Case) -> None:
    def state() -> Any:
        numpy: Any = np.random.get_state()
        return random.getstate(), numpy[1:3]

    python, (key, position) = state()
    case.play()
    after, (new_key, new_position) = state()
    untouched = after == python and position == new_position and np.array_equal(key, new_key)
    _require(untouched, "it used or seeded the global generator of `random` or NumPy")


def _any_tell_order(case: _Case) -> None:
    def piecemeal(strategy: Strategy, candidates: Candidates, scores: Array) -> None:
        later = strategy.ask(2)
        if len(later):
            strategy.tell(later, np.zeros(len(later)))
        for rows in np.array_split(np.random.default_rng(case.seed).permutation(len(scores)), 3):
            if len(rows):
                strategy.tell(candidates[rows], scores[rows])

    case.play(piecemeal)
    # Order may matter to a strategy, but which candidate got which score must.
    scores = np.random.default_rng(case.seed).random(len(case.scores))
    plain = case.play(scores=scores)
    other_scores = case.play(lambda s, c, values: s.tell(c, values[::-1]), scores)
    other_order = case.play(lambda s, c, values: s.tell(c[::-1], values), scores)
    _require(plain == other_scores or plain != other_order, "it pairs scores by position, not id")


def _failures(case: _Case) -> None:
    as_nan = np.where(np.isfinite(case.scores), case.scores, np.nan)
    _require(case.play() == case.play(scores=as_nan), "it treats infinity as a score, not as NaN")
    case.play(scores=as_nan * np.nan)


def _rejects_bad_tells(case: _Case) -> None:
    def refused(what: str, strategy: Strategy, candidates: Candidates, scores: Array) -> None:
        try:
            strategy.tell(candidates, scores)
        except ValueError:
            return
        raise AssertionError(f"a {what} tell was accepted")

    def with_mistakes(strategy: Strategy, candidates: Candidates, scores: Array) -> None:
        high = np.full(len(scores) + 1, 1e7)
        refused("wrong-length", strategy, candidates, high)
        refused("doubled", strategy, candidates[[*range(len(scores)), 0]], high)
        refused("foreign", strategy, case.make().ask(1), high[:1])
        strategy.tell(candidates, scores)
        refused("repeated", strategy, candidates, high[1:])

    _require(case.play() == case.play(with_mistakes), "a refused tell changed the strategy")


def _beats_random(factory: str | Factory) -> None:
    """On most of 16 smooth bowls, end nearer the bottom than random search, in 200 evaluations."""
    wins = 0
    for seed in range(16):
        rng = np.random.default_rng(seed)
        yaw = (-180, 180) if seed % 2 else (-60, 60)
        space = PoseSpace({**dict.fromkeys("xyz", (-1, 1)), "yaw": yaw, "pitch": (-30, 30)})
        goal, start = rng.uniform(0.25, 0.75, space.dimension), space.sample(30, rng)
        goal[3] += 0.5 * (seed % 2)  # near the seam
        ours, theirs = (_climb(f, space, seed, start, goal) for f in (factory, GRS))
        wins += ours > theirs
    _require(wins >= 13, f"it beat random search on {wins} of 16 smooth objectives, not 13")


def _climb(
    factory: str | Factory, space: PoseSpace, seed: int, start: Cameras, goal: Array
) -> float:
    def objective(cameras: Cameras) -> Array:
        return -np.linalg.norm(space.difference(space.points(cameras), goal), axis=1)

    strategy = make_strategy(factory, space, seed=100 + seed, budget=200, batch_size=8)
    strategy.observe(start, objective(start))
    scores = list[float]()
    while len(scores) < 200:
        candidates = strategy.ask(min(8, 200 - len(scores)))
        _require(len(candidates), "ask gave no candidates")
        scores += list(objective(candidates.cameras))
        strategy.tell(candidates, np.array(scores[-len(candidates) :]))
    return max(scores)


# Each property's check, the layouts it runs on, and whether its scores include failures.
_CHECKS: dict[str, tuple[Callable[[_Case], Any], Sequence[str], bool]] = {
    "stays_in_space": (_Case.play, generators.LAYOUTS, False),
    "no_global_random_state": (_no_global_random_state, generators.LAYOUTS, False),
    "repeatable": (_repeatable, generators.LAYOUTS, False),
    "any_tell_order": (_any_tell_order, generators.LAYOUTS, False),
    "failures": (_failures, generators.LAYOUTS, True),
    "degenerate_spaces": (_Case.play, generators.DEGENERATE_LAYOUTS, False),
    "rejects_bad_tells": (_rejects_bad_tells, generators.LAYOUTS, False),
}
PROPERTIES = (*_CHECKS, "beats_random")
