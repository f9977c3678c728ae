"""Adding up criteria whose scales are unknown."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.protocols.scorer import Combination, PreparedScorer, ScorerLike, Sum, prepare
from scene_search.protocols.survey import Survey
from scene_search.protocols.verdict import Lead, Verdict
from scene_search.protocols.views import Views
from scene_search.support.errors import InputError
from scene_search.support.identity import digest
from scene_search.support.progress import check_cancelled

# These were chosen by hand. A spread from 32 views is good to about an eighth.
_SAMPLE = 32
_CAMERAS_PER_LEAD = 2  # that are tried, for a part that is the same in every starting view
_ALLOWANCE_PARTS = 2  # such a part may use half of what is left of the allowance
_BATCH = 8  # views that are rendered together, so that parts share their models' work
_ROUNDING = 1e-6  # a smaller spread, relative to the scores, is none


class Blend(Combination):
    """A sum in which each part is first divided by its spread over the starting views.

    In `Blend(a + 2 * b - c)`, b counts twice as much as a whatever their units, and c is minimised.

    Args:
        scorers: they are added up, and each term of that sum is a part.
    """

    def __init__(self, *scorers: ScorerLike) -> None:
        super().__init__(Sum([(1.0, scorer) for scorer in scorers]))

    def combine(self, parts: Sequence[PreparedScorer]) -> PreparedScorer:
        (total,) = parts
        return replace(total, name=f"blend({total.name})", explain=_refuse, terms=())

    def prepare(self, survey: Survey) -> PreparedScorer:
        total = prepare(self.parts[0], survey)
        terms = [term for _, term in total.terms]
        samplers = [_Sampler(term) for term in terms]
        scores = _scores([each.sample for each in samplers], survey, _sample_starts(survey))

        # A part may be the same in every photo, and still vary elsewhere.
        flat = [i for i, term in enumerate(terms) if _is_flat(term, scores[i])]
        allowance = max(survey.allowance - total.looks, 0) // _ALLOWANCE_PARTS if flat else 0
        others = _sample_elsewhere(survey, total.leads)[:allowance]
        for i, more in zip(flat, _scores([terms[i] for i in flat], survey, others), strict=True):
            scores[i] = np.append(scores[i], more)
        notes = [
            f"{terms[i].name} did not vary in the views sampled, so it is unscaled."
            for i in flat
            if _is_flat(terms[i], scores[i])
        ]
        scaled = [
            (weight / (_spread(sampled) or 1), replace(term, explain=sampler.explain))
            for (weight, term), sampler, sampled in zip(total.terms, samplers, scores, strict=True)
        ]
        return Sum(scaled).as_prepared(
            prepare=self.prepare, looks=total.looks + len(others), notes=(*total.notes, *notes)
        )


class _Sampler:
    """Scores starting views for a spread, and spares the scorer a second look at each."""

    def __init__(self, scorer: PreparedScorer) -> None:
        self._scorer = scorer
        self._kept = dict[str, tuple[str, Verdict]]()  # by camera, with a digest of the picture

    def sample(self, views: Views) -> Array:
        verdict = self._scorer.explain(views)
        for camera, color, one in zip(views.cameras, views.color, verdict.split(), strict=True):
            self._kept[digest(camera.arrays())] = digest(color), one
        return verdict.scores

    def explain(self, views: Views) -> Verdict:
        verdicts = self._take_kept(views) if self._kept else {}
        if not verdicts:
            return self._scorer.explain(views)
        rest = [i for i in range(len(views)) if i not in verdicts]
        if rest:
            verdicts.update(zip(rest, self._scorer.explain(views[rest]).split(), strict=True))
        return Verdict.join([verdicts[i] for i in range(len(views))])

    def _take_kept(self, views: Views) -> dict[int, Verdict]:
        verdicts = {}
        for i, camera in enumerate(views.cameras):
            kept = self._kept.pop(digest(camera.arrays()), None)
            if kept and kept[0] == digest(views.color[i]):
                verdicts[i] = kept[1]
        return verdicts


def _refuse(views: Views) -> Verdict:
    raise InputError("a Blend must see the scene first: use search, or prepare(survey)")


def _sample_starts(survey: Survey) -> Cameras:
    """Starting views, evenly spread. No scorer is shown untrusted ones, so those are left out."""
    starts = survey.starts[spread_out(survey.starts, _SAMPLE)]
    if survey.scene.visibility is None or not len(starts):
        return starts
    return starts[survey.scene.coverage(starts) >= survey.trust]


def _sample_elsewhere(survey: Survey, leads: Sequence[Lead]) -> Cameras:
    hinted = [lead.cameras[:_CAMERAS_PER_LEAD] for lead in leads]
    random = survey.space.sample(_SAMPLE, np.random.default_rng(0))
    return Cameras.concatenate([*hinted, random])


def _scores(
    scorers: Sequence[Callable[[Views], Array]], survey: Survey, cameras: Cameras
) -> list[Array]:
    """Each scorer's scores (N,) for the views from `cameras`."""
    columns = [np.empty((len(scorers), 0))]
    for batch in cameras.batches(_BATCH):
        check_cancelled()
        views = survey.scene.render(batch)
        columns.append(np.array([scorer(views) for scorer in scorers]))
    return list(np.hstack(columns))


def _is_flat(term: PreparedScorer, scores: Array) -> bool:
    return not term.constraint_only and not _spread(scores)


def _spread(scores: Array) -> float:
    """The standard deviation of the finite scores; 0 if it is only rounding."""
    finite = scores[np.isfinite(scores)]
    spread = float(finite.std()) if len(finite) else 0.0
    return spread if spread > _ROUNDING * np.abs(finite).max(initial=0) else 0.0
