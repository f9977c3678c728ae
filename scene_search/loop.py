"""The search loop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scene_search.cameras import Array, Cameras, spread_out
from scene_search.coverage import Coverage
from scene_search.errors import InputError
from scene_search.evaluate import TRUST, Evaluator, Feedback, Record
from scene_search.finals import cameras_of, looks_for, rescore
from scene_search.progress import progress_bar
from scene_search.result import Result
from scene_search.scoring import Criterion, ScorerLike, as_scorer
from scene_search.space import PoseSpace, Range
from scene_search.strategies import Factory, describe_strategy, find_strategy, make_strategy
from scene_search.strategy import Strategy
from scene_search.survey import Lead, Survey
from scene_search.views import Renderer

DEFAULT_BUDGET = 200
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


def search(
    scene: Renderer,
    scorer: ScorerLike,
    *,
    strategy: str | Factory = "egps",
    budget: int | None = None,
    seconds: float | None = None,
    target: float | None = None,
    seed: int = 0,
    size: tuple[int, int] | None = None,
    zoom: Range | None = None,
    roll: Range | None = None,
    resolution: int | None = None,
    space: PoseSpace | None = None,
    starts: int | None = None,
    trust: float = TRUST,
    raw: bool = False,
    batch_size: int = 8,
    top: int = 5,
    callbacks: Iterable[Callable[[Progress], bool | None]] = (),
    progress: bool | None = None,
) -> Result:
    """Score the scene's own cameras, then ask, render, score and tell until a limit is met.

    Args:
        scene: a renderer. If it has no `cameras`, `space` is required and the start is cold.
        strategy: a name, or a factory called as `factory(space, seed=seed)`.
        budget: evaluations after the starting views; 200 unless `seconds` is given.
        seconds: stop after this long, not counting the starting views.
        target: stop once a view scores this much.
        size: (width, height) of the delivered pictures; that of `scene.cameras` by default.
        zoom, roll: ranges (low, high) to search too.
        resolution: the most pixels on the short side of a scored view; 224 by default.
        space: takes the place of those four. By default it is `PoseSpace.around` the scene's
            cameras, and grows to frame whatever the scorer locates.
        starts: score only so many training poses, evenly spread.
        trust: the least coverage at which a view is scored.
        raw: the paper's behaviour: no trust rule, no re-scoring, and no locating for `Text`.
        top: how many distinct views to return; of each thing, if the scorer finds things.
        callbacks: called after each batch. Returning True stops the search.
        progress: show a bar on standard error; by default, when that is a terminal.
    """
    if budget is None and seconds is None:
        budget = DEFAULT_BUDGET
    if not (min(budget or 0, starts or 0, seed) >= 0 and 0 <= (seconds or 0) < math.inf):
        raise InputError("budget, seconds, starts and seed must be finite and not negative")
    if min(batch_size, top) < 1:
        raise InputError("batch_size and top must be at least 1")
    find_strategy(strategy)  # a misspelling shows before any work
    shot = {"size": size, "zoom": zoom, "roll": roll, "resolution": resolution}
    base = _space_for(scene, space, {k: v for k, v in shot.items() if v is not None})
    poses = getattr(scene, "cameras", cameras_of([]))
    poses = base.level(poses if starts is None else poses[spread_out(poses, starts)])

    clock = [time.perf_counter()]
    allowance = (DEFAULT_BUDGET if budget is None else budget) // 2
    survey = Survey(scene, base, poses, Coverage.of(scene), allowance, raw, progress)
    prepared = as_scorer(scorer).prepare(survey)
    hinted = _interleaved(prepared.leads)
    if space is None and len(hinted):
        base = base.turned_to(hinted).with_ranges(**({"zoom": zoom} if zoom else {}))
    evaluate = Evaluator(scene, prepared, trust=0 if raw else trust, coverage=survey.coverage)
    searcher = make_strategy(strategy, base, seed=seed, budget=budget, batch_size=batch_size)
    run = _Run(evaluate, searcher, base, batch_size, progress)
    each = top * len(prepared.answers or [None])
    reserved = 0 if raw else looks_for(DEFAULT_BUDGET if budget is None else budget, each)

    clock.append(time.perf_counter())
    stopped = "not_found" if prepared.answers is not None and not prepared.answers else ""
    if not stopped:
        run.warm_start(poses)
    clock.append(time.perf_counter())
    limit = math.inf if budget is None else budget - reserved
    stopped = stopped or run.search(hinted, limit, seconds, target, list(callbacks))
    if stopped != "budget":
        reserved = min(reserved, looks_for(run.evaluations, each))
    finalists, finals = rescore(run.contenders(prepared), evaluate, base, top, reserved)
    clock.append(time.perf_counter())

    settings = {
        "scene": getattr(scene, "name", None),
        "scene_id": getattr(scene, "id", None),
        "scorer": prepared.name,
        "scorer_settings": prepared.settings or None,
        "strategy": describe_strategy(strategy),
    }
    settings |= {"budget": budget, "seconds": seconds, "target": target, "seed": seed}
    settings |= {"starts": starts, "trust": evaluate.trust, "raw": raw}
    return Result(
        scene,
        prepared,
        base,
        run.start,
        run.history,
        finals,
        [group[rank] for rank in range(top) for group in finalists if rank < len(group)],
        stopped,
        settings | {"batch_size": batch_size, "top": top},
        dict(zip(("prepare", "start", "search"), np.diff(clock).tolist(), strict=True)),
    )


class _Run:
    """One strategy's conversation with one evaluator."""

    def __init__(
        self,
        evaluate: Evaluator,
        strategy: Strategy,
        space: PoseSpace,
        batch_size: int,
        progress: bool | None,
    ) -> None:
        self.evaluate, self.strategy, self.space = evaluate, strategy, space
        self.batch_size, self.progress, self.feedback = batch_size, progress, Feedback()
        self.start, self.history, self.eligible = list[Record](), list[Record](), list[Record]()
        self.evaluations, self.rejected, self.best = evaluate.scorer.looks, 0, -math.inf

    def warm_start(self, cameras: Cameras) -> None:
        if not len(cameras):
            return
        with progress_bar("Starting views", len(cameras), self.progress) as bar:
            for first in range(0, len(cameras), self.batch_size):
                self.start += self.evaluate(cameras[first : first + self.batch_size])
                bar.update(len(self.start) - first)
        scores, inside = self.feedback(self.start), self.space.contains(cameras)
        self._admit([record for record, ok in zip(self.start, inside, strict=True) if ok])
        # A pose outside the space hints where to look, but its score cannot be had there.
        order = np.argsort(np.argsort(-scores)) / len(scores)
        scores = np.where(inside | np.isnan(scores), scores, self.feedback.below(order))
        self._pass_on(self.strategy.observe, cameras, scores, self.start)

    def search(
        self,
        hinted: Cameras,
        budget: float,
        seconds: float | None,
        target: float | None,
        callbacks: Sequence[Callable[[Progress], bool | None]],
    ) -> str:
        """Try the `hinted` cameras, then the strategy's. Returns which limit ended it."""
        began = time.perf_counter()
        hinted = hinted[: int(min(len(hinted), (budget - self.evaluations + 1) / 2))]
        hinted = self.space.cameras(self.space.points(hinted))
        total = None if budget == math.inf else budget
        with progress_bar("Searching", total, self.progress, initial=self.evaluations) as bar:
            while True:
                if target is not None and self.best >= target:
                    return "target"
                if self.evaluations >= budget:
                    return "budget"
                if seconds is not None and time.perf_counter() - began >= seconds:
                    return "seconds"
                if self.rejected >= _REJECTIONS * max(budget, self.batch_size):
                    return "untrusted"
                wanted, before = (
                    int(min(self.batch_size, budget - self.evaluations)),
                    self.evaluations,
                )
                records = self._step(wanted, hinted[:wanted])
                hinted = hinted[wanted:]
                bar.set_postfix_str(f"best {self.best:.4g}", refresh=False)
                bar.update(self.evaluations - before)
                state = Progress(records, self.evaluations, self.best, time.perf_counter() - began)
                if True in [callback(state) for callback in callbacks]:
                    return "callback"

    def contenders(self, scorer: Criterion) -> list[list[Record]]:
        """The views that may be returned: a group for each thing found, or else one group."""
        if scorer.answers is None:
            return [self.eligible]
        return [[r for r in self.eligible if r.subject is answer] for answer in scorer.answers]

    def _step(self, wanted: int, hinted: Cameras) -> list[Record]:
        if len(hinted):
            records = self.evaluate(hinted)
            self._pass_on(self.strategy.observe, hinted, self.feedback(records), records)
        else:
            candidates = self.strategy.ask(wanted)
            if not 0 < len(candidates.cameras) <= wanted:
                raise ValueError(f"ask({wanted}) gave {len(candidates.cameras)} candidates")
            records = self.evaluate(candidates.cameras)
            self._pass_on(self.strategy.tell, candidates, self.feedback(records), records)
        rejected = sum(record.outcome == "untrusted" for record in records)
        self.rejected += rejected
        self.evaluations += len(records) - rejected
        self.history += records
        self._admit(records)
        return records

    def _admit(self, records: list[Record]) -> None:
        scored = [record for record in records if record.outcome == "scored"]
        self.eligible += scored
        self.best = max([self.best, *(record.score for record in scored)])

    def _pass_on(self, method: Any, subject: Any, scores: Array, records: list[Record]) -> None:
        wanted = getattr(self.strategy, "wants_records", False)
        method(subject, scores, **({"records": records} if wanted else {}))


def _space_for(scene: Renderer, space: PoseSpace | None, shot: dict[str, Any]) -> PoseSpace:
    if space is not None:
        if tuple(shot.pop("size", space.size)) != tuple(space.size) or shot:
            raise InputError("a space has its own size, zoom, roll and resolution; give them to it")
        return space
    if (cameras := getattr(scene, "cameras", None)) is None:
        raise InputError("this renderer has no `cameras`, so search needs a `space`")
    return PoseSpace.around(cameras, up=getattr(scene, "up", None), **shot)


def _interleaved(leads: Sequence[Lead]) -> Cameras:
    """Each lead's first camera, then each one's second, and so on."""
    cameras = Cameras.concatenate([cameras_of([]), *(lead.cameras for lead in leads)])
    turns = [turn for lead in leads for turn in range(len(lead.cameras))]
    return cameras[np.argsort(turns, kind="stable")]
