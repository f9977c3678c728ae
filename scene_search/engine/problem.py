"""A scene and a scorer made ready once, and a strategy's run on them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scene_search.engine.evaluation import TRUST, Evaluator, Feedback, Record
from scene_search.engine.finalists import cameras_of, looks_for
from scene_search.engine.jury import Jury
from scene_search.engine.replay import Replay
from scene_search.engine.result import Result
from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.coverage import Coverage
from scene_search.protocols.scorer import ScorerLike, as_scorer
from scene_search.protocols.survey import Lead, Survey
from scene_search.protocols.views import Renderer
from scene_search.strategies.names import Factory, describe_strategy, make_strategy
from scene_search.support.errors import InputError
from scene_search.support.progress import Tracker

BUDGET = 200
_START_BATCH = 8
_REJECTIONS = 25  # a search ends once this many poses for each evaluation it may make are untrusted


@dataclass(frozen=True)
class Progress:
    """What a callback is shown after each batch.

    Attributes:
        records: the batch.
        best: the highest score so far within the space, starting views included.
        seconds: since the starting views were scored.
    """

    records: list[Record]
    evaluations: int
    best: float
    seconds: float


Callback = Callable[[Progress], bool | None]


class Problem:
    """All that strategies have in common: space, prepared scorer, trust rule and starting views.

    The arguments are those of `search`; `shot` holds the ones that shape a space.
    """

    def __init__(
        self,
        scene: Renderer,
        scorer: ScorerLike,
        *,
        budget: int | None = BUDGET,
        space: PoseSpace | None = None,
        starts: int | None = None,
        trust: float = TRUST,
        raw: bool = False,
        progress: bool | None = None,
        **shot: Any,
    ) -> None:
        began, scorer = time.perf_counter(), as_scorer(scorer)
        shot = {name: value for name, value in shot.items() if value is not None}
        base = _space_for(scene, space, shot, scorer.size)
        poses = getattr(scene, "cameras", cameras_of([]))
        self.poses = base.level(poses if starts is None else poses[spread_out(poses, starts)])
        allowance = (BUDGET if budget is None else budget) // 2
        trust, coverage = 0 if raw else trust, Coverage.of(scene)
        survey = Survey(scene, base, self.poses, coverage, allowance, raw, progress, trust)
        self.scorer = scorer.prepare(survey)
        self.hinted = _interleaved(self.scorer.leads)
        if space is None and len(self.hinted):
            fixed = {name: shot[name] for name in ("zoom", "roll") if name in shot}
            base = base.extended_to(self.hinted).with_ranges(**fixed)
        self.evaluate = Evaluator(scene, self.scorer, trust=trust, coverage=coverage)
        self.scene, self.space, self.budget, self.raw = scene, base, budget, raw
        self.progress, self.start = progress, list[Record]()
        self.settings = {
            "scene": getattr(scene, "name", None),
            "scene_id": getattr(scene, "id", None),
            "scorer": self.scorer.name,
            "scorer_settings": self.scorer.settings or None,
        } | {"budget": budget, "starts": starts, "trust": trust, "raw": raw}
        self.seconds = time.perf_counter() - began

    def reserved(self, budget: int, top: int) -> int:
        """How many of `budget` evaluations go to finalists."""
        count = top * len(self.scorer.answers or [None])
        compared = self.scorer.answers is None and len(self.poses) > 0
        looks = 0 if self.raw else looks_for(budget, count, compared)
        if self.scorer.constraints:  # no view is returned unchecked, however small the budget
            return max(looks, min(2 * count + 1, budget // 2), 1)
        return looks

    def finalists(
        self, history: Sequence[Record], top: int, looks: int, log: Replay | None = None
    ) -> Jury:
        """The views to return after this history, chosen with so many further `looks`."""
        inside = self.space.contains(cameras_of(self.start))
        allowed = [r for r, ok in zip(self.start, inside, strict=True) if ok] + list(history)
        jury = Jury(self.evaluate, self.space, looks, log, raw=self.raw)
        if (answers := self.scorer.answers) is None:
            jury.choose([allowed], self.start, top)
        else:
            jury.choose([[r for r in allowed if r.subject is each] for each in answers], [], top)
        return jury

    def solve(
        self,
        strategy: str | Factory,
        *,
        seed: int = 0,
        seconds: float | None = None,
        target: float | None = None,
        batch_size: int = 8,
        top: int = 5,
        callbacks: Sequence[Callback] = (),
        log: Replay | None = None,
    ) -> Result:
        """Run one strategy. The starting views are scored the first time only."""
        target = self.scorer.target if target is None else target
        settings = self.settings | {"strategy": describe_strategy(strategy), "seed": seed}
        settings |= {"seconds": seconds, "target": target, "batch_size": batch_size, "top": top}
        if log:
            log.begin(settings | {"space": self.space.to_dict()}, self.scorer.leads)
        run = _Run(self, strategy, seed, batch_size, log)
        reserved = self.reserved(BUDGET if self.budget is None else self.budget, top)

        clock = [time.perf_counter()]
        stopped = "not_found" if self.scorer.answers is not None and not self.scorer.answers else ""
        if not stopped:
            run.warm_start()
        clock.append(time.perf_counter())
        limit = math.inf if self.budget is None else self.budget - reserved
        if log and log.searched and (more := self.scorer.looks + log.searched - limit) > 0:
            limit += more  # a log of 0.1.0 may have left less for finalists; none of it is lost
            reserved -= 0 if self.scorer.constraints else int(more)
        stopped = stopped or run.search(limit, seconds, target, callbacks)
        if stopped != "budget" and not self.scorer.constraints:
            reserved = min(reserved, self.reserved(run.evaluations, top))
        jury = self.finalists(run.history, top, reserved, log)
        times = [self.seconds, *np.diff([*clock, time.perf_counter()]).tolist()]
        notes = [*getattr(self.scene, "notes", ()), *self.scorer.notes, *jury.notes]
        if jury.best and not (jury.rescored or self.raw or self.scorer.answers):
            notes.append("Too few evaluations were left to re-score the views; luck may count.")
        return Result(
            renderer=self.scene,
            scorer=self.scorer,
            space=self.space,
            start=self.start,
            history=run.history,
            finals=jury.looks,
            best=jury.best,
            baseline=jury.baseline,
            notes=list(dict.fromkeys(notes)),
            stopped=stopped,
            settings=settings,
            seconds=dict(zip(("prepare", "start", "search"), times, strict=True)),
            log=log.path if log else None,
        )


class _Run:
    """One strategy's conversation with a problem's evaluator."""

    def __init__(
        self,
        problem: Problem,
        strategy: str | Factory,
        seed: int,
        batch_size: int,
        log: Replay | None,
    ) -> None:
        self.problem, self.batch_size, self.log = problem, batch_size, log
        self.strategy = make_strategy(
            strategy, problem.space, seed=seed, budget=problem.budget, batch_size=batch_size
        )
        self.feedback, self.history = Feedback(), list[Record]()
        self.evaluations, self.rejected, self.best = problem.scorer.looks, 0, -math.inf

    def warm_start(self) -> None:
        problem, cameras = self.problem, self.problem.poses
        if not len(cameras):
            return
        if self.log or not problem.start:
            start = list[Record]()
            with Tracker("Starting views", len(cameras), problem.progress) as bar:
                for first in range(0, len(cameras), _START_BATCH):
                    start += self._evaluate("start", cameras[first : first + _START_BATCH])
                    bar.reach(len(start))
            problem.start = start
        scores, inside = self.feedback(problem.start), problem.space.contains(cameras)
        self._admit([record for record, ok in zip(problem.start, inside, strict=True) if ok])
        # A pose outside the space hints where to look, but its score cannot be had there.
        order = np.argsort(np.argsort(-scores)) / len(scores)
        scores = np.where(inside | np.isnan(scores), scores, self.feedback.below(order))
        self._pass_on(self.strategy.observe, cameras, scores, problem.start)

    def search(
        self,
        budget: float,
        seconds: float | None,
        target: float | None,
        callbacks: Sequence[Callback],
    ) -> str:
        """Try the leads' cameras, then the strategy's. Returns which limit ended it."""
        began, space, hinted = time.perf_counter(), self.problem.space, self.problem.hinted
        hinted = hinted[: int(min(len(hinted), (budget - self.evaluations + 1) / 2))]
        hinted = space.cameras(space.points(hinted))
        total, show = None if budget == math.inf else budget, self.problem.progress
        with Tracker("Searching", total, show, done=self.evaluations) as bar:
            while True:
                if target is not None and self.best >= target:
                    return "target"
                if self.evaluations >= budget:
                    return "budget"
                if seconds is not None and self._late(time.perf_counter() - began - seconds):
                    return "seconds"
                if self.rejected >= _REJECTIONS * max(budget, self.batch_size):
                    return "untrusted"
                before = self.evaluations
                wanted = int(min(self.batch_size, budget - before))
                records = self._step(wanted, hinted[:wanted])
                hinted = hinted[wanted:]
                bar.reach(self.evaluations, f"best {self.best:.4g}")
                state = Progress(records, self.evaluations, self.best, time.perf_counter() - began)
                if True in [callback(state) for callback in callbacks]:
                    return "callback"

    def _late(self, overrun: float) -> bool:
        """A search that is being replayed ends where its log does, whatever the clock says."""
        if self.log and (self.log.waiting or self.log.finished):
            return not self.log.waiting
        return overrun >= 0

    def _step(self, wanted: int, hinted: Cameras) -> list[Record]:
        if len(hinted):
            records = self._evaluate("search", hinted)
            self._pass_on(self.strategy.observe, hinted, self.feedback(records), records)
        else:
            candidates = self.strategy.ask(wanted)
            if not 0 < len(candidates.cameras) <= wanted:
                raise ValueError(f"ask({wanted}) gave {len(candidates.cameras)} candidates")
            records = self._evaluate("search", candidates.cameras)
            self._pass_on(self.strategy.tell, candidates, self.feedback(records), records)
        rejected = sum(record.outcome == "untrusted" for record in records)
        self.rejected += rejected
        self.evaluations += len(records) - rejected
        self.history += records
        self._admit(records)
        return records

    def _evaluate(self, phase: str, cameras: Cameras) -> list[Record]:
        evaluate = self.problem.evaluate
        return self.log.records(phase, cameras, evaluate) if self.log else evaluate(cameras)

    def _admit(self, records: list[Record]) -> None:
        self.best = max([self.best, *(r.score for r in records if r.outcome == "scored")])

    def _pass_on(self, method: Any, subject: Any, scores: Array, records: list[Record]) -> None:
        wanted = getattr(self.strategy, "wants_records", False)
        method(subject, scores, **({"records": records} if wanted else {}))


def _space_for(
    scene: Renderer, space: PoseSpace | None, shot: dict[str, Any], size: tuple[int, int] | None
) -> PoseSpace:
    if space is not None:
        if tuple(shot.pop("size", space.size)) != tuple(space.size) or shot:
            raise InputError("a space has its own size, lens, roll and resolution; give them to it")
        return space
    if (cameras := getattr(scene, "cameras", None)) is None:
        raise InputError("this renderer has no `cameras`, so search needs a `space`")
    shot.setdefault("size", size)
    return PoseSpace.around(cameras, up=getattr(scene, "up", None), **shot)


def _interleaved(leads: Sequence[Lead]) -> Cameras:
    """Each lead's first camera, then each one's second, and so on."""
    cameras = Cameras.concatenate([cameras_of([]), *(lead.cameras for lead in leads)])
    turns = [turn for lead in leads for turn in range(len(lead.cameras))]
    return cameras[np.argsort(turns, kind="stable")]
