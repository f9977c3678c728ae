"""Whether located things are in a view, and how many. Views are judged by depth, with no model."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.protocols.scorer import Criterion, PreparedScorer
from scene_search.protocols.survey import Survey
from scene_search.protocols.verdict import Mark, Verdict
from scene_search.protocols.views import Views, solid_depth
from scene_search.support.errors import InputError
from scorers.things.located import Located, Thing
from scorers.things.scorer import Object
from scorers.things.spheres import box, outline, showing

# These were chosen by hand. benchmarks/criteria.py checks them against exact masks.
_LEAST_MARKED = 0.4  # the presence at which a thing is marked on a view
_LEAST_EVIDENCE = 0.1  # and that at which its box is given to the strategy
_INCLUDED_SOLID = 0.3  # the share of its disc that an included thing need fill
_INCLUDED_FILL = 0.25  # and the share of the frame's shorter side that it need span
_EXCLUDED_RADII = 1.3  # a surface this near a thing's centre is part of it; corners stick out
_EXCLUSION_STEEPNESS = 10  # a hundredth of the frame then halves the score
# A thing's count rises from 0 to 1 as each measure rises from a floor by a span.
_COUNTED_CLEAR = (0.3, 0.4)
_COUNTED_SOLID = (0, 0.15)
_COUNTED_FILL = (0.01, 0.02)
_COUNTED_FAMILIARITY = (0.1, 0.2)  # a face has a side that it shows


class _Presence(Criterion):
    """Locates things once, and then judges each view by which of them it shows."""

    _most: int  # instances that are located, by default
    _crowd: bool  # see Object.locate

    def __init__(self, text: str | None = None, **options: Any) -> None:
        """Look for what `text` describes. The `options` are those of `Object`."""
        options.setdefault("most", self._most)
        self._object = Object(text, **options)

    @property
    def name(self) -> str:
        return f"{type(self).__name__.lower()}:{self._object.label}"

    @property
    def settings(self) -> dict[str, Any]:
        return self._object.settings

    def explain(self, views: Views) -> Verdict:
        raise InputError(f"{self.name} must see the scene first: use search, or prepare(survey)")

    def locate(self, survey: Survey) -> Located:
        """Find the instances in a `survey`'s scene."""
        self._object.check_allowance(survey)
        return self._object.locate(survey, crowd=self._crowd)

    def prepare(self, survey: Survey) -> PreparedScorer:
        located = self.locate(survey)
        notes = []
        most = self._object.most
        if self._crowd and len(located.things) == most:
            notes.append(f"{self.name} locates up to {most}, found as many, and may miss more.")
        scorer = self.as_prepared(
            explain=partial(self._explain, located.things),
            marks=partial(self._marks, located.things),
            settings=self.settings | vars(located.framing),
            looks=located.looks,
            notes=notes,
        )
        return self._finished(scorer, located)

    def _finished(self, scorer: PreparedScorer, located: Located) -> PreparedScorer:
        """The prepared scorer, with what the things mean for the search."""
        raise NotImplementedError

    def _explain(self, things: Sequence[Thing], views: Views) -> Verdict:
        raise NotImplementedError

    def _presence(self, thing: Thing, views: Views) -> Array:
        """(N,) from 0 to 1: how far a thing counts as being in each view."""
        raise NotImplementedError

    def _presences(self, things: Sequence[Thing], views: Views) -> Array:
        return np.reshape([self._presence(thing, views) for thing in things], (-1, len(views)))

    def _marks(self, things: Sequence[Thing], view: Views) -> list[Mark]:
        shown = [thing for thing in things if self._presence(thing, view)[0] > _LEAST_MARKED]
        return [Mark(self.name, box=box(view.cameras, thing)) for thing in shown]


class Include(_Presence):
    """From 0 to 1: how fully the thing is in view. It wants a quarter of the frame across."""

    passing = 0.5
    _most = 5
    _crowd = False

    def _finished(self, scorer: PreparedScorer, located: Located) -> PreparedScorer:
        return replace(scorer, leads=located.things, goal=located.need_any)

    def _explain(self, things: Sequence[Thing], views: Views) -> Verdict:
        if not things:
            return Verdict(np.zeros(len(views)))
        presences = self._presences(things, views)
        boxes = {
            view: box(views.cameras[view], things[best])
            for view, best in enumerate(presences.argmax(axis=0))
            if presences[best, view] > _LEAST_EVIDENCE
        }
        return Verdict(presences.max(axis=0), boxes=boxes)

    def _presence(self, thing: Thing, views: Views) -> Array:
        clear, solid = showing(views, thing)
        filled = np.minimum(solid / _INCLUDED_SOLID, 1)
        return clear**2 * filled * np.minimum(_fill(thing, views) / _INCLUDED_FILL, 1)


class Exclude(_Presence):
    """1 if no part of the thing is in view, falling towards 0 as it fills the frame."""

    passing = 1.0
    _most = 12
    _crowd = True  # missing one is worse than avoiding a lookalike

    def _finished(self, scorer: PreparedScorer, located: Located) -> PreparedScorer:
        if located.things:
            return scorer
        note = f"{self.name} found no such thing, so it excludes nothing."
        warnings.warn(note, stacklevel=2)
        return replace(scorer, notes=(note,))

    def _explain(self, things: Sequence[Thing], views: Views) -> Verdict:
        shares = _mask(things, views).mean(axis=(1, 2))
        return Verdict(1 / (1 + _EXCLUSION_STEEPNESS * np.sqrt(shares)))

    def _marks(self, things: Sequence[Thing], view: Views) -> list[Mark]:
        return [Mark(self.name, mask) for mask in _mask(things, view) if mask.any()]


class Count(_Presence):
    """How many of the things are in view. One that is partly hidden counts in part."""

    passing = 1.0
    _most = 24
    _crowd = True

    def _finished(self, scorer: PreparedScorer, located: Located) -> PreparedScorer:
        return replace(scorer, goal=located.need_any)

    def _explain(self, things: Sequence[Thing], views: Views) -> Verdict:
        return Verdict(self._presences(things, views).sum(axis=0))

    def _presence(self, thing: Thing, views: Views) -> Array:
        clear, solid = showing(views, thing)
        ramps = [
            _ramp(clear, *_COUNTED_CLEAR),
            _ramp(solid, *_COUNTED_SOLID),
            _ramp(_fill(thing, views), *_COUNTED_FILL),
            _ramp(thing.familiarity(views.cameras), *_COUNTED_FAMILIARITY),
        ]
        return np.min(ramps, axis=0)


def _fill(thing: Thing, views: Views) -> Array:
    return np.nan_to_num(outline(views.cameras, thing.centre, thing.radius).fill)


def _ramp(values: Array, floor: float, span: float) -> Array:
    return np.clip((values - floor) / span, 0, 1)


def _mask(things: Sequence[Thing], views: Views) -> Array:
    """(N, H, W) the pixels whose surface lies in a thing's sphere."""
    depth = solid_depth(views)
    solid = np.isfinite(depth)
    points = np.where(solid, depth, 0)[..., None] * views.cameras.rays()
    mask = np.zeros_like(solid)
    for thing in things:
        apart = points - (thing.centre - views.cameras.positions)[:, None, None]
        mask |= np.einsum("...i,...i", apart, apart) < (_EXCLUDED_RADII * thing.radius) ** 2
    return mask & solid
