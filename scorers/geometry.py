"""Criteria on depth alone. They need no model."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scene_search.geometry.cameras import spread_out
from scene_search.protocols.coverage import solid_depth
from scene_search.protocols.scorer import Criterion, Mark, Verdict
from scene_search.protocols.survey import Lead, Survey
from scene_search.protocols.views import Renderer, Views, render
from scene_search.support.errors import InputError


class Distance(Criterion):
    """Minus the relative error of the subject's distance, so 0 is exact.

    The subject's distance is the median z-depth of what is solid in the middle third of the frame.

    Args:
        distance: in world units.
        tolerance: the relative error that passes as a constraint.
    """

    def __init__(self, distance: float, tolerance: float = 0.1) -> None:
        if not (0 < distance < math.inf and tolerance >= 0):
            raise InputError(f"a distance must be positive and finite, not {distance}")
        self.distance, self.passing = distance, -tolerance

    @property
    def name(self) -> str:
        return f"distance:{self.distance:g}"

    def explain(self, views: Views) -> Verdict:
        height, width = views.cameras.shape
        rows, columns = (slice(n // 3, n - n // 3) for n in (height, width))
        solids = (depth[np.isfinite(depth)] for depth in solid_depth(views)[:, rows, columns])
        found = np.array([np.median(solid) if len(solid) else np.nan for solid in solids], float)
        return Verdict(-np.abs(found / self.distance - 1), {"subject distance": found})


class Visible(Criterion):
    """1 if a point (3,) of the world is in the frame with nothing in front of it, or else 0.

    Args:
        slack: the share of the way by which a surface may be nearer. It lets a point that lies on
            a surface be seen.
    """

    passing = 1.0

    def __init__(self, point: ArrayLike, slack: float = 0.02) -> None:
        self.point, self.slack = np.asarray(point, float), slack
        if self.point.shape != (3,) or not np.isfinite(self.point).all():
            raise InputError(f"a point must be three finite numbers, not {point!r}")
        self._scene: Renderer | None = None

    @property
    def name(self) -> str:
        return f"{type(self).__name__.lower()}:{','.join(f'{v:g}' for v in self.point)}"

    @property
    def settings(self) -> dict[str, float]:
        return {"slack": self.slack}

    def prepare(self, survey: Survey) -> Visible:
        ready = copy.copy(self)
        ready._scene, starts = survey.scene, survey.starts
        if (
            len(starts)
            and not ready.explain(render(survey.scene, starts.resized((1, 1)))).scores.any()
        ):
            ready.leads = self._turned(survey)
        return ready

    def explain(self, views: Views) -> Verdict:
        cameras, depth = views.cameras, solid_depth(views)
        pixels, distance = (part[:, 0] for part in cameras.project(self.point[None]))
        seen: Any = ((pixels >= 0) & (pixels < cameras.size)).all(axis=1)
        x, y = pixels[seen].astype(int).T
        nearest = depth[seen, y, x]
        if self._scene is not None and seen.any():  # the point's own ray, not its pixel's
            principal = cameras.principal[seen] - pixels[seen] + 0.5
            ray = cameras[seen].replace(size=(1, 1), principal=principal)
            nearest = solid_depth(render(self._scene, ray))[:, 0, 0]
        seen[seen] = nearest >= (1 - self.slack) * distance[seen]
        return Verdict(seen.astype(float))

    def marks(self, view: Views) -> list[Mark]:
        place = view.cameras.project(self.point[None])[0][0, 0] / view.cameras.size[0]
        inside = ((place >= 0) & (place <= 1)).all()
        return [Mark(self.name, box=[*(place - 0.015), *(place + 0.015)])] if inside else []

    def _turned(self, survey: Survey) -> list[Lead]:
        positions = survey.starts[spread_out(survey.starts, 16)].positions
        radius = self.slack * float(np.linalg.norm(positions - self.point, axis=1).mean())
        return [Lead(self.point, radius, 1.0, survey.space.aim(positions, self.point))]


class Hidden(Visible):
    """1 if the point is out of the frame or behind something, or else 0."""

    def explain(self, views: Views) -> Verdict:
        return Verdict(1 - super().explain(views).scores)

    def _turned(self, survey: Survey) -> list[Lead]:
        return []
