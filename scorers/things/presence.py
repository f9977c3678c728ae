"""Whether located things are in a view, and how many. Views are judged by depth, with no model."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.protocols.coverage import solid_depth
from scene_search.protocols.scorer import Criterion, Mark, Verdict
from scene_search.protocols.survey import Lead, Survey
from scene_search.protocols.views import Views
from scorers.things.framing import boxes_of, exposure, outline
from scorers.things.scorer import Object


class _Presence(Criterion):
    """`options` are those of `Object`. Its `most` is how many instances are located."""

    _most, _crowd = 5, False

    def __init__(self, text: str | None = None, **options: Any) -> None:
        options.setdefault("most", self._most)
        self._object = Object(text, **options)
        self._object.crowd = self._crowd

    @property
    def name(self) -> str:
        return self._object.name.replace("object", type(self).__name__.lower(), 1)

    @property
    def settings(self) -> dict[str, Any]:
        return self._object.settings

    @property
    def things(self) -> Sequence[Lead]:
        """What was located."""
        return self._object.located

    def prepare(self, survey: Survey) -> Criterion:
        ready = copy.copy(self)
        ready._object = self._object.prepare(survey)
        ready.looks = ready._object.looks
        if self._crowd and len(ready.things) == (most := self._object.most):
            ready.notes = [f"{self.name} locates up to {most}, found as many, and may miss more."]
        ready._adopt()
        return ready

    def marks(self, view: Views) -> list[Mark]:
        shown = [
            x for x, share in zip(self.things, self._each(view), strict=True) if share[0] > 0.4
        ]
        return [Mark(self.name, box=boxes_of(view.cameras, lead)[0]) for lead in shown]

    def _adopt(self) -> None:
        self.leads, self.answers = self.things, None if self.things else []

    def _each(self, views: Views) -> Array:
        """(things, N) from 0 to 1."""
        return np.reshape([self._one(views, lead) for lead in self.things], (-1, len(views)))

    def _one(self, views: Views, lead: Lead) -> Array:
        raise NotImplementedError


class Include(_Presence):
    """From 0 to 1: how fully the thing is in view. It wants a quarter of the frame across."""

    passing = 0.5

    def explain(self, views: Views) -> Verdict:
        if not len(each := self._each(views)):
            return Verdict(np.zeros(len(views)))
        boxes = {
            i: boxes_of(views.cameras[i], self.things[k])[0]
            for i, k in enumerate(each.argmax(axis=0))
            if each[k, i] > 0.1
        }
        return Verdict(each.max(axis=0), boxes=boxes)

    def _one(self, views: Views, lead: Lead) -> Array:
        clear, shown = exposure(views, lead.centre, lead.radius)
        fill = np.nan_to_num(outline(views.cameras, lead.centre, lead.radius)[1])
        return clear**2 * np.minimum(shown / 0.3, 1) * np.minimum(fill / 0.25, 1)


class Exclude(_Presence):
    """1 if no part of the thing is in view, falling towards 0 as it fills the frame."""

    passing = 1.0
    _most, _crowd = 12, True  # missing one is worse than avoiding a lookalike

    def explain(self, views: Views) -> Verdict:
        return Verdict(1 / (1 + 10 * np.sqrt(self._mask(views).mean(axis=(1, 2)))))

    def marks(self, view: Views) -> list[Mark]:
        return [Mark(self.name, mask) for mask in self._mask(view) if mask.any()]

    def _adopt(self) -> None:
        if not self.things:
            self.notes = [f"{self.name} found no such thing, so it excludes nothing."]
            warnings.warn(self.notes[0], stacklevel=2)

    def _mask(self, views: Views) -> Array:
        """(N, H, W) the pixels whose surface lies in a thing's sphere, with room for corners."""
        depth, cameras = solid_depth(views), views.cameras
        solid = np.isfinite(depth)
        points = np.where(solid, depth, 0)[..., None] * cameras.rays()
        mask = np.zeros_like(solid)
        for lead in self.things:
            apart = points - (lead.centre - cameras.positions)[:, None, None]
            mask |= np.einsum("...i,...i", apart, apart) < (1.3 * lead.radius) ** 2
        return mask & solid


class Count(_Presence):
    """How many of the things are in view. One that is partly hidden counts in part."""

    passing = 1.0
    _most, _crowd = 24, True

    def __call__(self, views: Views) -> Array:
        return self._each(views).sum(axis=0)

    def _adopt(self) -> None:
        self.answers = None if self.things else []

    def _one(self, views: Views, lead: Lead) -> Array:
        clear, shown = exposure(views, lead.centre, lead.radius)
        fill = np.nan_to_num(outline(views.cameras, lead.centre, lead.radius)[1])
        known = self._object.familiarity(views.cameras, lead)  # a face has a side that it shows
        signs = (clear - 0.3) / 0.4, shown / 0.15, fill / 0.02 - 0.5, (known - 0.1) / 0.2
        return np.clip(signs, 0, 1).min(axis=0)
