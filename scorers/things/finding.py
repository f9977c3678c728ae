"""`find`: a search for one thing, with settings that suit it."""

from pathlib import Path
from typing import Any

from scene_search.engine.log import Log
from scene_search.engine.result import Result
from scene_search.engine.search import search
from scene_search.protocols.scene import Renderer
from scorers.imaging.pictures import Picture
from scorers.things.scorer import Object

# These were chosen by hand, on the captures in docs/performance.md.
_LEAST_BUDGET = 128
_BUDGET_PER_VIEW = 48  # for each after the first
_RESOLUTION = 64  # framing is judged on depth alone, so few pixels do
_STARTS = 8  # the things' own cameras are better places to start than the photos' poses


def find(
    scene: Renderer,
    text: str | None = None,
    *,
    picture: Picture | None = None,
    size: tuple[int, int] | None = None,
    views: int = 1,
    seed: int = 0,
    log: str | Path | Log | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Result:
    """Find a thing and frame it. The result's status is `found` or `not_found`.

    Args:
        scene: a renderer with cameras and depth.
        text: a description, such as "a mug".
        picture: or an example of the thing: a file, a PIL image or an array.
        size: (width, height) of the pictures; by default, that of a still given as `like`.
        views: how many distinct views to return of each instance.
        seed, log, progress: as for `search`.
        options: those of `Object`, such as `fill`, `place` and `like`.
    """
    scorer = Object(text, picture=picture, **options)
    # A search gives up to half of its budget to close-ups.
    budget = max(2 * scorer.ample_close_ups, _LEAST_BUDGET)
    budget += _BUDGET_PER_VIEW * max(views - 1, 0)
    return search(
        scene,
        scorer,
        budget=budget,
        seed=seed,
        size=size,
        resolution=_RESOLUTION,
        starts=_STARTS,
        top=views,
        log=log,
        progress=progress,
    )
