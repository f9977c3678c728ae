"""Where to stand among splats that come with no cameras."""

import numpy as np

from nerf.splats.raster import Rasteriser
from scene_search.geometry.cameras import Array, Cameras, unit

# All of these were chosen by hand. Lengths are in the rasteriser's units, and angles in degrees.
_SAMPLE_SIZE = 50_000
_EXTENT_QUANTILES = (0.02, 0.98)  # stray Gaussians beyond these do not count towards the size
_IMAGE_SIZE = (768, 768)
_FOV = 45.0
_HEADINGS = 12  # in each ring of viewpoints
_STAGGER = 3  # headings by which a ring is turned for each radian that it rises

# Inside a place.
_LEAST_PLACE_ASPECT = 0.7  # width over height; anything narrower is an object
_WIDEST_PLACE = 2.5  # the half width at which rings stop growing
_RING_SHARES = (0.8, 0.6, 0.45, 0.3)  # of the half width: the distances tried, in turn
_PLACE_RISES = (10, 22, 35)
_OUTWARD_DIP = 0.15  # of that distance: how far below its own height an outward camera aims
_INWARD_CLEARANCE = 0.35  # of that distance, like the next
_OUTWARD_CLEARANCE = 0.25
_LEAST_INWARD_SHARE = 0.5  # of cameras that must have a clear view, like the next
_LEAST_OUTWARD_SHARE = 0.55

# A clear view.
_PROBE_SIZE = (16, 16)
_LEAST_SOLID_SHARE = 0.3  # of its pixels
_MOST_BLOCKED_SHARE = 0.15

# Around an object.
_OBJECT_QUANTILE = 0.97  # of the Gaussians are in frame,
_OBJECT_MARGIN = 1.1  # from this many times as far as that needs
_TALL_RISES = (0, 20, 40)
_FLAT_RISES = (15, 35, 55)


def viewpoints(splats: Rasteriser, up: Array) -> Cameras:
    """Return rings of cameras: inside a place, if the splats enclose one, or else around them.

    Args:
        splats: what to look at.
        up: (3,) of unit length.
    """
    points = splats.sample(_SAMPLE_SIZE).positions
    axes = _level_axes(up)
    low, high = np.quantile(points @ axes.T, _EXTENT_QUANTILES, axis=0)
    half_width = (high - low)[:2].mean() / 2
    half_height = (high - low)[2] / 2

    if half_width > _LEAST_PLACE_ASPECT * half_height:
        for share in _RING_SHARES:
            cameras = _inside_place(splats, up, share * min(half_width, _WIDEST_PLACE))
            if cameras is not None:
                return cameras

    centre = (low + high) / 2 @ axes
    radius = np.quantile(np.linalg.norm(points - centre, axis=1), _OBJECT_QUANTILE) or 1.0
    distance = _OBJECT_MARGIN * radius / np.sin(np.radians(_FOV / 2))
    rises = _TALL_RISES if half_height > half_width / 2 else _FLAT_RISES
    return _look_at(splats, centre + distance * _rings(rises, up), centre, up)


def _inside_place(splats: Rasteriser, up: Array, distance: float) -> Cameras | None:
    """Return cameras at `distance` from the centre, facing in and out; None if that is no place.

    In a place, the splats crowd around the subject, and a camera has more of them at its back. So
    most cameras must have a clear view of something both ways. Only the middle ring faces out.
    """
    positions = distance * _rings(_PLACE_RISES, up)
    inward = _look_at(splats, positions, np.zeros(3), up)
    behind = 2 * positions - np.outer(positions @ up, up) - _OUTWARD_DIP * distance * up
    outward = _look_at(splats, positions, behind, up)[_HEADINGS : 2 * _HEADINGS]
    clear_in = _has_clear_view(splats, inward, _INWARD_CLEARANCE * distance)
    clear_out = _has_clear_view(splats, outward, _OUTWARD_CLEARANCE * distance)
    if clear_in.mean() > _LEAST_INWARD_SHARE and clear_out.mean() > _LEAST_OUTWARD_SHARE:
        return Cameras.concatenate([inward[clear_in], outward[clear_out]])
    return None


def _level_axes(up: Array) -> Array:
    """Return (3, 3) with two level directions and `up` as its rows."""
    x = unit(np.cross(up, np.eye(3)[np.abs(up).argmin()]))
    return np.stack([x, np.cross(up, x), up])


def _rings(rises: tuple[int, ...], up: Array) -> Array:
    """Return (N, 3) unit directions, in a ring at each of these angles above level."""
    rise = np.radians(np.repeat(rises, _HEADINGS))
    heading = 2 * np.pi * (np.arange(len(rise)) + _STAGGER * rise) / _HEADINGS
    return unit(np.column_stack([np.cos(heading), np.sin(heading), np.tan(rise)])) @ _level_axes(up)


def _look_at(splats: Rasteriser, positions: Array, targets: Array, up: Array) -> Cameras:
    """Return cameras in the world, from positions and targets in the rasteriser's units."""
    return Cameras.look_at(
        splats.to_world(positions), splats.to_world(targets), up=up, fov=_FOV, size=_IMAGE_SIZE
    )


def _has_clear_view(splats: Rasteriser, cameras: Cameras, clearance: float) -> Array:
    """Return (N,) bool: whether each shows something, and little of it nearer than `clearance`."""
    _, depth, opacity = splats.render(cameras.resized(_PROBE_SIZE), np.zeros(3))
    solid = opacity > 0.5
    blocked = solid & (depth < clearance * splats.radius)
    shows_enough = solid.mean(axis=(1, 2)) > _LEAST_SOLID_SHARE
    return shows_enough & (blocked.mean(axis=(1, 2)) < _MOST_BLOCKED_SHARE)
