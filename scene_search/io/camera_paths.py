"""Reading the camera paths that nerfstudio and instant-ngp save, back into a capture's world."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array, Cameras, frame_extent
from scene_search.geometry.worlds import Worlds, transformed
from scene_search.io.documents import read_json
from scene_search.io.transforms import rigid_pose
from scene_search.support.errors import InputError, blame
from scene_search.support.fields import number, numbers, objects, typed

NGP_AXES = [1, 2, 0]  # instant-ngp's x, y and z, among the world's
OPENCV_SIGNS = (1, -1, -1)  # on a rotation's columns, between OpenGL's camera axes and OpenCV's


def read_camera_path(path: Path, worlds: Worlds, size: tuple[int, int]) -> Cameras | None:
    """Read the frames of a nerfstudio path or the keys of an instant-ngp one, if a file is either.

    Args:
        path: a JSON file.
        worlds: where those tools put the capture's world.
        size: (width, height) for an instant-ngp path, which states none.

    Returns:
        Cameras in the capture's world; None for any other kind of file.
    """
    top = read_json(path)
    if not isinstance(top, dict) or "frames" in top:
        return None
    with blame(str(path)):
        if "camera_path" in top or "keyframes" in top:
            return transformed(_nerfstudio(top), np.linalg.inv(worlds.nerfstudio))
        if "path" in top:
            return transformed(_ngp(top, size), np.linalg.inv(worlds.ngp))
    return None


def as_trained(worlds: Worlds, dataparser: Path) -> Worlds:
    """Return a capture's worlds, with the model space of one nerfstudio run.

    Args:
        worlds: those under default settings.
        dataparser: the run's `dataparser_transforms.json`.
    """
    run = read_json(dataparser)
    with blame(str(dataparser)):
        return worlds.as_trained(run)


def _nerfstudio(top: dict[str, Any]) -> Cameras:
    kind = typed(top, "camera_type", str, "perspective")
    if kind.lower() != "perspective":
        raise InputError(f"its camera is {kind}, and only perspective ones are rendered")
    if top.get("crop"):
        warnings.warn("the camera path's crop box is ignored", stacklevel=1)
    keys = objects(top.get("camera_path"), '"camera_path"')
    poses = [
        rigid_pose(numbers(key, "camera_to_world", (16,), (4, 4)).reshape(4, 4)) for key in keys
    ]
    size = (number(top, "render_width"), number(top, "render_height"))
    return _cameras(np.array(poses), keys, size)


def _ngp(top: dict[str, Any], size: tuple[int, int]) -> Cameras:
    keys = objects(top["path"], '"path"')
    if keys[::3] == keys[1::3] == keys[2::3]:  # tripled, so that the spline passes through each
        keys = keys[::3]
    rotations = Rotation.from_quat([numbers(key, "R", (4,)) for key in keys]).as_matrix()
    positions = np.array([numbers(key, "T", (3,)) for key in keys])
    poses = np.empty((len(keys), 3, 4))
    poses[:, NGP_AXES] = np.dstack([rotations * OPENCV_SIGNS, positions])
    return _cameras(poses, keys, size)


def _cameras(poses: Array, keys: list[dict[str, Any]], size: tuple[float, float]) -> Cameras:
    """Return cameras with `poses` (N, 3, 4), and the vertical fields of view of their `keys`."""
    fovs = np.array([number(key, "fov") for key in keys])
    impossible = fovs[(fovs < 1e-6) | (fovs >= 180)]
    if len(impossible):
        raise InputError(f'"fov" must lie between 0 and 180 degrees, not {impossible[0]:g}')
    return Cameras(poses, size[1] / frame_extent(fovs[:, None]), size)
