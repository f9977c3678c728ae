"""How each member of a weighted sum of scorers follows from those of its terms.

A term with a positive weight is wanted. Only those give the sum leads, evidence and a goal, since
a search should not start from a thing that it is told to avoid.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.protocols.verdict import Goal, Lead, Mark, Verdict
from scene_search.protocols.views import Views


class Term(Protocol):
    """What a sum reads of each of its PreparedScorers."""

    @property
    def name(self) -> str: ...
    @property
    def explain(self) -> Callable[[Views], Verdict]: ...
    @property
    def marks(self) -> Callable[[Views], Sequence[Mark]]: ...
    @property
    def settings(self) -> Mapping[str, Any]: ...
    @property
    def leads(self) -> tuple[Lead, ...]: ...
    @property
    def goal(self) -> Goal: ...
    @property
    def constraint_only(self) -> bool: ...


Terms = Sequence[tuple[float, Term]]


def name(terms: Terms) -> str:
    """Write `terms` out as a formula."""
    return " + ".join(
        term.name if weight == 1 else f"{weight:g} * {term.name}" for weight, term in terms
    )


def settings(terms: Terms) -> dict[str, Any]:
    """Gather the settings of `terms`, under their names."""
    gathered = dict[str, Any]()
    for _, term in terms:
        if term.settings:
            gathered[_unused(term.name, gathered)] = term.settings
    return gathered


def marks(terms: Terms, view: Views) -> list[Mark]:
    """Gather the marks of all `terms` for one `view`."""
    return [mark for _, term in terms for mark in term.marks(view)]


def leads(terms: Terms) -> tuple[Lead, ...]:
    """Gather the leads of the wanted `terms`, in order."""
    return tuple(lead for weight, term in terms if weight > 0 for lead in term.leads)


def threshold(terms: Terms, thresholds: Sequence[float | None]) -> float | None:
    """Scale a target or passing score to the sum, if one wanted term makes the whole score.

    With several, one could make up for another, so no total says that each has been met.

    Args:
        terms: the sum.
        thresholds: each term's own.
    """
    scoring = [
        (weight, own)
        for (weight, term), own in zip(terms, thresholds, strict=True)
        if weight and not term.constraint_only
    ]
    if len(scoring) != 1:
        return None
    weight, own = scoring[0]
    return weight * own if weight > 0 and own is not None else None


def goal(terms: Terms) -> Goal:
    """Choose among the goals of the wanted `terms`: one that cannot be met, or else the first."""
    goals = [
        replace(term.goal, subjects=tuple(first_lead + each for each in term.goal.subjects))
        for weight, term, first_lead in _numbered(terms)
        if weight > 0 and term.goal != Goal()
    ]
    hopeless = [each for each in goals if each.stop]
    return next(iter(hopeless or goals), Goal())


def explain(terms: Terms, views: Views) -> Verdict:
    """Add up the verdicts of `terms` on `views`. The first to name a subject or a box is heard."""
    total = np.zeros(len(views))
    shortfall = np.zeros(len(views))
    parts = dict[str, Array]()
    subjects = dict[int, int]()
    boxes = dict[int, Sequence[float]]()
    grouped = bool(goal(terms).subjects)
    for weight, term, first_lead in _numbered(terms):
        verdict = term.explain(views)
        with np.errstate(invalid="ignore"):  # zero times infinity fails the view
            total += weight * verdict.scores
        shortfall += verdict.shortfall
        if not term.constraint_only:
            parts[_unused(term.name, parts)] = verdict.scores
        for part, scores in verdict.parts.items():
            parts.setdefault(part, scores)
        if weight > 0:
            boxes = {**verdict.boxes, **boxes}
        # Where views are ranked by subject, a term with no such goal must not claim them.
        if weight > 0 and (term.goal.subjects or not grouped):
            for view, subject in verdict.subjects.items():
                subjects.setdefault(view, first_lead + subject)
    return Verdict(total, parts, subjects, shortfall, boxes)


def _numbered(terms: Terms) -> Iterator[tuple[float, Term, int]]:
    """Each weight and term, with the place of that term's first lead among the sum's."""
    first_lead = 0
    for weight, term in terms:
        yield weight, term, first_lead
        if weight > 0:
            first_lead += len(term.leads)


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    """Two parts may share a name, as all lambdas do."""
    return f"{name} {len(taken) + 1}" if name in taken else name
