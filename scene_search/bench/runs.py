"""One strategy's run on one task, as a worker does it."""

from __future__ import annotations

import base64
import copy
import io
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from scene_search.cameras import Cameras
from scene_search.evaluate import Evaluator, Record
from scene_search.finals import distinct, ranked
from scene_search.problem import Problem, Progress
from scene_search.recipes import Recipe, built, fingerprint, once
from scene_search.result import Result
from scene_search.scoring import ScorerLike
from scene_search.strategies import Factory, make_strategy
from scene_search.views import Renderer, render

Run = dict[str, Any]

VARIETY_OF = 20  # variety is the number of distinct views among this many of the best
_SHARES = (1 / 16, 1 / 8, 3 / 16, 1 / 4, 1 / 3, 1 / 2, 3 / 4, 1)  # of the budget: the checkpoints


@dataclass(frozen=True, eq=False)
class Task:
    """A scene and a criterion. Give Recipes, so that workers load them and runs can be reused.

    Attributes:
        name: such as "fox, saliency".
        options: those of `search` that all strategies share: size, fov, zoom, roll, resolution,
            space, starts, trust and raw.
    """

    name: str
    scene: Recipe | Renderer
    scorer: Recipe | ScorerLike
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return fingerprint([self.scene, self.scorer, self.options])


class _Watched(Evaluator):
    """Times an evaluator, and spares it a second look at the same finalist."""

    def __init__(self, evaluate: Evaluator) -> None:
        vars(self).update(vars(evaluate))
        self.seconds, self._seen = 0.0, dict[bytes, list[Record]]()

    def __call__(self, cameras: Cameras) -> list[Record]:
        began = time.perf_counter()
        records = super().__call__(cameras)
        self.seconds += time.perf_counter() - began
        return records

    def again(self, cameras: Cameras, coverage: float | None = None) -> list[Record]:
        if (key := cameras.poses.tobytes() + cameras.focal.tobytes()) not in self._seen:
            self._seen[key] = super().again(cameras, coverage)
        return self._seen[key]


def run(
    task: Task, key: str, strategy: Factory, seed: int, budget: int, budgets: Sequence[int]
) -> Run:
    """Search with `budget`, and work out what stopping at each checkpoint would have returned."""
    shared, start = once(f"{key} {max(budgets)}", lambda: _warmed(task, max(budgets)))
    problem, steps = copy.copy(shared), list[Progress]()
    problem.budget, problem.evaluate = budget, (watched := _Watched(shared.evaluate))
    result = problem.solve(strategy, seed=seed, top=1, callbacks=[steps.append])
    searching = steps[-1].seconds if steps else 0.0
    marks = {round(share * max(budgets)) for share in _SHARES} | set(budgets)
    closing = result.seconds["search"] - searching
    return {
        "start": start,
        "curve": [_stop(problem, result, steps, closing, m) for m in sorted(marks) if m <= budget],
        "own_seconds": searching - watched.seconds,
        "uses_records": getattr(make_strategy(strategy, problem.space, seed=0), "wants_records", 0)
        > 0,
        "picture": _picture(result),
    }


def _warmed(task: Task, budget: int) -> tuple[Problem, float | None]:
    """The problem with its starting views scored, and the steady score of the best of them."""
    options: dict[str, Any] = {"budget": budget, "progress": False} | task.options
    problem = Problem(built(task.scene), built(task.scorer), **options)
    problem.solve("grs", seconds=0, top=1)
    best = problem.finalists([], 1, problem.reserved(budget, 1))[0]
    return problem, best[0].score if best else None


def _stop(
    problem: Problem, result: Result, steps: list[Progress], closing: float, budget: int
) -> dict[str, Any]:
    looks, looked = problem.reserved(budget, 1), problem.scorer.looks
    spent = looked + np.cumsum([record.outcome != "untrusted" for record in result.history])
    history = result.history[: int(np.searchsorted(spent, budget - looks)) + (budget > looks)]
    history = history if looked < budget - looks else []
    best = problem.finalists(history, 1, looks)[0]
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
