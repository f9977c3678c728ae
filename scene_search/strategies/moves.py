"""A photographer's moves around a point of interest, and how much they change its picture.

These are Scout's candidates, and the features on which it predicts their scores. The constants
were chosen by hand.
"""

from dataclasses import dataclass

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.geometry.space import PoseSpace
from scene_search.strategies.steps import draw_steps

# How much each feature must change to make a clearly different picture. Raising one makes
# Scout's predictions smoother along it.
_PLACE_UNIT = 0.3  # shares of the frame
_SIZE_UNIT = 0.5  # of the logarithm of the focus's size
_SIDE_UNIT = 0.45  # about radians around the focus
_ROLL_UNIT = 0.2  # the sine of the roll

_MOVES = 96  # that are drawn from each base
_CHANCE_OF_EACH_KIND = 0.55  # that a move walks, that it reframes, and that it resizes
# The standard deviation of each kind of move, in steps.
_WALK_SPREAD = 1.2  # about radians around the focus
_REFRAME_SPREAD = 0.7  # shares of the frame
_RESIZE_SPREAD = 2  # of the logarithm of the focus's size
_BOX_WALK_EVERY = 3  # one move in this many walks in the unit box, not around the focus
_CENTRE_EVERY = 4  # one move in this many puts the scorer's evidence in mid frame


@dataclass(frozen=True, eq=False)
class Base:
    """A view to move from.

    Attributes:
        point: (D,) where it lies in the unit box.
        camera: a batch of one.
        focus: (3,) the point in the world that it is a picture of.
        has_evidence: whether the scorer marked a part of its frame.
    """

    point: Array
    camera: Cameras
    focus: Array
    has_evidence: bool


def framing_features(cameras: Cameras, base: Base, up: Array) -> Array:
    """Return (N, 8) features that say how each camera shows a base's focus.

    They are its place in the frame (2), its size there, its distance, the side from which it is
    seen (3), and the camera's roll. A distance of 1 between features makes a clearly different
    picture. Zooming and stepping closer both change the size, so they count as nearly the same.

    Args:
        cameras: N cameras.
        base: gives the focus, and a lens to compare theirs with.
        up: (3,) the space's up.
    """
    offsets = base.focus - cameras.positions
    distance = np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-300)
    side = offsets / distance
    frames = cameras.size / cameras.focal  # width and height at unit depth

    # As angles, so that a focus beside or behind a camera still has a place.
    local = np.einsum("ni,nij->nj", side, cameras.rotations)
    mean_frames = np.sqrt(frames * base.camera.size / base.camera.focal)
    place = np.arctan2(local[:, :2], -local[:, 2:]) / mean_frames

    log_height_in_view = np.log(distance * frames[:, 1:])
    roll = cameras.rotations[:, :, 0] @ up
    return np.column_stack(
        [
            place / _PLACE_UNIT,
            log_height_in_view / _SIZE_UNIT,
            np.log(distance),
            side / _SIDE_UNIT,
            roll / _ROLL_UNIT,
        ]
    )


def draw_moves(
    space: PoseSpace,
    base: Base,
    rng: np.random.Generator,
    step: tuple[float, float],
    boldness: float,
) -> Array:
    """Return (M, D) points of the unit box that are random moves from a base.

    A move does one or more of three things: it walks around the focus, it reframes by putting the
    focus elsewhere in the picture, and it resizes the focus, by zooming if the space can and
    otherwise by stepping closer or back. Whatever it does not do stays as it is in the base.

    Args:
        space: the cameras that are allowed.
        base: the view to move from.
        rng: gives the random draws.
        step: the range of a move's size, in about radians around the focus.
        boldness: multiplies every size.
    """
    does = rng.random((3, _MOVES, 1)) < _CHANCE_OF_EACH_KIND
    does[rng.integers(3, size=_MOVES), np.arange(_MOVES)] = True
    walk, reframe, resize = boldness * does * draw_steps(rng, step, _MOVES)
    magnification = np.exp(_RESIZE_SPREAD * resize * rng.normal(size=(_MOVES, 1)))

    walked = _walked(space, base, rng, walk, magnification)
    positions = space.cameras(walked).positions
    zooms = _zooms(space, base, positions, magnification)
    places = _places(base, rng, reframe)
    points = space.points(space.aim(positions, base.focus, zooms, places))
    if "roll" in space.names:  # the last dimension, which `aim` leaves at zero
        points[:, -1] = walked[:, -1]
    return points


def _walked(
    space: PoseSpace, base: Base, rng: np.random.Generator, walk: Array, magnification: Array
) -> Array:
    """Return (M, D) points with each move's position and roll, after walks of sizes (M, 1)."""
    offset = base.camera.positions[0] - base.focus
    sides = unit(unit(offset) + _WALK_SPREAD * walk * rng.normal(size=(_MOVES, 3)))
    if _can_zoom(space):  # the zoom will set the size, so the distance is free
        distance_ratio = np.exp(walk * rng.normal(size=(_MOVES, 1)))
    else:
        distance_ratio = 1 / magnification
    poses = np.repeat(base.camera.poses, _MOVES, axis=0)
    poses[:, :3, 3] = base.focus + sides * np.linalg.norm(offset) * distance_ratio
    copies = base.camera[np.zeros(_MOVES, int)]
    points = space.points(copies.replace(poses=poses))

    # A box may be thin next to the distance, so some walks are measured by the box.
    in_box = base.point + walk * rng.normal(size=points.shape)
    points[::_BOX_WALK_EVERY] = in_box[::_BOX_WALK_EVERY]
    points[:, 3:] = in_box[:, 3:]
    return points


def _zooms(space: PoseSpace, base: Base, positions: Array, magnification: Array) -> Array:
    """Return the (M,) zooms that come nearest to each `magnification` from `positions` (M, 3)."""
    zooms = np.repeat(space.zoom(base.camera), _MOVES)
    if not _can_zoom(space):
        return zooms
    old_distance = np.linalg.norm(base.camera.positions[0] - base.focus)
    new_distances = np.linalg.norm(positions - base.focus, axis=1)
    zooms *= magnification[:, 0] * new_distances / old_distance
    return np.clip(zooms, *space.ranges["zoom"])


def _places(base: Base, rng: np.random.Generator, reframe: Array) -> Array:
    """Return (M, 2) places for the focus, as shares of the frame, after shifts of sizes (M, 1)."""
    pixels, _ = base.camera.project(base.focus[None])
    old_place = np.nan_to_num(pixels[0] / base.camera.size, nan=0.5)
    places = old_place + _REFRAME_SPREAD * reframe * rng.normal(size=(_MOVES, 2))
    if base.has_evidence:
        places[::_CENTRE_EVERY] = 0.5
    return places


def _can_zoom(space: PoseSpace) -> bool:
    low, high = space.ranges.get("zoom", (1, 1))
    return high > low
