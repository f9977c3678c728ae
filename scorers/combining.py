"""Combining criteria whose scales are unknown, and hard constraints."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.protocols.scorer import Criterion, Mark, ScorerLike, Sum, Verdict, as_scorer
from scene_search.protocols.survey import Survey
from scene_search.protocols.views import Views, render
from scene_search.support.errors import InputError
from scene_search.support.identity import digest

_SAMPLE = 32  # starting views over which a spread is measured


class Blend(Criterion):
    """A sum in which each part is first divided by its spread over the starting views.

    In `Blend(a + 2 * b - c)`, b counts twice as much as a whatever their units, and c is minimised.
    """

    def __init__(self, *scorers: ScorerLike) -> None:
        self._sum = Sum([(1.0, scorer) for scorer in scorers])
        self.size = self._sum.size

    @property
    def name(self) -> str:
        return f"blend({self._sum.name})"

    def __call__(self, views: Views) -> Array:
        raise InputError("a Blend must see the scene first: use search, or prepare(survey)")

    def prepare(self, survey: Survey) -> Criterion:
        ready: Any = self._sum.prepare(survey)
        parts = [_Sampled(part) for _, part in ready.terms]
        starts = survey.starts[spread_out(survey.starts, _SAMPLE)]
        if survey.coverage and len(starts):  # the search shows the others to no scorer
            starts = starts[survey.coverage(starts) >= survey.trust]
        scores = list(_scores([part.sample for part in parts], survey, starts))
        flat = [i for i, part in enumerate(parts) if part.weighs and not _spread(scores[i])]
        if flat:  # a part may be the same in every photo, and still vary elsewhere
            random = survey.space.sample(_SAMPLE, np.random.default_rng(0))
            others = Cameras.concatenate([*(lead.cameras[:2] for lead in ready.leads), random])
            others = others[: max(survey.allowance - ready.looks, 0) // 2]
            parts[flat[0]].looks += len(others)
            for i, row in zip(flat, _scores([parts[i] for i in flat], survey, others), strict=True):
                scores[i] = np.append(scores[i], row)
                if not _spread(scores[i]):
                    note = f"{parts[i].name} did not vary in the views sampled, so it is unscaled."
                    parts[i].notes = [*parts[i].notes, note]
        each = zip(ready.terms, parts, scores, strict=True)
        return Sum([(weight / (_spread(row) or 1), part) for (weight, _), part, row in each])


class _Sampled(Criterion):
    """A part of a blend. Starting views that gave its spread are not shown to it a second time."""

    def __init__(self, scorer: Criterion) -> None:
        self._scorer, self._verdicts = scorer, dict[str, tuple[str, Verdict]]()
        for name in ("leads", "answers", "looks", "size", "notes", "weighs"):
            setattr(self, name, getattr(scorer, name))

    @property
    def name(self) -> str:
        return self._scorer.name

    @property
    def settings(self) -> dict[str, Any]:
        return self._scorer.settings

    @property
    def constraints(self) -> Sequence[Criterion]:
        return self._scorer.constraints

    def prepare(self, survey: Survey) -> Criterion:
        return self._scorer.prepare(survey)

    def marks(self, view: Views) -> list[Mark]:
        return self._scorer.marks(view)

    def sample(self, views: Views) -> Array:
        """(N,) scores. The verdicts are kept, by camera, with a digest of the picture."""
        verdict = self._scorer.explain(views)
        for camera, color, one in zip(views.cameras, views.color, verdict.split(), strict=True):
            self._verdicts[digest(camera.arrays())] = digest(color), one
        return verdict.scores

    def explain(self, views: Views) -> Verdict:
        verdicts = {}
        for i, camera in enumerate(views.cameras if self._verdicts else ()):
            kept = self._verdicts.pop(digest(camera.arrays()), None)
            if kept and kept[0] == digest(views.color[i]):
                verdicts[i] = kept[1]
        if not verdicts:
            return self._scorer.explain(views)
        if rest := [i for i in range(len(views)) if i not in verdicts]:
            verdicts.update(zip(rest, self._scorer.explain(views[rest]).split(), strict=True))
        return Verdict.join([verdicts[i] for i in range(len(views))])


def _scores(parts: Sequence[Callable[[Views], Array]], survey: Survey, cameras: Cameras) -> Array:
    """(parts, N), a batch at a time so that parts share their models' work."""
    batches = (render(survey.scene, cameras[i : i + 8]) for i in range(0, len(cameras), 8))
    scores = ([part(views) for part in parts] for views in batches)
    return np.hstack([np.empty((len(parts), 0)), *scores])


def _spread(scores: Array) -> float:
    """The standard deviation; 0 if it is only rounding."""
    finite = scores[np.isfinite(scores)]
    spread = float(finite.std()) if len(finite) else 0.0
    return spread if spread > 1e-6 * np.abs(finite).max(initial=0) else 0.0


class Require(Criterion):
    """A hard constraint: add it to any scorer, and no view that breaks it is returned.

    With neither bound, it asks for what the scorer itself calls passing.
    """

    weighs = False

    def __init__(
        self, scorer: ScorerLike, at_least: float | None = None, at_most: float | None = None
    ) -> None:
        self.scorer = scorer = as_scorer(scorer)
        if at_least is None and at_most is None and (at_least := scorer.passing) is None:
            raise InputError(f"say how much {scorer.name} is required: at least, or at most")
        self.at_least = -math.inf if at_least is None else float(at_least)
        self.at_most = math.inf if at_most is None else float(at_most)
        if not self.at_least <= self.at_most:
            raise InputError(f"no score is at least {at_least} and at most {at_most}")
        self.looks, self.size, self.notes = scorer.looks, scorer.size, scorer.notes
        if at_least is not None:
            self.leads, self.answers = scorer.leads, scorer.answers

    @property
    def name(self) -> str:
        bounds = ((">=", self.at_least), ("<=", self.at_most))
        text = "".join(f" {sign} {bound:g}" for sign, bound in bounds if math.isfinite(bound))
        return f"require({self.scorer.name}{text})"

    @property
    def settings(self) -> dict[str, Any]:
        return self.scorer.settings

    @property
    def constraints(self) -> Sequence[Criterion]:
        return [self]

    def prepare(self, survey: Survey) -> Require:
        low, high = (b if math.isfinite(b) else None for b in (self.at_least, self.at_most))
        return Require(self.scorer.prepare(survey), low, high)

    def explain(self, views: Views) -> Verdict:
        verdict = self.scorer.explain(views)
        with np.errstate(invalid="ignore"):
            short = np.maximum(self.at_least - verdict.scores, verdict.scores - self.at_most)
        return Verdict(
            np.zeros(len(views)),
            {self.scorer.name: verdict.scores} | verdict.parts,
            verdict.subjects if self.leads else {},
            np.where(np.isfinite(verdict.scores), short.clip(0), np.nan) + verdict.shortfall,
        )

    def marks(self, view: Views) -> list[Mark]:
        return self.scorer.marks(view)
