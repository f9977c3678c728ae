"""Telling views apart, and re-scoring one so that a lucky spike cannot win."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Cameras
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.record import Record, cameras_of

# Each of these alone makes two views distinct. They were chosen by eye, and the manual states them.
_MOVES_IN_DIAGONAL = 10  # a move of a tenth of the space's diagonal
_TURNS_IN_FOV = 4  # a turn of a quarter of the field of view
_ORBIT = np.radians(15)  # in place of that, between views of one subject
_ZOOM = 1.4

_JITTER = 0.01  # of the field of view: enough to move every pixel, too little to reframe
SHAKES = (1, 0, -1)  # a finalist's looks, in turn: jittered, as it is, and jittered the other way


def distinct(records: Sequence[Record], space: PoseSpace, count: int) -> list[int]:
    """Return the places of the first views that are not much the same as an earlier one.

    Differences of position, direction and zoom add in quadrature. Views of different subjects
    are always distinct.

    Args:
        records: the views, best first.
        space: gives the scale of a move.
        count: the most to return.
    """
    if not records:
        return []
    cameras = cameras_of(records)
    diagonal = np.linalg.norm([np.ptp(space.ranges[axis]) for axis in "xyz"]) or np.inf
    fov = np.radians(cameras.fov.min(axis=1))
    subjects = np.array([record.subject for record in records], object)
    chosen = list[int]()
    free = np.ones(len(records), bool)
    while free.any() and len(chosen) < count:
        i = int(free.argmax())
        chosen.append(i)
        moved = np.linalg.norm(cameras.positions - cameras.positions[i], axis=1)
        moved /= diagonal / _MOVES_IN_DIAGONAL
        # For a small turn, this norm of the difference of two rotations is the angle.
        turned = np.linalg.norm(cameras.rotations - cameras.rotations[i], axis=(1, 2)) / 2**0.5
        turned /= fov[i] / _TURNS_IN_FOV if subjects[i] is None else _ORBIT
        zoomed = np.log(fov / fov[i]) / np.log(_ZOOM)
        free &= (moved**2 + turned**2 + zoomed**2 > 1) | (subjects != subjects[i])
    return chosen


def jittered(camera: Cameras, count: int, rng: np.random.Generator) -> Cameras:
    """Return `count` copies of one `camera`, turned as SHAKES says about axes drawn from `rng`."""
    axes = rng.standard_normal((count, 3)).repeat(len(SHAKES), axis=0)[:count]
    axes *= np.resize(SHAKES, (count, 1)) / np.linalg.norm(axes, axis=1, keepdims=True)
    turns = Rotation.from_rotvec(axes * _JITTER * camera.fov.min(), degrees=True)
    cameras = camera[[0] * count]
    poses = cameras.poses.copy()
    poses[:, :3, :3] = cameras.rotations @ turns.as_matrix()
    return cameras.replace(poses=poses)


def steadied(record: Record, looks: Sequence[Record]) -> Record | None:
    """Return a `record` with its steady score: the lower median of its `jittered` `looks`.

    It is None if that look failed, or the view breaks a constraint. A view at the very edge of a
    constraint is not blamed for a jitter that crosses it.
    """
    in_order = sorted(looks, key=lambda look: -np.inf if np.isnan(look.score) else look.score)
    median = in_order[(len(looks) - 1) // 2]
    unshaken = looks[min(SHAKES.index(0), len(looks) - 1)]
    if median.outcome == "failed" or unshaken.outcome == "infeasible":
        return None
    return replace(record, score=median.score, parts=median.parts)
