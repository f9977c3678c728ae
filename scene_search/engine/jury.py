"""The end of a search: spending its last evaluations on the views that it may return."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scene_search.engine.evaluation import Evaluator, Record
from scene_search.engine.finalists import distinct, ranked, rescore, shortlist_length, vet
from scene_search.engine.replay import Evaluate, Replay
from scene_search.geometry.cameras import Cameras
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.scorer import Sum
from scene_search.protocols.views import for_scoring

_ONE_SIZE = "A constraint failed on pictures of the delivered size, so smaller stills were checked."


class Jury:
    """Checks finalists against the scorer's constraints as delivered, and then re-scores them.

    Args:
        allowance: how many evaluations it may make.
        raw: check them, but keep the scores that they had in the search.

    Attributes:
        best: the views to return. Each group's first comes before any group's second.
        baseline: the best training pose, judged as the finalists are.
        rescored: whether there were evaluations enough for that.
        looks: a record for each evaluation that it made. A check has no score.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        space: PoseSpace,
        allowance: int,
        log: Replay | None,
        *,
        raw: bool,
    ) -> None:
        self._evaluator, self._space, self._log = evaluator, space, log
        self._allowance, self._raw = allowance, raw
        self._constraints = Sum([(1.0, each) for each in evaluator.scorer.constraints])
        terms = Sum([(1.0, evaluator.scorer)]).terms
        wanted = Sum([(w, part) for w, part in terms if part.weighs or not part.constraints])
        self._objective = wanted if self._constraints.terms else None  # what is re-scored
        self._steady: dict[int, Record | None] = {}  # by the id of a camera; None if it failed
        self._checks: dict[int, Record] = {}  # likewise
        self.best, self.looks, self.notes = list[Record](), list[Record](), list[str]()
        self.baseline: Record | None = None
        self.rescored = False

    def choose(
        self, groups: Sequence[Sequence[Record]], starts: Sequence[Record], top: int
    ) -> None:
        """Find the `top` views of each group, and the best of `starts` to compare them with."""
        finalists, compared = self._shortlist(groups, starts, top)
        everyone = {id(r.camera): r for group in (compared, *finalists) for r in group}
        self.rescored = any(finalists) and not self._raw and self._left >= len(everyone)
        if self.rescored:  # none gets a steady score unless all can
            self._rescore(compared, math.ceil(self._left / len(everyone)))
            waiting = {key: r for key, r in everyone.items() if key not in self._steady}
            self._rescore_runners_up(starts, waiting)
            self._rescore(list(waiting.values()), self._left)
        else:
            self._steady |= everyone

        self.baseline = next(iter(self._judged(starts)), None)
        rivals = compared if self._constraints.terms else starts  # only checked ones are returned
        allowed = {id(record.camera) for group in groups for record in group}
        rivals = [record for record in rivals if id(record.camera) in allowed]
        kept = [distinct(self._judged(group + rivals), self._space, top) for group in finalists]
        self.best = [group[rank] for rank in range(top) for group in kept if rank < len(group)]
        if broken := sum(check.outcome != "scored" for check in self._checks.values()):
            self.notes.append(
                f"{broken} of the best views met the constraints in the search but not as "
                "delivered pictures, and were left out."
            )

    def _shortlist(
        self, groups: Sequence[Sequence[Record]], starts: Sequence[Record], top: int
    ) -> tuple[list[list[Record]], list[Record]]:
        """Each group's finalists, and a list of the best training pose, if there is one."""
        space, vetted = self._space, bool(self._constraints.terms)
        count = shortlist_length(self._allowance, len(groups), top, vetted=vetted)
        if not vetted:
            return [distinct(ranked(group), space, count) for group in groups], ranked(starts)[:1]
        for_starts = (self._allowance + 1) // 4 if ranked(starts) else 0
        compared = vet(ranked(starts), self._passes, space, 1, for_starts)
        finalists = []
        for number, group in enumerate(groups):
            looks = self._left // (len(groups) - number)
            finalists.append(vet(ranked(group), self._passes, space, count, looks))
        return finalists, compared

    def _rescore(self, records: Sequence[Record], looks: int) -> None:
        for record, steady in zip(records, rescore(records, self._look, looks), strict=True):
            self._steady[id(record.camera)] = steady

    def _rescore_runners_up(self, starts: Sequence[Record], waiting: dict[int, Record]) -> None:
        """If the best training pose owed its place to luck, one of the next is the baseline."""
        others = [record for record in ranked(starts) if id(record.camera) not in self._steady]
        for record in others[: max(self._allowance // 8, 1)]:
            outdone = any(steady.score >= record.score for steady in self._judged(starts))
            if outdone or id(record.camera) in waiting or self._left <= len(waiting):
                return
            if id(record.camera) not in self._checks:  # or else it broke a constraint
                self._rescore([record], 1)

    def _judged(self, records: Sequence[Record]) -> list[Record]:
        """Those that have a steady score, best first, with the parts that were checked too."""
        judged = []
        for record in records:
            if steady := self._steady.get(id(record.camera)):
                check = self._checks.get(id(record.camera), record)
                parts = record.parts | check.parts | (steady.parts if self.rescored else {})
                judged.append(replace(steady, parts=parts))
        return ranked(judged)

    @property
    def _left(self) -> int:
        return self._allowance - len(self.looks)

    def _passes(self, record: Record) -> bool:
        """Whether the picture that would be delivered meets every constraint."""

        def check(cameras: Cameras) -> list[Record]:
            again = partial(self._evaluator.again, coverage=record.coverage, part=self._constraints)
            try:
                records = again(cameras)
            except (ValueError, RuntimeError):  # NumPy's and torch's, for an unexpected shape
                records = again(record.camera)
                self.notes.append(_ONE_SIZE)
            return [replace(each, score=np.nan) for each in records]

        if id(record.camera) not in self._checks:
            delivered = for_scoring(self._space.deliver(record.camera))
            self._checks[id(record.camera)] = self._logged(delivered, check)[0]
        return self._checks[id(record.camera)].outcome == "scored"

    def _look(self, cameras: Cameras, coverage: float | None) -> list[Record]:
        again = partial(self._evaluator.again, coverage=coverage, part=self._objective)
        return self._logged(cameras, again)

    def _logged(self, cameras: Cameras, evaluate: Evaluate) -> list[Record]:
        records = self._log.records("final", cameras, evaluate) if self._log else evaluate(cameras)
        self.looks += records
        return records
