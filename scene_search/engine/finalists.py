"""Choosing the views to return: distinct ones, re-scored so that a lucky spike cannot win."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.engine.evaluation import Record
from scene_search.geometry.cameras import Cameras
from scene_search.geometry.space import PoseSpace

_SPARES = 3  # finalists beyond those that are returned
_JITTER = 0.01  # of the field of view
_SHAKES = (1, 0, -1)  # a finalist's looks, in turn: jittered, as it is, and jittered the other way


def ranked(records: Sequence[Record]) -> list[Record]:
    """The scored records, best first; the earlier wins a tie."""
    return sorted((r for r in records if r.outcome == "scored"), key=lambda r: -r.score)


def cameras_of(records: Sequence[Record]) -> Cameras:
    """The records' cameras as one batch."""
    none = Cameras(np.empty((0, 4, 4)), 1, (1, 1))
    return Cameras.concatenate([none, *(record.camera for record in records)])


def distinct(records: Sequence[Record], space: PoseSpace, count: int) -> list[Record]:
    """The first `count` records whose view is not much the same as an earlier one's.

    Views differ once they are a tenth of the space's diagonal apart, or turned by a quarter
    of the field of view, or zoomed by 40%; smaller differences add in quadrature. Between views
    of one located subject, 15 degrees around it takes the place of the turn.
    """
    if not records:
        return []
    cameras = cameras_of(records)
    diagonal = np.linalg.norm([np.ptp(space.ranges[axis]) for axis in "xyz"]) or np.inf
    fov = np.radians(cameras.fov.min(axis=1))
    subjects = np.array([id(record.subject) for record in records])
    chosen, free = list[Record](), np.ones(len(records), bool)
    while free.any() and len(chosen) < count:
        i = int(free.argmax())
        chosen.append(records[i])
        moved = np.linalg.norm(cameras.positions - cameras.positions[i], axis=1) / (diagonal / 10)
        turned = np.linalg.norm(cameras.rotations - cameras.rotations[i], axis=(1, 2)) / 2**0.5
        turned /= np.radians(15) if records[i].subject else fov[i] / 4
        zoomed = np.log(fov / fov[i]) / np.log(1.4)
        free &= (moved**2 + turned**2 + zoomed**2 > 1) | (subjects != subjects[i])
    return chosen


def looks_for(budget: int, top: int, compared: bool) -> int:
    """How many of `budget` evaluations go to finalists: none, unless each can have one.

    Args:
        compared: the best training pose needs one too.
    """
    looks = min(budget // 4, len(_SHAKES) * (top + min(top, _SPARES)))
    if looks < top:
        return 0
    return max(looks, top + 1) if compared else looks


def vet(
    ranking: Sequence[Record],
    passes: Callable[[Record], bool],
    space: PoseSpace,
    count: int,
    looks: int,
) -> list[Record]:
    """The first `count` distinct records that pass a test, which may be put `looks` times.

    The best views often crowd against a constraint and fail together, so each failure in a row
    skips further down the ranking.
    """
    passed, left, misses = list[Record](), list(ranking), 0
    for _ in range(looks):
        front = distinct(passed + left, space, len(passed) + 1)[len(passed) :]
        if len(passed) == count or not front:
            break
        del left[: 1 + [id(record) for record in left].index(id(front[0]))]
        if passes(front[0]):
            passed.append(front[0])
            misses = 0
        else:
            misses += 1
            del left[: min(3**misses - 1, len(left) // 2)]
    return passed


def shortlist_length(looks: int, groups: int, top: int, *, vetted: bool = False) -> int:
    """How many finalists each of some groups can have. A vetted one needs one more look."""
    return max(top, looks // (len(_SHAKES) + vetted) // max(groups, 1))


def rescore(
    finalists: Sequence[Record],
    look: Callable[[Cameras, float | None], list[Record]],
    looks: int,
) -> list[Record | None]:
    """Each finalist with its steady score: the lower median of its share of the `looks`.

    None stands for one that fails, or breaks a constraint.
    """
    rng, steady = np.random.default_rng(0), list[Record | None]()
    for place, record in enumerate(finalists):
        count = len(range(place, looks, len(finalists)))
        axes = rng.standard_normal((count, 3)).repeat(len(_SHAKES), axis=0)[:count]
        axes *= np.resize(_SHAKES, (count, 1)) / np.linalg.norm(axes, axis=1, keepdims=True)
        turns = Rotation.from_rotvec(axes * _JITTER * record.camera.fov.min(), degrees=True)
        cameras = record.camera[[0] * count]
        poses = cameras.poses.copy()
        poses[:, :3, :3] = cameras.rotations @ turns.as_matrix()
        again = look(cameras.replace(poses=poses), record.coverage)
        middle = sorted(again, key=lambda r: -np.inf if np.isnan(r.score) else r.score)
        typical = middle[(count - 1) // 2]
        # A view at the very edge of a constraint is not blamed for a jitter that crosses it.
        unshaken = again[min(_SHAKES.index(0), count - 1)]
        if typical.outcome == "failed" or unshaken.outcome == "infeasible":
            steady.append(None)
        else:
            steady.append(replace(record, score=typical.score, parts=typical.parts))
    return steady
