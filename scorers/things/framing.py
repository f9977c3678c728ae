"""The picture that is wanted of a thing: how large it is, and where it sits."""

from dataclasses import dataclass

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.coverage import TRUST, narrowest_angle
from scene_search.protocols.survey import Survey
from scene_search.support.errors import InputError
from scorers.things.spheres import Sphere, outline

_FILLS = (0.01, 4)  # the range that may be asked for

# These were chosen by hand, on the captures in docs/performance.md.
_STARTS = 16  # cameras that a thing offers a search
_PLACE_DEVIATION = 0.15  # of the frame: a thing this far from its place scores 0.6
_FILL_DEVIATION = 0.5  # in the logarithm: a thing this much too large or small scores 0.5
_MET_FILLS = (0.8, 1.25)  # times the fill that was asked for; outside this, the result says so
_MET_PLACE = 0.1  # of the frame; likewise
_WIDEST_ZOOM = 0.7  # which is used only for a thing that would overflow the frame
_OVERFLOW = 0.8  # the share of the frame's longer side at which a thing does
# For an untrusted camera, in turn: a factor on the zoom, and how far to give way to the place that
# the thing has in the photo. The last is the photo's own framing.
_RETREATS = ((1.4, 0), (1.4, 0.5), (1.8, 0.5), (1.4, 1), (0, 1))


@dataclass(frozen=True)
class Framing:
    """How a thing should sit in the picture.

    Attributes:
        fill: its diameter, as a share of the frame's shorter side.
        place: where its middle sits, as shares of the frame from the top left.
    """

    fill: float = 0.6
    place: tuple[float, float] = (0.5, 0.5)

    def __post_init__(self) -> None:
        least, most = _FILLS
        if not least <= self.fill <= most:
            raise InputError(f"fill must be from {least} to {most}, not {self.fill}")
        if len(self.place) != 2 or not all(0 <= share <= 1 for share in self.place):
            raise InputError(f"place must be two shares from 0 to 1, not {self.place}")

    @classmethod
    def of_view(cls, camera: Cameras, sphere: Sphere) -> Framing | None:
        """Return how one `camera` frames a `sphere`, or None if its middle is out of the frame."""
        place, fill = outline(camera, sphere.centre, sphere.radius)
        if not ((place >= 0) & (place <= 1)).all():
            return None
        x, y = place[0].tolist()
        return cls(float(np.clip(fill[0], *_FILLS)), (x, y))

    def fit(self, cameras: Cameras, sphere: Sphere) -> Array:
        """Rate (N,) from 0 to 1 how nearly each of `cameras` gives a `sphere` this framing."""
        place, fill = outline(cameras, sphere.centre, sphere.radius)
        misplaced = np.square(place - self.place).sum(axis=1) / _PLACE_DEVIATION**2
        missized = np.square(np.log(fill / self.fill) / _FILL_DEVIATION)
        return np.nan_to_num(np.exp(-misplaced / 2) / (1 + missized))

    def misses(self, camera: Cameras, sphere: Sphere) -> dict[str, str]:
        """Say, by attribute, where one `camera`'s framing of a `sphere` is plainly not this."""
        (place,), (fill,) = outline(camera, sphere.centre, sphere.radius)
        misses = {}
        if not _MET_FILLS[0] <= fill / self.fill <= _MET_FILLS[1]:
            misses["fill"] = f"a fill of {fill:.2f}, not {self.fill:g}"
        if np.hypot(*(place - self.place)) > _MET_PLACE:
            misses["place"] = f"its middle at ({place[0]:.2f}, {place[1]:.2f})"
        return misses

    def cameras(self, survey: Survey, photos: Cameras, sphere: Sphere) -> Cameras:
        """Return cameras that come as near to this framing as can be trusted.

        Args:
            survey: the scene, which must have coverage, and the space.
            photos: where to stand, the best first.
            sphere: the thing.
        """
        photos = photos[:_STARTS]
        space = survey.space
        zoom = self._zoom(survey, photos.positions, sphere)
        cameras = space.aim(photos.positions, sphere.centre, zoom, self.place)
        chosen = list(cameras)

        # At the edge of what was photographed: close in, then give way to the photo's own framing.
        in_photos = outline(space.level(photos), sphere.centre, sphere.radius).place
        in_photos = np.nan_to_num(in_photos, nan=0.5).clip(0, 1)
        untrusted = np.flatnonzero(survey.scene.coverage(cameras) < TRUST)
        for closer, given_way in _RETREATS:
            if not len(untrusted):
                break
            place = np.multiply(self.place, 1 - given_way) + given_way * in_photos[untrusted]
            longer = np.maximum(zoom[untrusted] * closer, 1)
            tried = space.aim(photos.positions[untrusted], sphere.centre, longer, place)
            for i, camera in zip(untrusted, tried, strict=True):
                chosen[i] = camera
            untrusted = untrusted[survey.scene.coverage(tried) < TRUST]
        return Cameras.concatenate(chosen)

    def _zoom(self, survey: Survey, positions: Array, sphere: Sphere) -> Array:
        """(N,) the zoom that gives this fill from each position, within what the photos allow."""
        space = survey.space
        zoom = np.ones(len(positions))
        for _ in range(2):  # off centre, the size depends a little on the turn
            cameras = space.aim(positions, sphere.centre, zoom, self.place)
            fill = outline(cameras, sphere.centre, sphere.radius).fill
            zoom = zoom * self.fill / np.nan_to_num(fill, nan=1)
        just_inside = zoom * max(space.size) / min(space.size) * _OVERFLOW / self.fill
        widest = np.clip(just_inside, _WIDEST_ZOOM, 1)
        # A much longer lens than the photos' would show their pixels.
        assert survey.scene.visibility
        angle = 2 * np.tan(np.radians(space.fov) / 2) * min(space.size) / space.size[1]
        longest = max(angle / narrowest_angle(survey.scene.visibility), 1)
        return np.clip(zoom, widest, longest)
