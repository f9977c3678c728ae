"""How good a picture of a located thing a view is. It needs depth, and no model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from scene_search.engine.evaluation import TRUST
from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.coverage import solid_depth
from scene_search.protocols.survey import Lead, Survey
from scene_search.protocols.views import Views
from scene_search.support.errors import InputError

_STARTS = 16  # cameras that a lead offers
_DISC = np.mgrid[-1:1:13j, -1:1:13j].reshape(2, -1).T
_DISC = _DISC[np.hypot(*_DISC.T) < 1]
_MIDDLE = np.exp(-1.5 * np.square(_DISC).sum(axis=1))  # the middle of a thing matters most


@dataclass(frozen=True)
class Shot:
    """The picture that is wanted of a thing.

    Attributes:
        fill: its diameter, as a share of the frame's shorter side.
        place: where its middle sits, as shares of the frame from the top left.
    """

    fill: float = 0.6
    place: tuple[float, float] = (0.5, 0.5)

    def __post_init__(self) -> None:
        if not 0.01 <= self.fill <= 4:
            raise InputError(f"fill must be from 0.01 to 4, not {self.fill}")
        if len(self.place) != 2 or not all(0 <= share <= 1 for share in self.place):
            raise InputError(f"place must be two shares from 0 to 1, not {self.place}")

    @classmethod
    def taken_by(cls, camera: Cameras, centre: Array, radius: float) -> Shot | None:
        """How one camera frames a sphere; None if its middle is out of the frame."""
        place, fill = (part[0] for part in outline(camera, centre, radius))
        if not ((place >= 0) & (place <= 1)).all():
            return None
        return cls(float(np.clip(fill, 0.01, 4)), (float(place[0]), float(place[1])))

    def cameras(self, survey: Survey, photos: Cameras, centre: Array, radius: float) -> Cameras:
        """Cameras where `photos` were taken, as near to this shot of a sphere as can be trusted."""
        assert survey.coverage
        photos, space = photos[:_STARTS], survey.space
        positions, zoom = photos.positions, np.ones(len(photos))
        for _ in range(2):  # off centre, the size depends a little on the turn
            cameras = space.aim(positions, centre, zoom, self.place)
            zoom = zoom * self.fill / np.nan_to_num(outline(cameras, centre, radius)[1], nan=1)
        # A lens wider than the photos' is only for a thing that would overflow the frame, and one
        # much longer would show their pixels.
        widest = np.clip(zoom * max(space.size) / min(space.size) * 0.8 / self.fill, 0.7, 1)
        angle = 2 * np.tan(np.radians(space.fov) / 2) * min(space.size) / space.size[1]
        zoom = np.clip(zoom, widest, max(angle / survey.coverage.narrowest, 1))
        chosen = list(space.aim(positions, centre, zoom, self.place))

        # At the edge of what was photographed: close in, then give way to the photo's own framing.
        theirs = np.nan_to_num(outline(space.level(photos), centre, radius)[0], nan=0.5).clip(0, 1)
        pending = np.flatnonzero(survey.coverage(Cameras.concatenate(chosen)) < TRUST)
        for closer, share in (1.4, 0), (1.4, 0.5), (1.8, 0.5), (1.4, 1), (0, 1):
            if len(pending):
                place = np.multiply(self.place, 1 - share) + share * theirs[pending]
                tried = space.aim(
                    positions[pending], centre, np.maximum(zoom[pending] * closer, 1), place
                )
                for i, camera in zip(pending, tried, strict=True):
                    chosen[i] = camera
                pending = pending[survey.coverage(tried) < TRUST]
        return Cameras.concatenate(chosen)

    def misses(self, camera: Cameras, centre: Array, radius: float) -> dict[str, str]:
        """By attribute, words for where one camera's framing of a sphere is plainly not this."""
        place, fill = (part[0] for part in outline(camera, centre, radius))
        misses = {}
        if not 0.8 <= fill / self.fill <= 1.25:
            misses["fill"] = f"a fill of {fill:.2f}, not {self.fill:g}"
        if np.hypot(*(place - self.place)) > 0.1:
            misses["place"] = f"its middle at ({place[0]:.2f}, {place[1]:.2f})"
        return misses

    def fit(self, cameras: Cameras, lead: Lead) -> Array:
        """(N,) from 0 to 1: how nearly each camera gives the lead this size and place."""
        place, fill = outline(cameras, lead.centre, lead.radius)
        aside = np.square(place - self.place).sum(axis=1) / 0.15**2
        return np.nan_to_num(np.exp(-aside / 2) / (1 + np.square(np.log(fill / self.fill) / 0.5)))


def clarity(views: Views, centre: Array, radius: float) -> Array:
    """(N,) from 0 to 1: how fully each view shows a sphere, with nothing in the way."""
    clear, shown = exposure(views, centre, radius)
    distance = views.cameras.project(centre[None])[1][..., None]
    looming = (solid_depth(views) < 0.6 * distance).mean(axis=(1, 2))
    return clear**4 * np.minimum(shown / 0.5, 1) ** 0.5 * (1 - 0.5 * looming)


def exposure(views: Views, centre: Array, radius: float) -> tuple[Array, Array]:
    """The shares (N,) of a sphere's disc that are unobstructed, and that show a surface in it."""
    cameras, depth = views.cameras, solid_depth(views)
    middles, distance = (part[:, 0] for part in cameras.project(centre[None]))
    distance = np.where(distance > 0, distance, np.nan)[:, None]
    pixels = middles[:, None] + _DISC * (cameras.focal * radius / distance)[:, None]
    inside: Any = ((pixels >= 0) & (pixels < cameras.size[:, None])).all(axis=-1)
    x, y = np.moveaxis(np.where(inside[..., None], pixels, 0).astype(int), -1, 0)
    behind = (depth[np.arange(len(views))[:, None], y, x] - distance) / radius
    hidden = behind < np.maximum(-1.15, -0.35 * distance / radius)
    clear, shown = (
        np.average(inside & test, axis=1, weights=_MIDDLE) for test in (~hidden, abs(behind) < 1.15)
    )
    return clear, shown


def outline(cameras: Cameras, centre: Array, radius: float) -> tuple[Array, Array]:
    """A sphere's place (N, 2) and fill (N,) in each frame; NaN if it is behind the camera."""
    pixels, depth = (part[:, 0] for part in cameras.project(centre[None]))
    across = 2 * radius * cameras.focal[:, 1] / np.where(depth > 0, depth, np.nan)
    return pixels / cameras.size, across / cameras.size.min(axis=1)


def boxes_of(cameras: Cameras, lead: Lead) -> list[list[float]]:
    """Left, top, right and bottom of a lead in each frame, as shares of it."""
    place, fill = outline(cameras, lead.centre, lead.radius)
    half = fill[:, None] * cameras.size.min(axis=1, keepdims=True) / cameras.size / 2
    return np.nan_to_num(np.hstack([place - half, place + half])).clip(0, 1).tolist()
