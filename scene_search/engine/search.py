"""`search`: the one call that joins a scene, a scorer and a strategy."""

from __future__ import annotations

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from scene_search.engine.evaluation import TRUST
from scene_search.engine.log import Log
from scene_search.engine.problem import BUDGET, Callback, Problem
from scene_search.engine.result import Result
from scene_search.engine.workers import Recipe, Remote, built
from scene_search.geometry.space import PoseSpace, Range
from scene_search.protocols.scorer import ScorerLike
from scene_search.protocols.views import Renderer
from scene_search.strategies.names import Factory, find_strategy
from scene_search.support.errors import InputError


def search(
    scene: Renderer | Recipe,
    scorer: ScorerLike,
    *,
    strategy: str | Factory = "scout",
    budget: int | None = None,
    seconds: float | None = None,
    target: float | None = None,
    seed: int = 0,
    size: tuple[int, int] | None = None,
    fov: float | None = None,
    zoom: Range | None = None,
    roll: Range | None = None,
    resolution: int | None = None,
    space: PoseSpace | None = None,
    starts: int | None = None,
    trust: float = TRUST,
    raw: bool = False,
    batch_size: int = 8,
    top: int = 5,
    callbacks: Iterable[Callback] = (),
    log: str | Path | Log | None = None,
    executor: Executor | None = None,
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
        fov: vertical degrees at zoom 1; by default the widest that fits inside a photo.
        zoom, roll: ranges (low, high) to search too.
        resolution: the most pixels on the short side of a scored view; 224 by default.
        space: takes the place of those five. By default it is `PoseSpace.around` the scene's
            cameras, and grows to frame whatever the scorer locates.
        starts: score only so many training poses, evenly spread.
        trust: the least coverage at which a view is scored.
        raw: the paper's behaviour: no trust rule, no re-scoring, and no locating for `Text`.
        top: how many distinct views to return; of each thing, if the scorer finds things.
        callbacks: called after each batch. Returning True stops the search.
        log: a new file that keeps each evaluation as it happens, or `Log(path, resume=True)`.
        executor: renders the views. With workers in other processes, give a Recipe as `scene`.
        progress: show a bar on standard error; by default, when that is a terminal.
    """
    if budget is None and seconds is None:
        budget = BUDGET
    if not (min(budget or 0, starts or 0, seed) >= 0 and 0 <= (seconds or 0) < math.inf):
        raise InputError("budget, seconds, starts and seed must be finite and not negative")
    if min(batch_size, top) < 1:
        raise InputError("batch_size and top must be at least 1")
    find_strategy(strategy)  # a misspelling shows before any work
    log = Log(log) if isinstance(log, str | Path) else log
    renderer = built(scene) if executor is None else Remote(scene, executor)
    options: dict[str, Any] = {"size": size, "fov": fov, "zoom": zoom, "roll": roll}
    options |= {"resolution": resolution, "starts": starts, "trust": trust, "raw": raw}
    with log.opened() if log else nullcontext():
        problem = Problem(
            renderer, scorer, budget=budget, space=space, progress=progress, **options
        )
        result = problem.solve(
            strategy,
            seed=seed,
            seconds=seconds,
            target=target,
            batch_size=batch_size,
            top=top,
            callbacks=list(callbacks),
            log=log,
        )
    if isinstance(renderer, Remote):
        renderer.executor = None  # the result outlives it
    return result
