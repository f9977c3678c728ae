"""Hard constraints."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scene_search.protocols.scorer import Combination, PreparedScorer, ScorerLike, adapt
from scene_search.protocols.verdict import Goal, Verdict
from scene_search.protocols.views import Views
from scene_search.support.errors import InputError


class Require(Combination):
    """A hard constraint: add it to any scorer, and no view that breaks it is returned.

    With neither bound, it asks for what the scorer itself calls passing.

    Args:
        scorer: what is measured.
        at_least: the lowest score that is allowed.
        at_most: the highest.
    """

    def __init__(
        self, scorer: ScorerLike, at_least: float | None = None, at_most: float | None = None
    ) -> None:
        super().__init__(scorer)
        self.at_least = at_least
        self.at_most = at_most
        self._bounds()  # so that a missing or impossible one shows at once

    def combine(self, parts: Sequence[PreparedScorer]) -> PreparedScorer:
        (scorer,) = parts
        low, high = self._bounds(scorer)
        if low == -math.inf:  # it only limits what the scorer likes, so it seeks nothing
            scorer = replace(scorer, leads=(), goal=Goal())
        constraint = replace(
            scorer,
            name=_name(scorer, low, high),
            explain=partial(_explain, scorer, low, high),
            default_target=None,
            passing=None,
            constraint_only=True,
            constraints=(),
            terms=(),
        )
        return replace(constraint, constraints=(constraint,))

    def _bounds(self, scorer: PreparedScorer | None = None) -> tuple[float, float]:
        if self.at_least is None and self.at_most is None:
            scorer = scorer or adapt(self.parts[0])
            if scorer.passing is None:
                raise InputError(f"say how much {scorer.name} is required: at least, or at most")
            return float(scorer.passing), math.inf
        low = -math.inf if self.at_least is None else float(self.at_least)
        high = math.inf if self.at_most is None else float(self.at_most)
        if not low <= high:
            raise InputError(f"no score is at least {self.at_least} and at most {self.at_most}")
        return low, high


def _name(scorer: PreparedScorer, low: float, high: float) -> str:
    bounds = {">=": low, "<=": high}
    text = "".join(f" {sign} {bound:g}" for sign, bound in bounds.items() if math.isfinite(bound))
    return f"require({scorer.name}{text})"


def _explain(scorer: PreparedScorer, low: float, high: float, views: Views) -> Verdict:
    """A score of zero, with the distance outside the bounds as the shortfall."""
    verdict = scorer.explain(views)
    with np.errstate(invalid="ignore"):
        outside = np.maximum(low - verdict.scores, verdict.scores - high).clip(0)
    shortfall = np.where(np.isfinite(verdict.scores), outside, np.nan)
    return Verdict(
        scores=np.zeros(len(views)),
        parts={scorer.name: verdict.scores} | verdict.parts,
        subjects=verdict.subjects if scorer.leads else {},
        shortfall=shortfall + verdict.shortfall,
    )
