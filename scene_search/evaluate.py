"""The one evaluation step: cameras in, records out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from scene_search.cameras import Cameras
from scene_search.scoring import ScorerLike, as_scorer
from scene_search.views import Renderer, render

Outcome = Literal["scored", "failed"]


@dataclass(frozen=True)
class Record:
    """What came of one camera. It holds no image.

    Attributes:
        camera: a batch of one.
        score: NaN unless the outcome is `scored`.
        parts: the unweighted scores of a sum's terms, by name.
    """

    camera: Cameras
    score: float
    outcome: Outcome
    parts: dict[str, float] = field(default_factory=dict)


class Evaluator:
    """Renders cameras and scores the views. Budgets, logs and ranking are the caller's."""

    def __init__(self, renderer: Renderer, scorer: ScorerLike) -> None:
        self.renderer, self.scorer = renderer, as_scorer(scorer)

    def __call__(self, cameras: Cameras) -> list[Record]:
        """A record for each camera. A NaN or infinite score is `failed`."""
        if not len(cameras):
            return []
        scores, parts = self.scorer.explain(render(self.renderer, cameras))
        records = []
        for i, (camera, score) in enumerate(zip(cameras, scores, strict=True)):
            own = {name: float(values[i]) for name, values in parts.items()}
            if np.isfinite(score):
                records.append(Record(camera, float(score), "scored", own))
            else:
                records.append(Record(camera, np.nan, "failed", own))
        return records
