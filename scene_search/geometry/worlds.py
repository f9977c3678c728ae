"""Where other tools put a capture's world when they train on it."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.errors import InputError
from scene_search.support.fields import number, numbers

MATRIX = (4, 4), (3, 4), (12,)  # the shapes that files give one
_Y_DOWN_TO_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def similarity(scale: Any = 1.0, matrix: Any = None) -> Array:
    """(4, 4): a (3, 4) or (4, 4) `matrix`, and then a uniform scale."""
    rows = np.eye(4)[:3] if matrix is None else np.array(matrix, float)[:3].reshape(3, 4)
    rows = float(scale) * rows
    if not (np.isfinite(rows).all() and np.linalg.det(rows[:, :3]) > 0):
        raise InputError("a stored scale or transform is mirrored, flat or not finite")
    return np.vstack([rows, (0, 0, 0, 1)])


def moved(cameras: Cameras, matrix: Array) -> Cameras:
    """`cameras` in the world that a (4, 4) similarity leads to."""
    poses = matrix @ cameras.poses
    poses[:, :3, :3] /= np.cbrt(np.linalg.det(matrix[:3, :3]))
    return cameras.replace(poses=poses)


@dataclass(frozen=True, eq=False)
class Worlds:
    """Similarities (4, 4) from a capture's world.

    Attributes:
        nerfstudio: to that tool's model space, under its default settings.
        ngp: to instant-ngp's cube, before it reorders the axes.
        original: to the world before `applied_transform`, where nerfstudio's own records start.
    """

    nerfstudio: Array = field(default_factory=similarity)
    ngp: Array = field(default_factory=lambda: _cube({}))
    original: Array = field(default_factory=similarity)

    @classmethod
    def of_transforms(cls, cameras: Cameras, top: dict[str, Any], from_colmap: bool) -> Worlds:
        """For a `transforms.json` with this top level, and whether colmap/sparse/0 is beside it."""
        unstated = np.eye(4)[[1, 0, 2]] * (1, 1, -1, 1) if from_colmap else np.eye(4)
        applied = numbers(top, "applied_transform", *MATRIX, default=unstated)
        original = np.linalg.inv(similarity(number(top, "applied_scale", 1), applied))
        return cls(
            _normalised(cameras, top.get("orientation_override") != "none"), _cube(top), original
        )

    @classmethod
    def of_blender(cls, top: dict[str, Any]) -> Worlds:
        return cls(ngp=_cube(top))

    @classmethod
    def of_colmap(cls, cameras: Cameras) -> Worlds:
        return cls(_normalised(moved(cameras, _Y_DOWN_TO_Z_UP)) @ _Y_DOWN_TO_Z_UP)

    def to_dict(self) -> dict[str, Any]:
        return {name: matrix.tolist() for name, matrix in vars(self).items()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Worlds:
        names = data.keys() & {each.name for each in fields(cls)}
        return cls(**{name: similarity(1, numbers(data, name, *MATRIX)) for name in names})

    def as_trained(self, run: Any) -> Worlds:
        """With the model space of a nerfstudio run, from its `dataparser_transforms.json`.

        That file's transform includes `applied_transform`, and its scale `applied_scale`.
        """
        if not (isinstance(run, dict) and {"transform", "scale"} <= run.keys()):
            raise InputError('it has no "transform" and "scale"')
        turned = similarity(1, numbers(run, "transform", *MATRIX)) @ self.original
        applied_scale = 1 / np.cbrt(np.linalg.det(turned))
        rigid = turned @ similarity(applied_scale)
        return replace(self, nerfstudio=similarity(number(run, "scale") / applied_scale, rigid))


def _normalised(cameras: Cameras, turned: bool = True) -> Array:
    """Centre the cameras, turn their mean up to z by the shortest way, and fit them in ±1."""
    centre, up = cameras.positions.mean(axis=0), cameras.rotations[:, :, 1].mean(axis=0)
    turn = (
        Rotation.align_vectors((0, 0, 1), up)[0].as_matrix() if turned and up.any() else np.eye(3)
    )
    reach = np.abs((cameras.positions - centre) @ turn.T).max()
    return similarity(1 / (reach or 1), np.column_stack([turn, -turn @ centre]))


def _cube(top: dict[str, Any]) -> Array:
    scale, offset = number(top, "scale", 0.33), numbers(top, "offset", (3,), (), default=0.5)
    if "aabb" in top:
        low, high = numbers(top, "aabb", (2, 3), (6,)).reshape(2, 3)
        scale = 1 / max(np.abs(high - low).max(), 1e-6)
        offset = 0.5 - scale * (low + high) / 2
    return similarity(1, np.column_stack([float(scale) * np.eye(3), np.broadcast_to(offset, 3)]))
