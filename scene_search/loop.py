"""The search loop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from scene_search.cameras import Array
from scene_search.errors import InputError
from scene_search.evaluate import Evaluator, Record
from scene_search.progress import progress_bar
from scene_search.result import Result
from scene_search.scoring import ScorerLike
from scene_search.space import PoseSpace
from scene_search.strategies import Factory, describe_strategy, make_strategy
from scene_search.views import Renderer

DEFAULT_BUDGET = 200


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
    space: PoseSpace | None = None,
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
        space: `PoseSpace.around` the scene's cameras by default. It has a size of its own.
        top: how many distinct views to return.
        callbacks: called after each batch. Returning True stops the search.
        progress: show a bar on standard error; by default, when that is a terminal.
    """
    if budget is None and seconds is None:
        budget = DEFAULT_BUDGET
    if not (min(budget or 0, seed) >= 0 and 0 <= (seconds or 0) < math.inf):
        raise InputError("budget, seconds and seed must be finite and not negative")
    if min(batch_size, top) < 1:
        raise InputError("batch_size and top must be at least 1")
    space = _space_for(scene, space, size)
    searcher = make_strategy(strategy, space, seed=seed, budget=budget, batch_size=batch_size)
    evaluate, callbacks = Evaluator(scene, scorer), list(callbacks)

    began, start = time.perf_counter(), list[Record]()
    best = -math.inf
    if (given := getattr(scene, "cameras", None)) is not None:
        cameras = space.level(given)
        with progress_bar("Starting views", len(cameras), progress) as bar:
            for first in range(0, len(cameras), batch_size):
                start += evaluate(cameras[first : first + batch_size])
                bar.update(len(start) - first)
        scores, inside = _scores(start), space.contains(cameras)
        best = np.fmax.reduce(scores[inside], initial=best)
        # A pose outside the space hints where to look, but its score cannot be had there.
        if np.isfinite(scores).any():
            scores[~inside] -= 2 * (np.nanmax(scores) - np.nanmin(scores)) + np.nanmax(abs(scores))
        searcher.observe(cameras, scores)

    started, history, stopped = time.perf_counter(), list[Record](), ""
    with progress_bar("Searching", budget, progress) as bar:
        while not stopped:
            if target is not None and best >= target:
                stopped = "target"
            elif budget is not None and len(history) >= budget:
                stopped = "budget"
            elif seconds is not None and time.perf_counter() - started >= seconds:
                stopped = "seconds"
            else:
                wanted = batch_size if budget is None else min(batch_size, budget - len(history))
                candidates = searcher.ask(wanted)
                if not 0 < len(candidates.cameras) <= wanted:
                    raise ValueError(f"ask({wanted}) gave {len(candidates.cameras)} candidates")
                records = evaluate(candidates.cameras)
                searcher.tell(candidates, _scores(records))
                history += records
                best = np.fmax.reduce(_scores(records), initial=best)
                bar.set_postfix_str(f"best {best:.4g}", refresh=False)
                bar.update(len(records))
                state = Progress(records, len(history), best, time.perf_counter() - started)
                if True in [callback(state) for callback in callbacks]:
                    stopped = "callback"

    settings = {
        "scene": getattr(scene, "name", None),
        "scene_id": getattr(scene, "id", None),
        "scorer": evaluate.scorer.name,
        "scorer_settings": evaluate.scorer.settings or None,
        "strategy": describe_strategy(strategy),
    }
    limits = {"budget": budget, "seconds": seconds, "target": target, "seed": seed}
    return Result(
        scene,
        space,
        start,
        history,
        top,
        stopped,
        settings=settings | limits | {"batch_size": batch_size, "top": top},
        seconds={"start": started - began, "search": time.perf_counter() - started},
    )


def _space_for(scene: Renderer, space: PoseSpace | None, size: tuple[int, int] | None) -> PoseSpace:
    if space is not None:
        if size is not None and tuple(size) != tuple(space.size):
            raise InputError(f"the space delivers {space.size}; give it size={size} instead")
        return space
    if (cameras := getattr(scene, "cameras", None)) is None:
        raise InputError("this renderer has no `cameras`, so search needs a `space`")
    return PoseSpace.around(cameras, up=getattr(scene, "up", None), size=size)


def _scores(records: Sequence[Record]) -> Array:
    return np.array([record.score for record in records], float)
