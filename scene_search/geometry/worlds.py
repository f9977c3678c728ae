"""Where other tools put a capture's world when they train on it."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.errors import InputError
from scene_search.support.fields import number, numbers

_MATRIX_SHAPES = (4, 4), (3, 4), (12,)  # the ways in which files write a transform

# What nerfstudio does to a COLMAP model, and what it assumes that its own `ns-process-data` did
# when a transforms.json beside such a model has no `applied_transform`.
_Y_DOWN_TO_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_SWAP_X_Y_AND_FLIP_Z = np.eye(4)[[1, 0, 2]] * (1, 1, -1, 1)

# instant-ngp's defaults for `scale` and `offset`.
_NGP_SCALE = 0.33
_NGP_OFFSET = 0.5


def similarity(scale: Any = 1.0, matrix: Any = None) -> Array:
    """Return the (4, 4) transform that applies a matrix and then a uniform scale.

    Args:
        scale: a number.
        matrix: (3, 4), (4, 4) or (12,); the identity by default.
    """
    rows = np.eye(4)[:3]
    if matrix is not None:
        rows = np.array(matrix, float).reshape(-1, 4)[:3]
    rows = float(scale) * rows
    if not np.isfinite(rows).all():
        raise InputError("a stored scale or transform is not finite")
    determinant = np.linalg.det(rows[:, :3])
    if not determinant > 0:
        raise InputError(
            f"a stored scale or transform is mirrored or flat: its determinant is {determinant:g}"
        )
    return np.vstack([rows, (0, 0, 0, 1)])


def transformed(cameras: Cameras, matrix: Array) -> Cameras:
    """Return `cameras` in the world that the (4, 4) similarity `matrix` leads to."""
    poses = matrix @ cameras.poses
    poses[:, :3, :3] /= np.cbrt(np.linalg.det(matrix[:3, :3]))
    return cameras.replace(poses=poses)


@dataclass(frozen=True, eq=False)
class Worlds:
    """The (4, 4) similarities that lead from a capture's world to those of other tools.

    Attributes:
        nerfstudio: to that tool's model space, under its default settings.
        ngp: to instant-ngp's cube, before it reorders the axes.
        original: to the world before `applied_transform`, where nerfstudio's own records start.
    """

    nerfstudio: Array = field(default_factory=similarity)
    ngp: Array = field(default_factory=lambda: _to_ngp_cube({}))
    original: Array = field(default_factory=similarity)

    @classmethod
    def of_transforms(cls, cameras: Cameras, top: dict[str, Any], from_colmap: bool) -> Worlds:
        """Return the worlds of a capture that has a `transforms.json`.

        Args:
            cameras: those of its photos.
            top: the file's top level.
            from_colmap: whether colmap/sparse/0 is beside the file.
        """
        assumed = _SWAP_X_Y_AND_FLIP_Z if from_colmap else np.eye(4)
        applied_transform = numbers(top, "applied_transform", *_MATRIX_SHAPES, default=assumed)
        applied = similarity(number(top, "applied_scale", 1), applied_transform)
        reorient = top.get("orientation_override") != "none"
        return cls(
            nerfstudio=_to_model_space(cameras, reorient),
            ngp=_to_ngp_cube(top),
            original=np.linalg.inv(applied),
        )

    @classmethod
    def of_blender(cls, top: dict[str, Any]) -> Worlds:
        """Return the worlds of a Blender dataset, whose file has the top level `top`."""
        return cls(ngp=_to_ngp_cube(top))

    @classmethod
    def of_colmap(cls, cameras: Cameras) -> Worlds:
        """Return the worlds of a COLMAP model with these `cameras`."""
        z_up = transformed(cameras, _Y_DOWN_TO_Z_UP)
        return cls(nerfstudio=_to_model_space(z_up) @ _Y_DOWN_TO_Z_UP)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data from which `from_dict` rebuilds the worlds."""
        return {name: matrix.tolist() for name, matrix in vars(self).items()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Worlds:
        """Rebuild worlds from the `data` that `to_dict` gave. Any that it lacks get defaults."""
        names = data.keys() & {each.name for each in fields(cls)}
        return cls(**{name: similarity(1, numbers(data, name, *_MATRIX_SHAPES)) for name in names})

    def as_trained(self, run: Any) -> Worlds:
        """Return a copy with the model space of one nerfstudio run.

        Args:
            run: the content of its `dataparser_transforms.json`, whose transform includes
                `applied_transform`, and whose scale includes `applied_scale`.
        """
        if not (isinstance(run, dict) and {"transform", "scale"} <= run.keys()):
            raise InputError('it has no "transform" and "scale"')
        transform = similarity(1, numbers(run, "transform", *_MATRIX_SHAPES)) @ self.original
        applied_scale = 1 / np.cbrt(np.linalg.det(transform))
        rigid = transform @ similarity(applied_scale)
        return replace(self, nerfstudio=similarity(number(run, "scale") / applied_scale, rigid))


def _to_model_space(cameras: Cameras, reorient: bool = True) -> Array:
    """Do as nerfstudio does: centre the cameras, turn their mean up to z, and fit them in ±1."""
    centre = cameras.positions.mean(axis=0)
    mean_up = cameras.rotations[:, :, 1].mean(axis=0)
    rotation = np.eye(3)
    if reorient and mean_up.any():
        shortest_turn, _ = Rotation.align_vectors((0, 0, 1), mean_up)
        rotation = shortest_turn.as_matrix()
    reach = np.abs((cameras.positions - centre) @ rotation.T).max()
    return similarity(1 / (reach or 1), np.column_stack([rotation, -rotation @ centre]))


def _to_ngp_cube(top: dict[str, Any]) -> Array:
    """Do as instant-ngp does: fit a file's `aabb` in the unit cube, or use its scale and offset."""
    scale = number(top, "scale", _NGP_SCALE)
    offset = numbers(top, "offset", (3,), (), default=_NGP_OFFSET)
    if "aabb" in top:
        low, high = numbers(top, "aabb", (2, 3), (6,)).reshape(2, 3)
        scale = 1 / max(np.abs(high - low).max(), 1e-6)
        offset = 0.5 - scale * (low + high) / 2
    return similarity(1, np.column_stack([float(scale) * np.eye(3), np.broadcast_to(offset, 3)]))
