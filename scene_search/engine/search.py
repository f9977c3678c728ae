"""`search`: the one call that joins a scene, a scorer and a strategy."""

from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import nullcontext
from pathlib import Path

from scene_search.engine.budget import DEFAULT_BUDGET
from scene_search.engine.log import Log
from scene_search.engine.loop import Callback, Run, RunSettings
from scene_search.engine.problem import Problem
from scene_search.engine.result import Result
from scene_search.engine.workers import Recipe, scene_on
from scene_search.geometry.space import PoseSpace, Range
from scene_search.protocols.coverage import TRUST
from scene_search.protocols.scene import Renderer
from scene_search.protocols.scorer import ScorerLike
from scene_search.strategies.names import Factory, find_strategy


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
    """Search a scene for the views that a scorer likes best.

    It scores the scene's own cameras, then asks, renders, scores and tells until a limit is met.

    Args:
        scene: a renderer. If it has no `cameras`, `space` is required and the start is cold.
        scorer: a function of one image or of Views, or a Criterion. Higher is better.
        strategy: a name, or a factory called as `factory(space, seed=seed)`.
        budget: evaluations after the starting views; 200 unless `seconds` is given.
        seconds: stop after this long, not counting the starting views.
        target: stop once a view scores this much.
        seed: with one scene, machine and batch size, one seed gives one run.
        size: (width, height) of the delivered pictures; that of `scene.cameras` by default.
        fov: vertical degrees at zoom 1; by default the widest that fits inside a photo.
        zoom, roll: ranges (low, high) to search too.
        resolution: the most pixels on the short side of a scored view; 224 by default.
        space: takes the place of those five. By default it is `PoseSpace.around` the scene's
            cameras, and grows to frame whatever the scorer locates.
        starts: score only so many training poses, evenly spread.
        trust: the least coverage at which a view is scored.
        raw: the paper's behaviour: no trust rule, no re-scoring, and no locating for `Text`.
        batch_size: how many candidates each `ask` is for.
        top: how many distinct views to return; of each subject, if the scorer has several.
        callbacks: called after each batch. Returning True stops the search.
        log: a new file that keeps each evaluation as it happens, or `Log(path, resume=True)`.
        executor: renders the views. With workers in other processes, give a Recipe as `scene`.
        progress: show a bar on standard error; by default, when that is a terminal.
    """
    if budget is None and seconds is None:
        budget = DEFAULT_BUDGET
    settings = RunSettings(strategy, budget, seed, seconds, target, batch_size, top)
    find_strategy(strategy)  # a misspelling shows before any work
    log = Log(log) if isinstance(log, str | Path) else log
    with scene_on(executor, scene) as opened, log.opened() if log else nullcontext():
        problem = Problem.prepare(
            opened,
            scorer,
            budget=budget,
            space=space,
            starts=starts,
            trust=trust,
            raw=raw,
            progress=progress,
            size=size,
            fov=fov,
            zoom=zoom,
            roll=roll,
            resolution=resolution,
        )
        return Run(problem, settings, log, list(callbacks)).finish()
