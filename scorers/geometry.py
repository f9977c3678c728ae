"""Criteria on depth alone. They need no model."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.protocols.scene import OpenScene
from scene_search.protocols.scorer import Criterion, PreparedScorer
from scene_search.protocols.survey import Survey
from scene_search.protocols.verdict import Lead, Mark, Verdict
from scene_search.protocols.views import Views, solid_depth
from scene_search.support.errors import InputError

_AIMED_STARTS = 16  # cameras that are turned towards a point that no starting view shows
_MARK_RADIUS = 0.015  # of the box that is drawn at a point, as a share of the frame


class Distance(Criterion):
    """Minus the relative error of the subject's distance, so 0 is exact.

    The subject's distance is the median z-depth of what is solid in the middle third of the frame.

    Args:
        distance: in world units.
        tolerance: the relative error that passes as a constraint.
    """

    def __init__(self, distance: float, tolerance: float = 0.1) -> None:
        if not 0 < distance < math.inf:
            raise InputError(f"a distance must be positive and finite, not {distance}")
        if not tolerance >= 0:
            raise InputError(f"a tolerance must be 0 or more, not {tolerance}")
        self.distance = distance
        self.passing = -tolerance

    @property
    def name(self) -> str:
        return f"distance:{self.distance:g}"

    def explain(self, views: Views) -> Verdict:
        rows, columns = (slice(side // 3, side - side // 3) for side in views.cameras.shape)
        middles = solid_depth(views)[:, rows, columns]
        solids = [depth[np.isfinite(depth)] for depth in middles]
        found = np.array([np.median(solid) if len(solid) else np.nan for solid in solids], float)
        return Verdict(-np.abs(found / self.distance - 1), {"subject distance": found})


class Visible(Criterion):
    """1 if a point of the world is in the frame with nothing in front of it, or else 0.

    Args:
        point: (3,) in the world.
        slack: the share of the way by which a surface may be nearer. It lets a point that lies on
            a surface be seen.
    """

    passing = 1.0
    _wanted_in_view = True

    def __init__(self, point: ArrayLike, slack: float = 0.02) -> None:
        self.point = np.asarray(point, float)
        self.slack = slack
        if self.point.shape != (3,) or not np.isfinite(self.point).all():
            raise InputError(f"a point must be three finite numbers, not {point!r}")

    @property
    def name(self) -> str:
        return f"{type(self).__name__.lower()}:{','.join(f'{v:g}' for v in self.point)}"

    @property
    def settings(self) -> dict[str, float]:
        return {"slack": self.slack}

    def prepare(self, survey: Survey) -> PreparedScorer:
        explain = partial(self._explain, survey.scene)
        if not (self._wanted_in_view and len(survey.starts)):
            return self.as_prepared(explain=explain)
        shown = explain(survey.scene.render(survey.starts.resized((1, 1)))).scores.any()
        return self.as_prepared(explain=explain, leads=[] if shown else [self._lead(survey)])

    def explain(self, views: Views) -> Verdict:
        return self._explain(None, views)

    def marks(self, view: Views) -> list[Mark]:
        pixel = view.cameras.project(self.point[None])[0][0, 0]
        place = pixel / view.cameras.size[0]
        if not ((place >= 0) & (place <= 1)).all():
            return []
        return [Mark(self.name, box=[*(place - _MARK_RADIUS), *(place + _MARK_RADIUS)])]

    def _explain(self, scene: OpenScene | None, views: Views) -> Verdict:
        """With a scene, the point's own ray is traced. Without, its pixel's depth must do."""
        cameras = views.cameras
        pixels, distance = (part[:, 0] for part in cameras.project(self.point[None]))
        framed = np.flatnonzero(((pixels >= 0) & (pixels < cameras.size)).all(axis=1))
        if scene is not None and len(framed):
            nearest = _depth_through(scene, cameras[framed], pixels[framed])
        else:
            x, y = pixels[framed].astype(int).T
            nearest = solid_depth(views)[framed, y, x]
        seen = np.zeros(len(views), bool)
        seen[framed] = nearest >= (1 - self.slack) * distance[framed]
        return Verdict((seen == self._wanted_in_view).astype(float))

    def _lead(self, survey: Survey) -> Lead:
        positions = survey.starts[spread_out(survey.starts, _AIMED_STARTS)].positions
        distance = float(np.linalg.norm(positions - self.point, axis=1).mean())
        return Lead(self.point, self.slack * distance, 1.0, survey.space.aim(positions, self.point))


class Hidden(Visible):
    """1 if a point is out of the frame or behind something, or else 0. See `Visible`."""

    _wanted_in_view = False


def _depth_through(scene: OpenScene, cameras: Cameras, pixels: Array) -> Array:
    """(N,) the solid depth along the ray through one place (N, 2) in each camera's frame."""
    rays = cameras.replace(size=(1, 1), principal=cameras.principal - pixels + 0.5)
    return solid_depth(scene.render(rays))[:, 0, 0]
