"""One strategy's run on one task, as a worker does it."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from scene_search.engine.finalists import distinct
from scene_search.engine.jury import select
from scene_search.engine.lines import ChangedError
from scene_search.engine.loop import Progress, Run, RunSettings
from scene_search.engine.problem import Problem
from scene_search.engine.replay import Replay
from scene_search.engine.result import Result
from scene_search.engine.workers import Recipe, built
from scene_search.io.documents import json_data
from scene_search.protocols.record import ranked
from scene_search.protocols.scene import Renderer
from scene_search.protocols.scorer import ScorerLike
from scene_search.report.overlays import as_image

RunFigures = dict[str, Any]

VARIETY_OF = 20  # variety is the number of distinct views among this many of the best
# Shares of the budget at which a run is looked at. They lie closer where scores rise fastest.
_CHECKPOINTS = (1 / 16, 1 / 8, 3 / 16, 1 / 4, 1 / 3, 1 / 2, 3 / 4, 1)
_THUMBNAIL_SIDE = 192
_THUMBNAIL_QUALITY = 88


@dataclass(frozen=True, eq=False)
class Task:
    """A scene and a criterion. Give Recipes, so that each worker loads them once.

    Attributes:
        name: such as "fox, saliency".
        scene: any renderer, or a Recipe for one.
        scorer: any scorer, or a Recipe for one.
        options: those of `search` that all strategies share: size, fov, zoom, roll, resolution,
            space, starts, trust and raw.
    """

    name: str
    scene: Recipe | Renderer
    scorer: Recipe | ScorerLike
    options: dict[str, Any] = field(default_factory=dict)


class PreparedTask:
    """What the runs on one task have in common. Each process makes it once.

    Args:
        task: the scene and the criterion.
        budget: the largest that any run has.
    """

    def __init__(self, task: Task, budget: int) -> None:
        options: dict[str, Any] = {"budget": budget, "progress": False} | task.options
        self.problem = Problem.prepare(built(task.scene), built(task.scorer), **options)
        self._budget = self.problem.budget(budget, top=1)

    @cached_property
    def start_score(self) -> float | None:
        """The steady score of the best starting view in the space."""
        start = self.problem.start_records()
        best = select(self.problem, start, [], top=1, allowance=self._budget.for_finalists).best
        return best[0].score if best else None


def run_job(
    task: Recipe, settings: RunSettings, budgets: Sequence[int], kept: bytes
) -> bytes | None:
    """Make one search, and work out what stopping at each checkpoint would have returned.

    Args:
        task: builds the PreparedTask.
        settings: the strategy, its seed and its budget.
        budgets: all those of the bench, which set the checkpoints.
        kept: what this gave in an earlier bench, or empty.

    Returns:
        A line of JSON with the figures, and then the log. None if `kept` still holds.
    """
    prepared: PreparedTask = task.build()
    if kept and _still_holds(kept, prepared.problem, settings):
        return None
    start_score = prepared.start_score
    steps = list[Progress]()
    run = Run(prepared.problem, settings, callbacks=[steps.append])
    result = run.finish()

    looping_seconds = steps[-1].seconds if steps else 0.0
    closing_seconds = result.seconds["search"] - looping_seconds
    checkpoints = {round(share * max(budgets)) for share in _CHECKPOINTS} | set(budgets)
    curve = [
        _point(run.result_at(checkpoint), checkpoint, steps, closing_seconds)
        for checkpoint in sorted(checkpoints)
        if checkpoint <= result.settings["budget"]
    ]
    figures = {
        "start": start_score,
        "curve": curve,
        "own_seconds": looping_seconds - run.evaluating_seconds,
        "uses_records": run.uses_records,
        "picture": _thumbnail(result),
    }
    return f"{json.dumps(json_data(figures))}\n{result.log_text()}".encode()


def figures_of(kept: bytes) -> RunFigures:
    """Read the figures from `kept`, which `run_job` returned."""
    return json.loads(kept.partition(b"\n")[0])


def _still_holds(kept: bytes, problem: Problem, settings: RunSettings) -> bool:
    """Whether the strategy asks for the same poses, and a few of them get the same scores."""
    try:
        kept_score = figures_of(kept)["curve"][-1]["score"]
    except ValueError:  # the file is damaged
        return False
    replay = Replay(kept.partition(b"\n")[2])
    try:
        score = _score(Run(problem, settings, replay).finish())
    except ChangedError:
        return False
    now, before = np.array([score, kept_score], float)  # None becomes NaN
    return not replay.waiting and bool(np.isclose(now, before, atol=0, equal_nan=True))


def _point(
    result: Result, checkpoint: int, steps: list[Progress], closing_seconds: float
) -> dict[str, Any]:
    """The figures of a run's `result` at a checkpoint. Its time is read off the run's `steps`."""
    tried = np.cumsum([0, *(len(step.records) for step in steps)])
    seconds = np.interp(len(result.history), tried, [0, *(step.seconds for step in steps)])
    best = ranked(result.history)[:VARIETY_OF]
    return {
        "evaluations": checkpoint,
        "score": _score(result),
        "cvir": result.cvir,
        "mcvir": result.mcvir,
        "seconds": float(seconds) + closing_seconds,
        "untrusted": result.untrusted,
        "variety": len(distinct(best, result.space, VARIETY_OF)),
    }


def _score(result: Result) -> float | None:
    return result.best[0].score if result.best else None


def _thumbnail(result: Result) -> str | None:
    """The winner, as a small JPEG in base 64."""
    if not result.best:
        return None
    size = np.multiply(result.space.size, _THUMBNAIL_SIDE / max(result.space.size))
    view = result.scene.render(result.cameras[0].resized(np.ceil(size)))
    data = io.BytesIO()
    as_image(view).save(data, "JPEG", quality=_THUMBNAIL_QUALITY)
    return base64.b64encode(data.getvalue()).decode()
