"""The end of a search: spending its last evaluations on the views that it may return."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scene_search.engine.evaluation import Evaluator
from scene_search.engine.finalists import SHAKES, distinct, jittered, steadied
from scene_search.engine.problem import Problem
from scene_search.engine.replay import Replay, evaluated
from scene_search.geometry.cameras import Cameras
from scene_search.protocols.record import Record, cameras_of, ranked
from scene_search.protocols.views import for_scoring
from scene_search.support.identity import digest
from scene_search.support.memo import Memo

# These were chosen by hand.
_START_CHECK_PARTS = 4  # a quarter of the allowance may go on checking training poses
_RUNNER_UP_PARTS = 8  # and an eighth on re-scoring those after the best
_SKIP_GROWTH = 3  # each failed check in a row skips this many times further down the ranking

_ONE_SIZE = "A constraint failed on pictures of the delivered size, so smaller stills were checked."
_UNSTEADY = "Too few evaluations were left to re-score the views; luck may count."


@dataclass(frozen=True)
class Selection:
    """What a jury decided.

    Attributes:
        groups: the views to return, best first: of each of the goal's subjects, or else one group.
        baseline: the best training pose, judged as the finalists are.
        looks: a record for each evaluation that was made. A check has no score.
        notes: sentences that qualify it.
    """

    groups: list[list[Record]]
    baseline: Record | None
    looks: list[Record]
    notes: list[str]

    @property
    def best(self) -> list[Record]:
        """All the views to return. Each group's first comes before any group's second."""
        longest = max(map(len, self.groups))
        return [group[i] for i in range(longest) for group in self.groups if i < len(group)]


@dataclass(eq=False)
class _Contender:
    """A scored view, and what the jury has learnt of it."""

    record: Record
    allowed: bool  # it lies in the space, so it may be returned
    check: Record | None = None  # of its constraints, on the picture as delivered
    judged: bool = False
    steady: Record | None = None  # once it is judged, None means that it failed


def select(
    problem: Problem,
    start: Sequence[Record],
    history: Sequence[Record],
    *,
    top: int,
    allowance: int,
    log: Replay | None = None,
    stills: Memo | None = None,
) -> Selection:
    """Choose the views to return: check finalists against the constraints, and re-score them.

    Args:
        problem: the scene, scorer and space.
        start: the records of the starting views.
        history: those of the poses that were tried.
        top: how many views to return, of each of the goal's subjects if it has any.
        allowance: how many evaluations may be made.
        log: gets each of those.
        stills: keeps them too, for another selection from the same run.
    """
    inside = problem.space.contains(cameras_of(start))
    starts = [_Contender(r, bool(allowed)) for r, allowed in zip(start, inside, strict=True)]
    contenders = starts + [_Contender(record, True) for record in history]
    allowed = [contender for contender in contenders if contender.allowed]
    groups = [allowed]
    subjects = problem.scorer.goal.subjects
    if subjects:
        groups = [[c for c in allowed if c.record.subject == subject] for subject in subjects]
        starts = []  # a view of one subject is no baseline for another's
    return _Jury(problem, allowance, log, stills or Memo()).select(groups, starts, top)


class _Jury:
    def __init__(self, problem: Problem, allowance: int, log: Replay | None, stills: Memo) -> None:
        self._space = problem.space
        self._raw = problem.raw
        self._constrained = bool(problem.scorer.constraints)
        self._checker = Evaluator(problem.scene, problem.scorer.constraints_alone())
        self._rescorer = Evaluator(problem.scene, problem.scorer.objective())
        self._allowance = allowance
        self._log = log
        self._stills = stills
        self._looks = list[Record]()
        self._notes = list[str]()
        self._failed_checks = 0

    @property
    def _left(self) -> int:
        return self._allowance - len(self._looks)

    def select(
        self, groups: list[list[_Contender]], starts: list[_Contender], top: int
    ) -> Selection:
        best_start = self._best_start(starts)
        finalists = self._shortlists(groups, top)
        everyone = list(dict.fromkeys(c for group in (best_start, *finalists) for c in group))
        # None gets a steady score unless all can.
        rescoring = any(finalists) and not self._raw and self._left >= len(everyone)
        if rescoring:
            self._rescore(best_start, math.ceil(self._left / len(everyone)))
            waiting = [contender for contender in everyone if not contender.judged]
            self._rescore_runners_up(starts, waiting)
            self._rescore(waiting, self._left)
        else:
            for contender in everyone:
                self._judge(contender, contender.record, {})

        # Training poses compete too, but under constraints only one has been checked.
        rivals = [c for c in (best_start if self._constrained else starts) if c.allowed]
        winners = []
        for group in finalists:
            steady = _steady_ranking(group + rivals)
            winners.append([steady[i] for i in distinct(steady, self._space, top)])
        if self._failed_checks:
            self._notes.append(
                f"{self._failed_checks} of the best views met the constraints in the search but "
                "not as delivered pictures, and were left out."
            )
        if any(winners) and not rescoring and not self._raw:
            self._notes.append(_UNSTEADY)
        baseline = next(iter(_steady_ranking(starts)), None)
        return Selection(winners, baseline, self._looks, self._notes)

    def _best_start(self, starts: list[_Contender]) -> list[_Contender]:
        """The best training pose that meets any constraints, as a list of one or none."""
        if not self._constrained:
            return _ranking(starts)[:1]
        return self._first_passing(starts, 1, (self._allowance + 1) // _START_CHECK_PARTS)

    def _shortlists(self, groups: list[list[_Contender]], top: int) -> list[list[_Contender]]:
        """Each group's best distinct views: as many as can be looked at in full, or `top`."""
        looks_each = len(SHAKES) + 1 if self._constrained else len(SHAKES)
        count = max(top, self._allowance // looks_each // len(groups))
        if not self._constrained:
            return [self._distinct(_ranking(group), count) for group in groups]
        return [
            self._first_passing(group, count, self._left // (len(groups) - place))
            for place, group in enumerate(groups)
        ]

    def _distinct(self, contenders: list[_Contender], count: int) -> list[_Contender]:
        records = [contender.record for contender in contenders]
        return [contenders[i] for i in distinct(records, self._space, count)]

    def _first_passing(self, group: list[_Contender], count: int, tries: int) -> list[_Contender]:
        """The best `count` distinct views that pass their check, of which there may be `tries`.

        The best views often crowd against a constraint and fail together, so each failure in a row
        skips further down the ranking.
        """
        passed = list[_Contender]()
        left = _ranking(group)
        failures = 0
        for _ in range(tries):
            front = self._distinct(passed + left, len(passed) + 1)[len(passed) :]
            if len(passed) == count or not front:
                break
            del left[: 1 + left.index(front[0])]
            if self._passes(front[0]):
                passed.append(front[0])
                failures = 0
            else:
                failures += 1
                del left[: min(_SKIP_GROWTH**failures - 1, len(left) // 2)]
        return passed

    def _passes(self, contender: _Contender) -> bool:
        """Whether the picture that would be delivered meets every constraint."""
        if contender.check is None:
            delivered = for_scoring(self._space.deliver(contender.record.camera))
            check = partial(self._check, contender.record)
            (contender.check,) = evaluated("final", delivered, check, self._log)
            self._looks.append(contender.check)
            self._failed_checks += contender.check.outcome != "scored"
        return contender.check.outcome == "scored"

    def _check(self, record: Record, delivered: Cameras) -> list[Record]:
        try:
            (check,) = self._score_stills(self._checker, record, delivered)
        except ValueError, RuntimeError:  # NumPy's and torch's, for an unexpected shape
            (check,) = self._score_stills(self._checker, record, record.camera)
            self._notes.append(_ONE_SIZE)
        return [replace(check, score=np.nan)]

    def _rescore(self, contenders: Sequence[_Contender], allowance: int) -> None:
        """Share an `allowance` of looks evenly among `contenders`, and judge each by its own."""
        rng = np.random.default_rng(0)
        for place, contender in enumerate(contenders):
            record = contender.record
            count = len(range(place, allowance, len(contenders)))
            score = partial(self._score_stills, self._rescorer, record)
            looks = evaluated("final", jittered(record.camera, count, rng), score, self._log)
            self._looks += looks
            steady = steadied(record, looks)
            self._judge(contender, steady, steady.parts if steady else {})

    def _rescore_runners_up(self, starts: list[_Contender], waiting: list[_Contender]) -> None:
        """If the best training pose owed its place to luck, one of the next is the baseline."""
        others = [contender for contender in _ranking(starts) if not contender.judged]
        for contender in others[: max(self._allowance // _RUNNER_UP_PARTS, 1)]:
            score = contender.record.score
            outdone = any(steady.score >= score for steady in _steady_ranking(starts))
            if outdone or contender in waiting or self._left <= len(waiting):
                return
            if contender.check is None:  # or else it broke a constraint
                self._rescore([contender], 1)

    @staticmethod
    def _judge(contender: _Contender, steady: Record | None, new_parts: dict[str, float]) -> None:
        """Settle a view's score. Each of its parts is taken from the latest look that had it."""
        contender.judged = True
        if steady:
            checked = contender.check or contender.record
            parts = contender.record.parts | checked.parts | new_parts
            contender.steady = replace(steady, parts=parts)

    def _score_stills(self, evaluator: Evaluator, record: Record, cameras: Cameras) -> list[Record]:
        key = evaluator is self._checker, digest(cameras.arrays())
        return self._stills.get(key, partial(evaluator.score_stills, cameras, record.coverage))


def _ranking(contenders: Iterable[_Contender]) -> list[_Contender]:
    """Those that were scored in the search, best first."""
    scored = [contender for contender in contenders if contender.record.outcome == "scored"]
    return sorted(scored, key=lambda contender: -contender.record.score)


def _steady_ranking(contenders: Iterable[_Contender]) -> list[Record]:
    """The steady records of those that have one, best first."""
    return ranked(contender.steady for contender in contenders if contender.steady)
