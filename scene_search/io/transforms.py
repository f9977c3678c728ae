"""Cameras to and from `transforms.json`, in the Blender, instant-ngp and nerfstudio dialects."""

import math
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.io.documents import read_json
from scene_search.support.errors import InputError, blame
from scene_search.support.fields import number, numbers, objects, typed

Frame = dict[str, Any]

# Chosen by hand.
_ASPECT_SLACK_PIXELS = 1.5  # how far rounding may have moved each side of a downscaled photo
_ASPECT_SLACK_SHARE = 0.005
_MOST_STRETCH = 1.05  # between the longest and shortest axis of a pose that counts as a rotation

_COEFFICIENTS = ("k1", "k2", "k3", "k4", "p1", "p2")
_FOCAL_KEYS = {"fl_x", "fl_y", "x_fov", "y_fov", "camera_angle_x", "camera_angle_y"}
_UNSUPPORTED_LENS_KEYS = {"latlong", "equirectangular", "orthographic", "ftheta_p0"}
_LENS_KEYS = (
    {"w", "h", "cx", "cy", "distortion_params", "is_fisheye", "camera_model", *_COEFFICIENTS}
    | _FOCAL_KEYS
    | _UNSUPPORTED_LENS_KEYS
)
_MODELS = ("OPENCV", "OPENCV_FISHEYE", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL")


def read_cameras(
    path: str | Path, default_size: Callable[[Frame], tuple[int, int]] | None = None
) -> Cameras:
    """Read the cameras of a `transforms.json` or `result.json`, in the order of its frames.

    Args:
        path: the file.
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
    """Read what a result folder says of one of its stills.

    Args:
        view: the still's file, such as run/view_01.png.

    Returns:
        Its camera, and the (3,) centre of the found thing that it shows, if there is one.
    """
    listing = view.parent / "result.json"
    if not (re.fullmatch(r"view_\d+\.png", view.name) and listing.is_file()):
        raise InputError(f"{view} is not a view in a result folder, such as run/view_01.png")
    top, frames = read_frames(listing)
    with blame(str(listing)):
        frame = next((frame for frame in frames if frame.get("file_path") == view.name), None)
        if frame is None:
            raise InputError(f"it does not list {view.name}")
        things = typed(top, "found", list, [])
        index = typed(frame, "found", int, -1)
        centre = None
        if 0 <= index < len(things) and isinstance(things[index], dict):
            centre = numbers(things[index], "centre", (3,))
        return frame_camera(frame), centre


def read_frames(path: Path) -> tuple[Frame, list[Frame]]:
    """Read the top level of the file at `path`, and its frames with the top level's lens filled in.

    Where a frame and the top level disagree, the frame wins, except in nerfstudio's dialect.
    """
    top = read_json(path)
    with blame(str(path)):
        frames = _listed_frames(top)
    shared = {key: top[key] for key in _LENS_KEYS & top.keys()}
    is_nerfstudio = "camera_model" in top and not {"aabb_scale", "camera_angle_x"} & top.keys()
    if is_nerfstudio:
        _warn_of_clashes(path, shared, frames)
        return top, [frame | shared for frame in frames]
    return top, [_with_defaults(frame, shared) for frame in frames]


def _listed_frames(top: Any) -> list[Frame]:
    listed = top.get("frames") if isinstance(top, dict) else None
    if listed == [] and top.get("status") == "not_found":
        raise InputError("that search found nothing, so it has no cameras")
    frames = objects(listed, '"frames"')
    frames = frames[: typed(top, "n_frames", int, len(frames))]
    if not frames:
        raise InputError('"n_frames" leaves no frames')
    return frames


def _warn_of_clashes(path: Path, shared: Frame, frames: list[Frame]) -> None:
    clashes = [
        key
        for key, value in shared.items()
        if any(frame.get(key, value) != value for frame in frames)
    ]
    if clashes:
        warnings.warn(
            f"{path}: the top level and the frames disagree on {', '.join(sorted(clashes))}; "
            "the top level is used, as in nerfstudio",
            stacklevel=3,
        )


def _with_defaults(frame: Frame, shared: Frame) -> Frame:
    """Fill a frame in. Its own focal length beats the shared one, however each is stated."""
    if _FOCAL_KEYS & frame.keys():
        shared = {key: value for key, value in shared.items() if key not in _FOCAL_KEYS}
    return shared | frame


def check_size_is_stated(frame: Frame) -> None:
    """Raise InputError if the lens of `frame` is in the pixels of an image whose size it omits."""
    if {"fl_x", "fl_y", "cx", "cy"} & frame.keys() and not {"w", "h"} <= frame.keys():
        raise InputError('its full-size photo is absent, so "w" and "h" are needed beside "fl_x"')


def stated_size(frame: Frame) -> tuple[int, int] | None:
    """Return the (width, height) of `frame`, or None unless it states both."""
    if not {"w", "h"} <= frame.keys():
        return None
    # The cap keeps an absurd side within an integer array, for `Cameras` to refuse.
    width = round(min(number(frame, "w"), 1e9))
    height = round(min(number(frame, "h"), 1e9))
    if min(width, height) < 1:
        raise InputError(f'"w" and "h" must be positive, not {frame["w"]} and {frame["h"]}')
    return width, height


def frame_camera(frame: Frame, image_size: tuple[int, int] | None = None) -> Cameras:
    """Return the camera of one frame.

    Args:
        frame: as `read_frames` gives it.
        image_size: the (width, height) of its photo, to which the camera is scaled. By default,
            the frame must state a size.
    """
    fisheye = _is_fisheye(frame)
    size = stated_size(frame) or image_size
    if not size:
        raise InputError('no image size: "w" and "h" are missing')
    focal = _focal_lengths(frame, size)
    distortion = _distortion(frame, fisheye)
    pose = _pose(frame)
    principal = (number(frame, "cx", size[0] / 2), number(frame, "cy", size[1] / 2))
    camera = Cameras(pose, focal, size, principal, distortion, fisheye)
    return fit_to_image(camera, image_size) if image_size else camera


def _is_fisheye(frame: Frame) -> bool:
    """Tell a fisheye from a perspective lens, and raise InputError for any other kind."""
    model = typed(frame, "camera_model", str, "OPENCV")
    unsupported = sorted(_UNSUPPORTED_LENS_KEYS & frame.keys())
    if model not in _MODELS:
        unsupported.append(model)
    if unsupported:
        raise InputError(f"the {unsupported[0]} lens is not supported; undistort the photos first")
    return model == "OPENCV_FISHEYE" or bool(frame.get("is_fisheye"))


def _focal_lengths(frame: Frame, size: tuple[int, int]) -> Array:
    """Return (2,) fx and fy. Either stands in for the other."""
    fx = _focal_length(frame, "x", size[0])
    fy = _focal_length(frame, "y", size[1])
    stated = [focal for focal in (fx, fy) if focal is not None]
    if not stated:
        raise InputError('no focal length: give "fl_x" or "camera_angle_x"')
    return np.array([stated[0], stated[-1]])


def _focal_length(frame: Frame, axis: str, pixels: int) -> float | None:
    if f"{axis}_fov" in frame:
        angle = math.radians(number(frame, f"{axis}_fov"))
    elif f"fl_{axis}" in frame:
        return number(frame, f"fl_{axis}")
    elif f"camera_angle_{axis}" in frame:
        angle = number(frame, f"camera_angle_{axis}")
    else:
        return None
    if not 1e-9 < angle < math.pi:
        raise InputError(
            "the field of view must lie between 0 and pi radians (180 degrees), "
            f"not {angle:g} radians"
        )
    return pixels / (2 * math.tan(angle / 2))


def _distortion(frame: Frame, fisheye: bool) -> Array:
    coefficients = np.array([number(frame, name, 0) for name in _COEFFICIENTS])
    if frame.get("distortion_params"):
        coefficients = numbers(frame, "distortion_params", (6,))
    if fisheye:
        coefficients[4:] *= 0  # that model has no tangential terms
    return coefficients


def _pose(frame: Frame) -> Array:
    """Return a frame's (3, 4) pose, or that at the start of its exposure if it has no other."""
    frame = {"transform_matrix": frame.get("transform_matrix_start")} | frame
    return rigid_pose(numbers(frame, "transform_matrix", (4, 4), (3, 4)))


def fit_to_image(camera: Cameras, size: tuple[int, int]) -> Cameras:
    """Return a camera scaled to its photo, or raise InputError if their aspects differ.

    Args:
        camera: a batch of one.
        size: the (width, height) of the photo, which may be a downscaled and rounded copy.
    """
    width, height = size
    stated = camera.size[0]
    mismatch = abs(width / stated[0] - height / stated[1])
    slack = (_ASPECT_SLACK_PIXELS / stated).sum() + _ASPECT_SLACK_SHARE * width / stated[0]
    if mismatch > slack:
        raise InputError(
            f"the photo is {width}x{height} but its camera is {stated[0]}x{stated[1]}: "
            "it was rotated or cropped after it was posed"
        )
    return camera.resized(size)


def rigid_pose(matrix: Array) -> Array:
    """Return the (3, 4) pose that a stored matrix stands for, or raise InputError.

    Some tools bake a uniform scale into a pose's axes. The singular value decomposition gives the
    nearest rotation, and its singular values tell such a scale from a shear.

    Args:
        matrix: (4, 4) or (3, 4), from the camera to the world.
    """
    pose = np.array(matrix, float)
    if pose.shape not in ((4, 4), (3, 4)):
        raise InputError(f"the pose must be a 4x4 matrix, not of shape {pose.shape}")
    if not np.isfinite(pose).all():
        raise InputError(f"the pose must be finite, but holds {pose[~np.isfinite(pose)][0]}")
    if len(pose) == 4 and np.abs(pose[3, :3]).max() > 1e-4:
        raise InputError("the pose's last row is not 0 0 0 1; is the matrix transposed?")
    determinant = np.linalg.det(pose[:3, :3])
    if determinant <= 0:
        raise InputError(f"the pose is mirrored or flat: its determinant is {determinant:.3g}")
    left, scales, right = np.linalg.svd(pose[:3, :3])
    if scales[0] > _MOST_STRETCH * scales[2]:
        raise InputError(f"the pose is sheared: it scales by {scales[2]:.3g} to {scales[0]:.3g}")
    if np.abs(scales - 1).max() > 1e-9:
        pose[:3, :3] = left @ right
    return pose[:3]


def to_frames(cameras: Cameras) -> list[Frame]:
    """Return a frame for each of `cameras`, which carries its own lens."""
    return [_to_frame(camera) for camera in cameras]


def _to_frame(camera: Cameras) -> Frame:
    frame: Frame = {"transform_matrix": camera.poses[0].tolist()}
    frame["fl_x"], frame["fl_y"] = camera.focal[0].tolist()
    frame["cx"], frame["cy"] = camera.principal[0].tolist()
    frame["w"], frame["h"] = camera.size[0].tolist()
    for name, coefficient in zip(_COEFFICIENTS, camera.distortion[0], strict=True):
        if coefficient:
            frame[name] = coefficient
    if camera.fisheye[0]:
        frame["is_fisheye"] = True
    return frame


def with_shared_keys(frames: list[Frame], *groups: Sequence[str]) -> Frame:
    """Return a whole file's content, with what all its frames share moved to the top level.

    Tools disagree on whether a frame beats the top level, so nothing is stated in both.

    Args:
        frames: each with its own lens.
        groups: keys that move together, and only if every frame agrees on all of them.
    """
    top: Frame = {}
    for group in groups:
        if all(frame.get(key) == frames[0].get(key) for frame in frames for key in group):
            top |= {key: frames[0][key] for key in group if key in frames[0]}
    rest = [{key: value for key, value in frame.items() if key not in top} for frame in frames]
    return top | {"frames": rest}
