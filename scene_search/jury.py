"""The end of a search: spending its last evaluations on the views that it may return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scene_search.cameras import Cameras
from scene_search.evaluate import Evaluator, Record
from scene_search.finals import distinct, ranked, rescore, shortlist_length, vet
from scene_search.replay import Evaluate, Replay
from scene_search.scoring import Sum
from scene_search.space import PoseSpace
from scene_search.views import for_scoring


class Jury:
    """Checks finalists against the scorer's constraints as delivered, and then re-scores them.

    Args:
        allowance: how many evaluations it may make.
        raw: check them, but keep the scores that they had in the search.

    Attributes:
        best: the views to return. Each group's first comes before any group's second.
        baseline: the best training pose, judged as the finalists are.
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
        self._checks: dict[int, Record] = {}  # by the id of a finalist's camera
        self.best, self.looks, self.notes = list[Record](), list[Record](), list[str]()
        self.baseline: Record | None = None

    def choose(
        self, groups: Sequence[Sequence[Record]], starts: Sequence[Record], top: int
    ) -> None:
        """Find the `top` views of each group, and the best of `starts` to compare them with."""
        finalists, compared = self._shortlist(groups, starts, top)
        allowed = {id(record.camera) for group in groups for record in group}
        everyone = [record for group in finalists for record in group]
        extra = [record for record in compared if all(record is not r for r in everyone)]
        steady = self._steady(everyone, extra)

        def judged(records: Sequence[Record]) -> list[Record]:
            return ranked([steady[id(r.camera)] for r in records if id(r.camera) in steady])

        self.baseline = next(iter(judged(starts)), None)
        rivals = [record for record in extra if id(record.camera) in allowed]
        kept = [distinct(judged(group + rivals), self._space, top) for group in finalists]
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

    def _steady(self, finalists: list[Record], extra: list[Record]) -> dict[int, Record]:
        """By the id of its camera, each with its steady score. None gets one unless all can."""
        everyone: Sequence[Record | None] = extra + finalists
        if finalists and not self._raw and self._left >= len(extra + finalists):
            vetted = bool(self._constraints.terms)
            everyone = rescore(extra + finalists, self._look, self._left, vetted=vetted)
        steady = {id(record.camera): record for record in everyone if record}
        for key in steady.keys() & self._checks.keys():
            steady[key] = replace(steady[key], parts=steady[key].parts | self._checks[key].parts)
        return steady

    @property
    def _left(self) -> int:
        return self._allowance - len(self.looks)

    def _passes(self, record: Record) -> bool:
        """Whether the picture that would be delivered meets every constraint."""

        def check(cameras: Cameras) -> list[Record]:
            records = self._evaluator.again(cameras, record.coverage, self._constraints)
            return [replace(each, score=np.nan) for each in records]

        if id(record.camera) not in self._checks:
            delivered = for_scoring(self._space.deliver(record.camera))
            self._checks[id(record.camera)] = self._logged(delivered, check)[0]
        return self._checks[id(record.camera)].outcome == "scored"

    def _look(self, cameras: Cameras, coverage: float | None) -> list[Record]:
        return self._logged(cameras, partial(self._evaluator.again, coverage=coverage))

    def _logged(self, cameras: Cameras, evaluate: Evaluate) -> list[Record]:
        records = self._log.records("final", cameras, evaluate) if self._log else evaluate(cameras)
        self.looks += records
        return records
