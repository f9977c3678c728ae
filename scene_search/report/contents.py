"""What a result folder and its page show. Whoever chose the views fills it in."""

from dataclasses import dataclass
from typing import Any

from scene_search.geometry.space import PoseSpace
from scene_search.protocols.record import Record
from scene_search.protocols.scene import OpenScene
from scene_search.protocols.scorer import PreparedScorer


@dataclass(frozen=True, eq=False)
class Report:
    """Some chosen views, and the search behind them.

    Attributes:
        scene: renders the stills.
        scorer: gives the marks to draw on them, and the leads that their subjects refer to.
        space: gives the delivered size, and the axes of the map.
        start: the records of the training poses.
        history: those of the poses that were tried.
        best: the views to show, best first.
        baseline: the training pose to show beside the first.
        summary: the outcome in words.
        settings: what is needed to repeat the search.
        figures: the rest of the top level of `result.json`. See docs/formats.md.
    """

    scene: OpenScene
    scorer: PreparedScorer
    space: PoseSpace
    start: list[Record]
    history: list[Record]
    best: list[Record]
    baseline: Record | None
    summary: str
    settings: dict[str, Any]
    figures: dict[str, Any]
