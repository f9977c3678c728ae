"""What every strategy must do, as property tests."""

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

Tell = Callable[[Strategy, Candidates, Array], None]

# Chosen by hand. Larger values find more faults, and take longer.
_ROUNDS = 4  # of ask and tell in one example
_BATCH = 6
_SCORE_PATTERN = 7  # scores repeat after this many, which keeps a failing example quick to shrink

# The contest with random search. A strategy that is no better wins 13 of 16 about 1% of the time.
_CONTESTS = 16
_WINS_NEEDED = 13
_CONTEST_STARTS = 30
_CONTEST_BUDGET = 200
_CONTEST_BATCH = 8


class ContractError(AssertionError):
    """A strategy broke the contract.

    Args:
        name: the property that it broke, which is kept as an attribute.
        reason: what it did.
    """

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
    if only is None:
        opted_in = {"rejects_bad_tells": rejects_bad_tells, "beats_random": beats_random}
        names = [name for name in PROPERTIES if opted_in.get(name, True)]
    else:
        names = list(only)
    unknown = sorted(set(names) - set(PROPERTIES))
    if unknown:
        raise ValueError(f"unknown properties {unknown}; choose from {PROPERTIES}")
    for name in names:
        try:
            if name == "beats_random":
                _beats_random(factory)
            else:
                _check_on_examples(_GENERATED[name], factory, examples)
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
    """One generated example: a strategy to run, and what it will be told.

    Attributes:
        start: the views that it observes first; there may be none.
        scores: those of its candidates in order, and at the end those of `start`.
    """

    factory: str | Factory
    start: Cameras
    space: PoseSpace
    seed: int
    scores: Array

    def make(self) -> Strategy:
        """Return a new strategy, with hints that leave it room for every ask."""
        budget = 10 * _BATCH * _ROUNDS
        return make_strategy(
            self.factory, self.space, seed=self.seed, budget=budget, batch_size=2 * _BATCH
        )

    def play(self, tell: Tell = _tell_all, scores: Array | None = None) -> Cameras:
        """Run a few rounds, check each ask, and return every camera that was asked for.

        Args:
            tell: gives a batch's scores to the strategy.
            scores: to use in place of the case's own.
        """
        strategy = self.make()
        if scores is None:
            scores = self.scores
        if len(self.start):
            strategy.observe(self.start, scores[-len(self.start) :].copy())
        asked = []
        ids: list[int] = []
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


@dataclass(frozen=True)
class _Property:
    """A check, and the examples that it runs on.

    Attributes:
        check: raises if a case breaks the property.
        layouts: those of the generated captures.
        failures: whether the scores include NaN and infinity.
    """

    check: Callable[[_Case], Any]
    layouts: Sequence[str] = generators.LAYOUTS
    failures: bool = False


def _check_on_examples(rule: _Property, factory: str | Factory, examples: int) -> None:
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
        rule.check(_draw_case(data, rule, factory))

    test()


def _draw_case(data: st.DataObject, rule: _Property, factory: str | Factory) -> _Case:
    capture = data.draw(generators.cameras(rule.layouts), label="capture")
    space = data.draw(generators.spaces(capture), label="space")
    cold = data.draw(st.booleans(), label="cold start")
    seed = data.draw(st.integers(0, 2**31), label="seed")
    patterns = generators.score_sequences(_SCORE_PATTERN, failures=rule.failures)
    pattern = data.draw(patterns, label="scores, repeating")
    start = capture[:0] if cold else space.level(capture)
    scores = np.resize(pattern, _BATCH * _ROUNDS + len(capture))
    return _Case(factory, start, space, seed, scores)


def _repeatable(case: _Case) -> None:
    _require(case.play() == case.play(), "one seed gave two different runs")


def _no_global_random_state(case: _Case) -> None:
    before = _global_random_state()
    case.play()
    untouched = _global_random_state() == before
    _require(untouched, "it used or seeded the global generator of `random` or NumPy")


def _global_random_state() -> tuple[Any, ...]:
    numpy_state: Any = np.random.get_state()
    _, key, position, *_ = numpy_state
    return random.getstate(), key.tobytes(), position


def _any_tell_order(case: _Case) -> None:
    def piecemeal(strategy: Strategy, candidates: Candidates, scores: Array) -> None:
        later = strategy.ask(2)
        if len(later):
            strategy.tell(later, np.zeros(len(later)))
        shuffled = np.random.default_rng(case.seed).permutation(len(scores))
        for rows in np.array_split(shuffled, 3):
            if len(rows):
                strategy.tell(candidates[rows], scores[rows])

    def reversing_scores(strategy: Strategy, candidates: Candidates, scores: Array) -> None:
        strategy.tell(candidates, scores[::-1])

    def reversing_candidates(strategy: Strategy, candidates: Candidates, scores: Array) -> None:
        strategy.tell(candidates[::-1], scores)

    case.play(piecemeal)

    # Order may matter to a strategy, but which candidate got which score must.
    distinct = np.random.default_rng(case.seed).random(len(case.scores))
    plain = case.play(scores=distinct)
    heeds_scores = case.play(reversing_scores, distinct) != plain
    heeds_ids = case.play(reversing_candidates, distinct) != plain
    _require(heeds_ids or not heeds_scores, "it pairs scores by position, not id")


def _failures(case: _Case) -> None:
    as_nan = np.where(np.isfinite(case.scores), case.scores, np.nan)
    _require(case.play() == case.play(scores=as_nan), "it treats infinity as a score, not as NaN")
    case.play(scores=np.full(len(case.scores), np.nan))


def _rejects_bad_tells(case: _Case) -> None:
    def with_mistakes(strategy: Strategy, candidates: Candidates, scores: Array) -> None:
        count = len(scores)
        _require_refusal("wrong-length", strategy, candidates, count + 1)
        _require_refusal("doubled", strategy, candidates[[*range(count), 0]], count + 1)
        _require_refusal("foreign", strategy, case.make().ask(1), 1)
        strategy.tell(candidates, scores)
        _require_refusal("repeated", strategy, candidates, count)

    _require(case.play() == case.play(with_mistakes), "a refused tell changed the strategy")


def _require_refusal(mistake: str, strategy: Strategy, candidates: Candidates, count: int) -> None:
    """Tell `count` scores, higher than any that is generated, so that any effect would show."""
    try:
        strategy.tell(candidates, np.full(count, 1e7))
    except ValueError:
        return
    raise AssertionError(f"a {mistake} tell was accepted")


def _beats_random(factory: str | Factory) -> None:
    """Require a strategy to end nearer a goal than random search does, in most contests."""
    wins = sum(_wins_contest(factory, seed) for seed in range(_CONTESTS))
    _require(
        wins >= _WINS_NEEDED,
        f"it beat random search on {wins} of {_CONTESTS} smooth objectives, not {_WINS_NEEDED}",
    )


def _wins_contest(factory: str | Factory, seed: int) -> bool:
    """In every other contest the yaw is a full circle, and the goal lies near its seam."""
    rng = np.random.default_rng(seed)
    has_seam = seed % 2 == 1
    yaw = (-180, 180) if has_seam else (-60, 60)
    space = PoseSpace({"x": (-1, 1), "y": (-1, 1), "z": (-1, 1), "yaw": yaw, "pitch": (-30, 30)})
    goal = rng.uniform(0.25, 0.75, space.dimension)
    if has_seam:
        goal[space.names.index("yaw")] += 0.5
    start = space.sample(_CONTEST_STARTS, rng)
    reached = _best_score(factory, space, seed, start, goal)
    return reached > _best_score(GRS, space, seed, start, goal)


def _best_score(
    factory: str | Factory, space: PoseSpace, seed: int, start: Cameras, goal: Array
) -> float:
    """Return the best score that a strategy finds, where a score is minus the way to `goal`."""

    def objective(cameras: Cameras) -> Array:
        return -np.linalg.norm(space.difference(space.points(cameras), goal), axis=1)

    own_seed = 100 + seed  # so that its draws do not repeat those of the goal and the start
    strategy = make_strategy(
        factory, space, seed=own_seed, budget=_CONTEST_BUDGET, batch_size=_CONTEST_BATCH
    )
    strategy.observe(start, objective(start))
    found: list[float] = []
    while len(found) < _CONTEST_BUDGET:
        candidates = strategy.ask(min(_CONTEST_BATCH, _CONTEST_BUDGET - len(found)))
        _require(len(candidates), "ask gave no candidates")
        scores = objective(candidates.cameras)
        found += scores.tolist()
        strategy.tell(candidates, scores)
    return max(found)


_GENERATED = {
    "stays_in_space": _Property(_Case.play),
    "no_global_random_state": _Property(_no_global_random_state),
    "repeatable": _Property(_repeatable),
    "any_tell_order": _Property(_any_tell_order),
    "failures": _Property(_failures, failures=True),
    "degenerate_spaces": _Property(_Case.play, layouts=generators.DEGENERATE_LAYOUTS),
    "rejects_bad_tells": _Property(_rejects_bad_tells),
}
PROPERTIES = (*_GENERATED, "beats_random")
