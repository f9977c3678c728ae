"""The loop: ask a strategy, evaluate its cameras, tell it the scores, until a limit is met."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scene_search.engine.evaluation import Feedback
from scene_search.engine.jury import select
from scene_search.engine.problem import Problem, lead_cameras
from scene_search.engine.replay import Replay, evaluated
from scene_search.engine.result import Result
from scene_search.engine.trace import Trace
from scene_search.geometry.cameras import Cameras
from scene_search.protocols.record import Record, ranked, shown
from scene_search.strategies.names import Factory, describe_strategy, make_strategy
from scene_search.support.errors import InputError
from scene_search.support.memo import Memo
from scene_search.support.progress import Tracker

# A search ends once this many poses for each evaluation that it may make have been untrusted.
# It was chosen by hand, and the manual states it.
_MOST_REJECTIONS = 25


@dataclass(frozen=True)
class Progress:
    """What a callback is shown after each batch.

    Attributes:
        records: the batch.
        evaluations: how many have been made so far.
        best: the highest score so far within the space, starting views included.
        seconds: since the starting views were scored.
    """

    records: list[Record]
    evaluations: int
    best: float
    seconds: float


Callback = Callable[[Progress], bool | None]


@dataclass(frozen=True)
class RunSettings:
    """How one run goes, and when it ends. Each attribute is an argument of `search`."""

    strategy: str | Factory
    budget: int | None
    seed: int = 0
    seconds: float | None = None
    target: float | None = None
    batch_size: int = 8
    top: int = 5

    def __post_init__(self) -> None:
        counts = {"budget": self.budget or 0, "seed": self.seed, "seconds": self.seconds or 0}
        for name, value in counts.items():
            if not 0 <= value < math.inf:
                raise InputError(f"{name} must be finite and not negative; it is {value}")
        for name, value in {"batch_size": self.batch_size, "top": self.top}.items():
            if value < 1:
                raise InputError(f"{name} must be at least 1; it is {value}")


class Run:
    """One strategy's search of a problem. Call `finish` once.

    Args:
        problem: the scene, scorer, space and starting views.
        settings: the strategy and its limits.
        log: keeps each evaluation, and gives back those that it already holds.
        callbacks: called after each batch. Returning True stops the search.

    Attributes:
        uses_records: whether the strategy is told records as well as scores.
        evaluating_seconds: the part of the loop's time that went on rendering and scoring.
    """

    def __init__(
        self,
        problem: Problem,
        settings: RunSettings,
        log: Replay | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        if settings.target is None:
            settings = replace(settings, target=problem.scorer.default_target)
        self._problem = problem
        self._settings = settings
        self._log = log
        self._callbacks = callbacks
        self._strategy = make_strategy(
            settings.strategy,
            problem.space,
            seed=settings.seed,
            budget=settings.budget,
            batch_size=settings.batch_size,
        )
        self.uses_records = bool(getattr(self._strategy, "wants_records", False))
        self.evaluating_seconds = 0.0
        self._feedback = Feedback()
        self._start = list[Record]()
        self._history = list[Record]()
        self._evaluations = problem.scorer.looks
        self._rejections = 0
        self._best = -math.inf
        self._stills = Memo()
        self._seconds = {"prepare": problem.seconds}

    def finish(self) -> Result:
        """Score the starting views, run the loop, and choose the views to return."""
        problem = self._problem
        budget = problem.budget(self._settings.budget, self._settings.top)
        if self._log:
            header = self._recorded_settings() | {"space": problem.space.to_dict()}
            self._log.begin(header, problem.scorer.leads)
            budget = replace(budget, logged=self._log.searched)

        began = time.perf_counter()
        self._warm_start()
        self._seconds["start"] = time.perf_counter() - began

        began = time.perf_counter()
        stopped = problem.scorer.goal.stop or self._loop(budget.until_finalists)
        allowance = budget.for_finalists
        if stopped != "budget":
            allowance = budget.for_finalists_after(self._evaluations)
        result = self._result(self._history, allowance, stopped, self._log)
        result.seconds["search"] = time.perf_counter() - began
        return result

    def result_at(self, total: int) -> Result:
        """Return what this finished run would have given, with a smaller `total` of evaluations.

        That holds for a strategy that does not plan by its budget. No still is scored twice.
        """
        budget = self._problem.budget(total, self._settings.top)
        spent = self._problem.scorer.looks
        history = []
        for record in self._history:
            if spent >= budget.until_finalists:
                break
            history.append(record)
            spent += record.outcome != "untrusted"
        return self._result(history, budget.for_finalists, "budget", None)

    def _warm_start(self) -> None:
        self._start = self._problem.start_records(self._log)
        if not self._start:
            return
        cameras = self._problem.start_cameras
        inside = self._problem.space.contains(cameras)
        self._note_best([record for record, ok in zip(self._start, inside, strict=True) if ok])
        # A pose outside the space hints where to look, but its score cannot be had there.
        scores = self._feedback(self._start)
        ranks = np.argsort(np.argsort(-scores)) / len(scores)
        scores = np.where(inside | np.isnan(scores), scores, self._feedback.below(ranks))
        self._strategy.observe(cameras, scores, **self._extras(self._start))

    def _loop(self, limit: float) -> str:
        """Try the leads' cameras, then the strategy's. Returns which limit ended it."""
        began = time.perf_counter()
        hinted = self._hinted(limit)
        total = None if limit == math.inf else limit
        with Tracker("Searching", total, self._problem.progress, done=self._evaluations) as tracker:
            while not (stopped := self._limit_met(limit, time.perf_counter() - began)):
                wanted = int(min(self._settings.batch_size, limit - self._evaluations))
                records = self._observe(hinted[:wanted]) if len(hinted) else self._ask(wanted)
                hinted = hinted[wanted:]
                tracker.reach(self._evaluations, f"best {self._best:.4g}")
                seconds = time.perf_counter() - began
                progress = Progress(records, self._evaluations, self._best, seconds)
                if True in [callback(progress) for callback in self._callbacks]:
                    return "callback"
        return stopped

    def _hinted(self, limit: float) -> Cameras:
        """The leads' cameras, moved into the space. They get up to half of what is left."""
        space = self._problem.space
        cameras = lead_cameras(self._problem.scorer.leads)
        count = int(min(len(cameras), (limit - self._evaluations + 1) / 2))
        return space.cameras(space.points(cameras[:count]))

    def _limit_met(self, limit: float, seconds: float) -> str | None:
        settings = self._settings
        if settings.target is not None and self._best >= settings.target:
            return "target"
        if self._evaluations >= limit:
            return "budget"
        if settings.seconds is not None and self._out_of_time(seconds - settings.seconds):
            return "seconds"
        if self._rejections >= _MOST_REJECTIONS * max(limit, settings.batch_size):
            return "untrusted"
        return None

    def _out_of_time(self, overrun: float) -> bool:
        """A search that is being replayed ends where its log does, whatever the clock says."""
        if self._log and (self._log.waiting or self._log.finished):
            return not self._log.waiting
        return overrun >= 0

    def _ask(self, wanted: int) -> list[Record]:
        candidates = self._strategy.ask(wanted)
        count = len(candidates.cameras)
        if not 0 < count <= wanted:
            raise ValueError(f"ask({wanted}) gave {count} candidates; it must give 1 to {wanted}")
        records = self._evaluate(candidates.cameras)
        self._strategy.tell(candidates, self._feedback(records), **self._extras(records))
        return records

    def _observe(self, cameras: Cameras) -> list[Record]:
        records = self._evaluate(cameras)
        self._strategy.observe(cameras, self._feedback(records), **self._extras(records))
        return records

    def _evaluate(self, cameras: Cameras) -> list[Record]:
        began = time.perf_counter()
        records = evaluated("search", cameras, self._problem.evaluator, self._log)
        self.evaluating_seconds += time.perf_counter() - began
        evaluations = len(shown(records))
        self._evaluations += evaluations
        self._rejections += len(records) - evaluations
        self._history += records
        self._note_best(records)
        return records

    def _note_best(self, records: list[Record]) -> None:
        self._best = max([self._best, *(record.score for record in ranked(records))])

    def _extras(self, records: list[Record]) -> dict[str, Any]:
        return {"records": records} if self.uses_records else {}

    def _recorded_settings(self) -> dict[str, Any]:
        strategy = describe_strategy(self._settings.strategy)
        return self._problem.settings | vars(self._settings) | {"strategy": strategy}

    def _result(
        self, history: list[Record], allowance: int, stopped: str, log: Replay | None
    ) -> Result:
        problem = self._problem
        scorer = problem.scorer
        selection = select(
            problem,
            self._start,
            history,
            top=self._settings.top,
            allowance=allowance,
            log=log,
            stills=self._stills,
        )
        trace = Trace(scorer.looks, self._start, history, selection.looks)
        if scorer.goal.conclude:
            conclusion = scorer.goal.conclude(scorer.name, selection.groups)
        else:
            conclusion = trace.compared(selection.best, selection.baseline)
        notes = [*problem.scene.notes, *scorer.notes, *selection.notes, *conclusion.notes]
        return Result(
            **vars(trace),
            scene=problem.scene,
            scorer=scorer,
            space=problem.space,
            best=selection.best,
            baseline=selection.baseline,
            conclusion=conclusion,
            notes=list(dict.fromkeys(notes)),
            stopped=stopped,
            settings=self._recorded_settings(),
            seconds=dict(self._seconds),
            log=log.path if log else None,
        )
