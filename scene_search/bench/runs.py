"""One strategy's run on one task, as a worker does it."""

from __future__ import annotations

import base64
import copy
import io
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from scene_search.engine.evaluation import Evaluator, Record
from scene_search.engine.finalists import distinct, ranked
from scene_search.engine.problem import Problem, Progress
from scene_search.engine.replay import ChangedError, Replay, strict
from scene_search.engine.result import Result
from scene_search.engine.workers import Recipe, built, once
from scene_search.geometry.cameras import Cameras
from scene_search.protocols.scorer import Criterion, ScorerLike
from scene_search.protocols.views import Renderer, render
from scene_search.strategies.names import Factory, make_strategy
from scene_search.support.identity import digest

Run = dict[str, Any]

VARIETY_OF = 20  # variety is the number of distinct views among this many of the best
_SHARES = (1 / 16, 1 / 8, 3 / 16, 1 / 4, 1 / 3, 1 / 2, 3 / 4, 1)  # of the budget: the checkpoints


@dataclass(frozen=True, eq=False)
class Task:
    """A scene and a criterion. Give Recipes, so that each worker loads them once.

    Attributes:
        name: such as "fox, saliency".
        options: those of `search` that all strategies share: size, fov, zoom, roll, resolution,
            space, starts, trust and raw.
    """

    name: str
    scene: Recipe | Renderer
    scorer: Recipe | ScorerLike
    options: dict[str, Any] = field(default_factory=dict)


class _Watched(Evaluator):
    """Times an evaluator, and spares it a second look at the same finalist."""

    def __init__(self, evaluate: Evaluator) -> None:
        vars(self).update(vars(evaluate))
        self.seconds, self._seen = 0.0, dict[str, list[Record]]()

    def __call__(self, cameras: Cameras) -> list[Record]:
        began = time.perf_counter()
        records = super().__call__(cameras)
        self.seconds += time.perf_counter() - began
        return records

    def again(
        self, cameras: Cameras, coverage: float | None = None, part: Criterion | None = None
    ) -> list[Record]:
        if (key := digest(cameras.arrays(), part and part.name)) not in self._seen:
            self._seen[key] = super().again(cameras, coverage, part)
        return self._seen[key]


class _Shared:
    """What the runs on one task have in common."""

    def __init__(self, task: Task, budget: int) -> None:
        options: dict[str, Any] = {"budget": budget, "progress": False} | task.options
        self.problem = Problem(built(task.scene), built(task.scorer), **options)
        self._looks = self.problem.reserved(budget, 1)

    @cached_property
    def start(self) -> float | None:
        """Scores the problem's starting views, and is the steady score of the best of them."""
        self.problem.solve("grs", seconds=0, top=1)
        best = self.problem.finalists([], 1, self._looks).best
        return best[0].score if best else None


def run(
    task: Task,
    key: str,
    strategy: Factory,
    seed: int,
    budget: int,
    budgets: Sequence[int],
    kept: bytes,
) -> bytes | None:
    """Search with `budget`, and work out what stopping at each checkpoint would have returned.

    Args:
        key: names the task within this bench, so that a worker prepares it once.
        kept: what this gave in an earlier bench, or empty.

    Returns:
        A line of JSON with the figures, and then the log. None if `kept` still holds.
    """
    shared = once(key, lambda: _Shared(task, max(budgets)))
    if kept and _still_holds(kept, copy.copy(shared.problem), strategy, seed, budget):
        return None
    start = shared.start
    problem, steps = copy.copy(shared.problem), list[Progress]()
    problem.budget, problem.evaluate = budget, (watched := _Watched(problem.evaluate))
    result = problem.solve(strategy, seed=seed, top=1, callbacks=[steps.append])
    searching = steps[-1].seconds if steps else 0.0
    marks = {round(share * max(budgets)) for share in _SHARES} | set(budgets)
    closing = result.seconds["search"] - searching
    figures = {
        "start": start,
        "curve": [_stop(problem, result, steps, closing, m) for m in sorted(marks) if m <= budget],
        "own_seconds": searching - watched.seconds,
        "uses_records": getattr(make_strategy(strategy, problem.space, seed=0), "wants_records", 0)
        > 0,
        "picture": _picture(result),
    }
    return f"{json.dumps(strict(figures))}\n{result.log_text()}".encode()


def figures_of(kept: bytes) -> Run:
    """From what `run` returned."""
    return json.loads(kept.partition(b"\n")[0])


def _still_holds(kept: bytes, problem: Problem, strategy: Factory, seed: int, budget: int) -> bool:
    """Whether the strategy asks for the same poses, and a few of them get the same scores."""
    problem.budget, replay = budget, Replay(kept.partition(b"\n")[2])
    try:
        score = figures_of(kept)["curve"][-1]["score"]
    except ValueError:  # the file is damaged
        return False
    try:
        best = problem.solve(strategy, seed=seed, top=1, log=replay).best
    except ChangedError:
        return False
    now, before = np.array([best[0].score if best else None, score], float)
    return not replay.waiting and bool(np.isclose(now, before, atol=0, equal_nan=True))


def _stop(
    problem: Problem, result: Result, steps: list[Progress], closing: float, budget: int
) -> dict[str, Any]:
    looks, looked = problem.reserved(budget, 1), problem.scorer.looks
    spent = looked + np.cumsum([record.outcome != "untrusted" for record in result.history])
    history = result.history[: int(np.searchsorted(spent, budget - looks)) + (budget > looks)]
    history = history if looked < budget - looks else []
    best = problem.finalists(history, 1, looks).best
    so_far = replace(result, history=history)
    tried = np.cumsum([0, *(len(step.records) for step in steps)])
    seconds = np.interp(len(history), tried, [0, *(step.seconds for step in steps)])
    return {
        "evaluations": budget,
        "score": best[0].score if best else None,
        "cvir": so_far.cvir,
        "mcvir": so_far.mcvir,
        "seconds": float(seconds) + closing,
        "untrusted": so_far.untrusted,
        "variety": len(distinct(ranked(history)[:VARIETY_OF], problem.space, VARIETY_OF)),
    }


def _picture(result: Result) -> str | None:
    """The winner, as a small JPEG in base 64."""
    if not result.best:
        return None
    size = np.multiply(result.space.size, 192 / max(result.space.size))
    view, data = render(result.renderer, result.cameras[0].resized(np.ceil(size))), io.BytesIO()
    Image.fromarray(view.to_uint8()[0]).save(data, "JPEG", quality=88)
    return base64.b64encode(data.getvalue()).decode()
