"""The one evaluation step: cameras in, records out."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.coverage import TRUST
from scene_search.protocols.record import Outcome, Record
from scene_search.protocols.scene import Renderer, open_scene
from scene_search.protocols.scorer import PreparedScorer, ScorerLike, adapt
from scene_search.protocols.verdict import Verdict
from scene_search.protocols.views import Views, solid_depth
from scene_search.support.errors import InputError
from scene_search.support.progress import check_cancelled

_DEPTH_CELLS = 8  # a side, of a record's depth; logs hold this many
_UNSCALED_PENALTY = 1e9  # stands in for the range of the scores until there is one


class Evaluator:
    """Applies the trust rule, renders and scores. Budgets, logs and ranking are the caller's.

    Args:
        renderer: any scene or renderer.
        scorer: any scorer. It is used as it stands, so prepare it first if it needs that.
        trust: the least coverage at which a view is scored; 0 turns the rule off.
    """

    def __init__(self, renderer: Renderer, scorer: ScorerLike, *, trust: float = TRUST) -> None:
        check_trust(trust)
        self.scene = open_scene(renderer)
        self.scorer = adapt(scorer)
        self.trust = trust

    def __call__(self, cameras: Cameras) -> list[Record]:
        """Return a record for each of `cameras`. Only the trusted ones are rendered in full."""
        check_cancelled()
        if not len(cameras):
            return []
        coverages: list[float | None] = [None] * len(cameras)
        if self.scene.visibility is not None:
            coverages = self.scene.coverage(cameras).tolist()
        records = {
            i: Record(cameras[i], np.nan, "untrusted", {}, coverage, self.trust - coverage)
            for i, coverage in enumerate(coverages)
            if coverage is not None and coverage < self.trust
        }
        trusted = [i for i in range(len(cameras)) if i not in records]
        if trusted:
            views = self.scene.render(cameras[trusted])
            scored = _score(self.scorer, views, [coverages[i] for i in trusted])
            records.update(zip(trusted, scored, strict=True))
        return [records[i] for i in range(len(cameras))]

    def score_stills(self, cameras: Cameras, coverage: float | None) -> list[Record]:
        """Return records of stills, which are the renderer's best pictures.

        Args:
            cameras: variations on one camera that is already trusted.
            coverage: that camera's.
        """
        check_cancelled()
        return _score(self.scorer, self.scene.still(cameras), [coverage] * len(cameras))


class Feedback:
    """Turns records into the numbers that a strategy is told.

    Infeasible views rank below every score so far, and untrusted ones below those. The penalty
    is finite and grows with the shortfall, so that a strategy can find its way back.
    """

    def __init__(self) -> None:
        self._lowest = np.inf
        self._highest = -np.inf

    def __call__(self, records: Sequence[Record]) -> Array:
        """Return the number (N,) to tell for each of `records`."""
        scores = np.array([record.score for record in records], float)
        self._lowest = np.fmin.reduce(scores, initial=self._lowest)
        self._highest = np.fmax.reduce(scores, initial=self._highest)
        for i, record in enumerate(records):
            grade = record.shortfall / (1 + record.shortfall)  # from 0 to 1
            if record.outcome == "infeasible":
                scores[i] = self.below(grade)
            elif record.outcome == "untrusted":
                scores[i] = self.below(grade + 1)
        return scores

    def below(self, grade: float | Array) -> float | Array:
        """Return a number under every score so far, and lower for a higher `grade` (0 or more)."""
        if self._lowest > self._highest:
            return -_UNSCALED_PENALTY * (1 + grade)
        scale = self._highest - self._lowest or abs(self._lowest) or 1
        return self._lowest - scale * (1 + grade)


def check_trust(trust: float) -> None:
    """Raise InputError unless `trust` is a possible coverage."""
    if not 0 <= trust <= 1:
        raise InputError(f"trust is a coverage from 0 to 1, not {trust}")


def _score(scorer: PreparedScorer, views: Views, coverages: Sequence[float | None]) -> list[Record]:
    verdict = scorer.explain(views)
    depths = _coarse_depths(views)
    return [
        _record(scorer, verdict, i, camera, coverages[i], depths[i])
        for i, camera in enumerate(views.cameras)
    ]


def _record(
    scorer: PreparedScorer,
    verdict: Verdict,
    view: int,
    camera: Cameras,
    coverage: float | None,
    depth: Array | None,
) -> Record:
    score = float(verdict.scores[view])
    shortfall = float(np.broadcast_to(verdict.shortfall, len(verdict.scores))[view])
    outcome: Outcome = "infeasible" if shortfall > 0 else "scored"
    if not np.isfinite(score + shortfall):
        outcome = "failed"
        score = np.nan
        shortfall = 0.0
    subject = _subject(scorer, verdict.subjects.get(view))
    return Record(
        camera=camera,
        score=score,
        outcome=outcome,
        parts={name: float(values[view]) for name, values in verdict.parts.items()},
        coverage=coverage,
        shortfall=shortfall,
        subject=subject,
        box=tuple(map(float, verdict.boxes[view])) if view in verdict.boxes else None,
        depth=depth,
        focus=None if subject is None else scorer.leads[subject].centre,
    )


def _subject(scorer: PreparedScorer, subject: object) -> int | None:
    if subject is None:
        return None
    if not (isinstance(subject, Integral) and 0 <= int(subject) < len(scorer.leads)):
        raise ValueError(
            f"a subject must be a place in the scorer's list of {len(scorer.leads)} leads; "
            f"{scorer.name} gave {subject!r}"
        )
    return int(subject)


def _coarse_depths(views: Views) -> list[Array | None]:
    if views.depth is None:
        return [None] * len(views)
    height, width = views.cameras.shape
    middles = np.arange(_DEPTH_CELLS) + 0.5
    rows = (middles * height / _DEPTH_CELLS).astype(int)
    columns = (middles * width / _DEPTH_CELLS).astype(int)
    return list(solid_depth(views)[:, rows[:, None], columns])
