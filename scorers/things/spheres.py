"""A thing is taken to be a sphere. These say where one lies in a view, and how well it shows."""

from typing import NamedTuple, Protocol

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.views import Views, solid_depth

# These were chosen by hand, on the captures in docs/performance.md.
_SHELL = 1.15  # radii from a sphere's centre, within which a surface is the thing's own
_NEAREST_OWN = 0.35  # but one that is nearer by this share of the distance is in the way
_LOOMING = 0.6  # a surface within this share of the distance crowds the picture
_LOOMING_LOSS = 0.5  # of the clarity, if the whole frame is so near
_FULLY_SHOWN = 0.5  # the share of its disc that a thing need fill
_CLEAR_POWER = 4  # so that a little in the way costs much

_GRID = np.mgrid[-1:1:13j, -1:1:13j].reshape(2, -1).T
_DISC = _GRID[np.hypot(*_GRID.T) < 1]  # the places at which a sphere's disc is sampled
_DISC_WEIGHTS = np.exp(-1.5 * np.square(_DISC).sum(axis=1))  # the middle of a thing matters most


class Sphere(Protocol):
    """Anything with a `centre` (3,) and a `radius`, in world units."""

    @property
    def centre(self) -> Array: ...
    @property
    def radius(self) -> float: ...


class Outline(NamedTuple):
    """A sphere in N frames. It is NaN where the sphere is behind the camera.

    Attributes:
        place: (N, 2) its middle, as shares of the frame from the top left.
        fill: (N,) its diameter, as a share of the frame's shorter side.
    """

    place: Array
    fill: Array


class Showing(NamedTuple):
    """Shares (N,) of a sphere's disc, in N views.

    Attributes:
        clear: in the frame, with nothing in front.
        solid: in the frame, and showing a surface that lies in the sphere.
    """

    clear: Array
    solid: Array


def project_centre(cameras: Cameras, centre: Array) -> tuple[Array, Array]:
    """Return the pixel (N, 2) and z-depth (N,) of one `centre` (3,) in each of `cameras`."""
    pixels, depths = cameras.project(centre[None])
    return pixels[:, 0], depths[:, 0]


def outline(cameras: Cameras, centre: Array, radius: float) -> Outline:
    """Return how each of `cameras` frames the sphere with this `centre` and `radius`."""
    pixels, depth = project_centre(cameras, centre)
    across = 2 * radius * cameras.focal[:, 1] / np.where(depth > 0, depth, np.nan)
    return Outline(pixels / cameras.size, across / cameras.size.min(axis=1))


def box(camera: Cameras, sphere: Sphere) -> list[float]:
    """Return the left, top, right and bottom of a `sphere`, as shares of one `camera`'s frame."""
    place, fill = outline(camera, sphere.centre, sphere.radius)
    half = fill[0] * camera.size[0].min() / camera.size[0] / 2
    return np.nan_to_num([*(place[0] - half), *(place[0] + half)]).clip(0, 1).tolist()


def showing(views: Views, sphere: Sphere) -> Showing:
    """Measure how much of a `sphere` each of `views` shows, from their depth."""
    cameras = views.cameras
    middles, distance = project_centre(cameras, sphere.centre)
    distance = np.where(distance > 0, distance, np.nan)[:, None]
    pixels = middles[:, None] + _DISC * (cameras.focal * sphere.radius / distance)[:, None]
    inside = np.all((pixels >= 0) & (pixels < cameras.size[:, None]), axis=-1)
    x, y = np.moveaxis(np.where(inside[..., None], pixels, 0).astype(int), -1, 0)
    depth = solid_depth(views)[np.arange(len(views))[:, None], y, x]
    behind = (depth - distance) / sphere.radius
    hidden = behind < np.maximum(-_SHELL, -_NEAREST_OWN * distance / sphere.radius)
    return Showing(
        clear=np.average(inside & ~hidden, axis=1, weights=_DISC_WEIGHTS),
        solid=np.average(inside & (abs(behind) < _SHELL), axis=1, weights=_DISC_WEIGHTS),
    )


def clarity(views: Views, sphere: Sphere) -> Array:
    """Rate (N,) from 0 to 1 how fully each of `views` shows a `sphere`, with nothing in the way."""
    clear, solid = showing(views, sphere)
    distance = project_centre(views.cameras, sphere.centre)[1][:, None, None]
    looming = (solid_depth(views) < _LOOMING * distance).mean(axis=(1, 2))
    filled = np.minimum(solid / _FULLY_SHOWN, 1) ** 0.5
    return clear**_CLEAR_POWER * filled * (1 - _LOOMING_LOSS * looming)
