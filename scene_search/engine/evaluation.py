"""The one evaluation step: cameras in, records out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.coverage import Coverage, solid_depth
from scene_search.protocols.scorer import Criterion, ScorerLike, as_scorer
from scene_search.protocols.survey import Lead
from scene_search.protocols.views import Renderer, Views, render
from scene_search.support.errors import InputError

Outcome = Literal["scored", "failed", "untrusted", "infeasible"]

TRUST = 0.8
CELLS = 8  # a side, of a record's depth


@dataclass(frozen=True)
class Record:
    """What came of one camera. It holds no image.

    Attributes:
        camera: a batch of one.
        score: NaN if the outcome is `failed` or `untrusted`.
        parts: the unweighted scores of a combination's parts, by name.
        coverage: from 0 to 1; None if the renderer has no depth or no cameras.
        shortfall: how far an `untrusted` or `infeasible` view is from being allowed.
        subject: the lead that it shows, if the scorer located any.
        box: left, top, right and bottom of the scorer's evidence, as shares of the frame.
        depth: (8, 8) z-depth at the middles of a grid of cells; infinite where nothing is solid.
    """

    camera: Cameras
    score: float
    outcome: Outcome
    parts: dict[str, float] = field(default_factory=dict)
    coverage: float | None = None
    shortfall: float = 0.0
    subject: Lead | None = None
    box: tuple[float, ...] | None = None
    depth: Array | None = field(default=None, compare=False, repr=False)


class Evaluator:
    """Applies the trust rule, renders and scores. Budgets, logs and ranking are the caller's.

    Args:
        trust: the least coverage at which a view is scored; 0 turns the rule off.
        coverage: a measure already made for this renderer.
    """

    def __init__(
        self,
        renderer: Renderer,
        scorer: ScorerLike,
        *,
        trust: float = TRUST,
        coverage: Coverage | None = None,
    ) -> None:
        if not 0 <= trust <= 1:
            raise InputError(f"trust is a coverage from 0 to 1, not {trust}")
        self.renderer, self.scorer, self.trust = renderer, as_scorer(scorer), trust
        self.coverage = coverage or Coverage.of(renderer)

    def __call__(self, cameras: Cameras) -> list[Record]:
        """A record for each camera."""
        if not len(cameras):
            return []
        shares = self.coverage(cameras).tolist() if self.coverage else [None] * len(cameras)
        records = {
            i: Record(cameras[i], np.nan, "untrusted", {}, share, self.trust - share)
            for i, share in enumerate(shares)
            if share is not None and share < self.trust
        }
        if trusted := [i for i in range(len(cameras)) if i not in records]:
            views = render(self.renderer, cameras[trusted])
            scored = self._score(self.scorer, views, [shares[i] for i in trusted])
            records.update(zip(trusted, scored, strict=True))
        return [records[i] for i in range(len(cameras))]

    def again(
        self, cameras: Cameras, coverage: float | None = None, part: Criterion | None = None
    ) -> list[Record]:
        """Records at the renderer's highest quality, for cameras that are already trusted.

        Args:
            part: of the scorer, to use in place of the whole.
        """
        views = render(self.renderer, cameras, still=True)
        return self._score(part or self.scorer, views, [coverage] * len(cameras))

    @staticmethod
    def _score(scorer: Criterion, views: Views, coverages: Sequence[float | None]) -> list[Record]:
        verdict, records = scorer.explain(views), []
        for i, (camera, depth) in enumerate(zip(views.cameras, _coarse(views), strict=True)):
            score, subject = float(verdict.scores[i]), verdict.subjects.get(i)
            shortfall = float(np.broadcast_to(verdict.shortfall, len(views))[i])
            outcome: Outcome = "infeasible" if shortfall > 0 else "scored"
            if not np.isfinite(score + shortfall):
                score, outcome, shortfall = np.nan, "failed", 0.0
            parts = {name: float(values[i]) for name, values in verdict.parts.items()}
            box = tuple(map(float, verdict.boxes[i])) if i in verdict.boxes else None
            records.append(
                Record(camera, score, outcome, parts, coverages[i], shortfall, subject, box, depth)
            )
        return records


class Feedback:
    """Turns records into the numbers that a strategy is told.

    Infeasible views rank below every score so far, and untrusted ones below those. The penalty
    is finite and grows with the shortfall, so that a strategy can find its way back.
    """

    def __init__(self) -> None:
        self._low, self._high = np.inf, -np.inf

    def __call__(self, records: Sequence[Record]) -> Array:
        scores = np.array([record.score for record in records], float)
        self._low = np.fmin.reduce(scores, initial=self._low)
        self._high = np.fmax.reduce(scores, initial=self._high)
        for i, record in enumerate(records):
            if record.outcome in ("infeasible", "untrusted"):
                grade = record.shortfall / (1 + record.shortfall)
                scores[i] = self.below(grade + (record.outcome == "untrusted"))
        return scores

    def below(self, grade: float | Array) -> float | Array:
        """A number under every score so far, and lower for a higher `grade` (0 or more)."""
        if self._low > self._high:  # no score yet says what the scale is
            return -1e9 * (1 + grade)
        return self._low - (self._high - self._low or abs(self._low) or 1) * (1 + grade)


def _coarse(views: Views) -> list[Array | None]:
    if views.depth is None:
        return [None] * len(views)
    rows, columns = (
        ((np.arange(CELLS) + 0.5) * n / CELLS).astype(int) for n in views.cameras.shape
    )
    return list(solid_depth(views)[:, rows[:, None], columns])
