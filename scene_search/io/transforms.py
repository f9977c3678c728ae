"""Cameras to and from `transforms.json`, in the Blender, instant-ngp and nerfstudio dialects."""

from __future__ import annotations

import json
import math
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.errors import InputError, blame
from scene_search.support.fields import number, numbers, objects, typed

Frame = dict[str, Any]

MAX_FILE_BYTES = 200_000_000
_COEFFICIENTS = ("k1", "k2", "k3", "k4", "p1", "p2")
_LENS_KEYS = {
    *("fl_x", "fl_y", "x_fov", "y_fov", "camera_angle_x", "camera_angle_y", "cx", "cy", "w", "h"),
    *("distortion_params", "is_fisheye", "camera_model", *_COEFFICIENTS),
}
_FOCAL_KEYS = {"fl_x", "fl_y", "x_fov", "y_fov", "camera_angle_x", "camera_angle_y"}
_OTHER_LENSES = {"latlong", "equirectangular", "orthographic", "ftheta_p0"}
_PERSPECTIVE = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL")
# A JSON string, which is kept, or a comment, which instant-ngp allows.
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def read_cameras(
    path: str | Path, default_size: Callable[[Frame], tuple[int, int]] | None = None
) -> Cameras:
    """The cameras of a `transforms.json` or `result.json`, in the order of its frames.

    Args:
        default_size: gives (width, height) for a frame that states none, as in Blender's files.
    """
    _, frames = read_frames(Path(path).expanduser())
    cameras = []
    for index, frame in enumerate(frames):
        with blame(f"{path}, frame {index}"):
            size = default_size(frame) if default_size and not stated_size(frame) else None
            cameras.append(frame_camera(frame, size))
    return Cameras.concatenate(cameras)


def read_still(view: Path) -> tuple[Cameras, Array | None]:
    """The camera of a still in a result folder, and the centre of any found thing that it shows."""
    listing = view.with_name("result.json") if view.name else view
    if not (re.fullmatch(r"view_\d+\.png", view.name) and listing.is_file()):
        raise InputError(f"{view} is not a view in a result folder, such as run/view_01.png")
    top, frames = read_frames(listing)
    with blame(str(listing)):
        frame = next((frame for frame in frames if frame.get("file_path") == view.name), None)
        if frame is None:
            raise InputError(f"it does not list {view.name}")
        things = dict(enumerate(typed(top, "found", list, [])))
        thing = things.get(typed(frame, "found", int, -1))
        centre = numbers(thing, "centre", (3,)) if isinstance(thing, dict) else None
        return frame_camera(frame), centre


def read_json(path: Path) -> Any:
    """A JSON file, which may have comments."""
    with blame(str(path)):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        return json.loads(_COMMENT.sub(r"\1", path.read_text(encoding="utf-8-sig")))


def read_frames(path: Path) -> tuple[Frame, list[Frame]]:
    """A file's top level, and its frames with the top level's lens settings filled in."""
    top = read_json(path)
    with blame(str(path)):
        frames = top.get("frames") if isinstance(top, dict) else None
        if frames == [] and top.get("status") == "not_found":
            raise InputError("that search found nothing, so it has no cameras")
        frames = objects(frames, '"frames"')
        frames = frames[: typed(top, "n_frames", int, len(frames))]
        if not frames:
            raise InputError('"n_frames" leaves no frames')
    shared = {key: top[key] for key in (_LENS_KEYS | _OTHER_LENSES) & top.keys()}
    nerfstudio = "camera_model" in top and not {"aabb_scale", "camera_angle_x"} & top.keys()
    if nerfstudio:
        clashes = sorted({k for f in frames for k in shared if f.get(k, shared[k]) != shared[k]})
        if clashes:
            warnings.warn(
                f"{path}: the top level and the frames disagree on {', '.join(clashes)}; "
                "the top level is used, as in nerfstudio",
                stacklevel=2,
            )
        return top, [frame | shared for frame in frames]
    lens_only = {key: value for key, value in shared.items() if key not in _FOCAL_KEYS}
    merged = []
    for frame in frames:  # a frame's focal length beats the top level's, however each is stated
        own = _FOCAL_KEYS & frame.keys()
        merged.append((lens_only if own else shared) | frame)
    return top, merged


def check_any_size_fits(frame: Frame) -> None:
    """Raise InputError if a frame's lens is in the pixels of an image whose size it omits."""
    if {"fl_x", "fl_y", "cx", "cy"} & frame.keys() and not {"w", "h"} <= frame.keys():
        raise InputError('its full-size photo is absent, so "w" and "h" are needed beside "fl_x"')


def stated_size(frame: Frame) -> tuple[int, int] | None:
    """A frame's (width, height), if it has both."""
    if not {"w", "h"} <= frame.keys():
        return None
    width, height = (round(min(number(frame, side), 1e9)) for side in "wh")
    if min(width, height) < 1:
        raise InputError(f'"w" and "h" must be positive, not {frame["w"]} and {frame["h"]}')
    return width, height


def frame_camera(frame: Frame, image_size: tuple[int, int] | None = None) -> Cameras:
    """One frame's camera, scaled to `image_size` if that is given."""
    model = typed(frame, "camera_model", str, "OPENCV")
    refused = _OTHER_LENSES & frame.keys() or {model} - {*_PERSPECTIVE, "OPENCV_FISHEYE"}
    if refused:
        raise InputError(f"the {refused.pop()} lens is not supported; undistort the photos first")
    if not (size := stated_size(frame) or image_size):
        raise InputError('no image size: "w" and "h" are missing')
    fx, fy = _focal(frame, "x", size[0]), _focal(frame, "y", size[1])
    if fx is None and fy is None:
        raise InputError('no focal length: give "fl_x" or "camera_angle_x"')
    fisheye = model == "OPENCV_FISHEYE" or bool(frame.get("is_fisheye"))
    distortion = np.array([number(frame, name, 0) for name in _COEFFICIENTS])
    if frame.get("distortion_params"):
        distortion = numbers(frame, "distortion_params", (6,))
    pose = {"transform_matrix": frame.get("transform_matrix_start")} | frame
    camera = Cameras(
        rigid(numbers(pose, "transform_matrix", (4, 4), (3, 4))),
        np.array([fy if fx is None else fx, fx if fy is None else fy]),
        size,
        (number(frame, "cx", size[0] / 2), number(frame, "cy", size[1] / 2)),
        distortion * ([1, 1, 1, 1, 0, 0] if fisheye else 1),
        fisheye,
    )
    return fit_to_image(camera, image_size) if image_size else camera


def fit_to_image(camera: Cameras, size: tuple[int, int]) -> Cameras:
    """One camera scaled to a photo's real size, which may be a downscaled and rounded copy."""
    (width, height), stated = size, camera.size[0]
    if (
        abs(width / stated[0] - height / stated[1])
        > (1.5 / stated).sum() + 0.005 * width / stated[0]
    ):
        raise InputError(
            f"the photo is {width}x{height} but its camera is {stated[0]}x{stated[1]}: "
            "it was rotated or cropped after it was posed"
        )
    return camera.resized(size)


def rigid(matrix: Array) -> Array:
    """A (3, 4) pose from a stored matrix, without any uniform scale baked into its axes."""
    pose = np.array(matrix, float)
    if pose.shape not in ((4, 4), (3, 4)) or not np.isfinite(pose).all():
        raise InputError("the pose must be a 4x4 matrix of finite numbers")
    if len(pose) == 4 and np.abs(pose[3, :3]).max() > 1e-4:
        raise InputError("the pose's last row is not 0 0 0 1; is the matrix transposed?")
    left, scales, right = np.linalg.svd(pose[:3, :3])
    if np.linalg.det(pose[:3, :3]) <= 0 or scales[0] > 1.05 * scales[2]:
        raise InputError("the pose is mirrored, sheared or flat, not a rotation and a position")
    if np.abs(scales - 1).max() > 1e-9:
        pose[:3, :3] = left @ right
    return pose[:3]


def to_frames(cameras: Cameras) -> list[Frame]:
    """Each camera as a frame that carries its own lens."""
    frames = []
    for camera in cameras:
        lens = [*camera.focal[0].tolist(), *camera.principal[0].tolist(), *camera.size[0].tolist()]
        frame: Frame = {"transform_matrix": camera.poses[0].tolist()}
        frame |= zip(("fl_x", "fl_y", "cx", "cy", "w", "h"), lens, strict=True)
        frame |= {k: v for k, v in zip(_COEFFICIENTS, camera.distortion[0], strict=True) if v}
        frames.append(frame | {"is_fisheye": True} if camera.fisheye[0] else frame)
    return frames


def hoisted(frames: list[Frame], *groups: Sequence[str]) -> Frame:
    """A whole file, with each group of keys at the top level if every frame agrees on it.

    Tools disagree on whether a frame beats the top level, so nothing is stated in both.
    """
    same = (g for g in groups if all(f.get(k) == frames[0].get(k) for f in frames for k in g))
    top = {key: frames[0][key] for group in same for key in group if key in frames[0]}
    return top | {"frames": [{k: v for k, v in f.items() if k not in top} for f in frames]}


def _focal(frame: Frame, axis: str, pixels: int) -> float | None:
    if f"{axis}_fov" in frame:
        angle = math.radians(number(frame, f"{axis}_fov"))
    elif f"fl_{axis}" in frame:
        return number(frame, f"fl_{axis}")
    elif f"camera_angle_{axis}" in frame:
        angle = number(frame, f"camera_angle_{axis}")
    else:
        return None
    if not 1e-9 < angle < math.pi:
        raise InputError("the field of view must lie between 0 and pi radians (180 degrees)")
    return pixels / (2 * math.tan(angle / 2))
