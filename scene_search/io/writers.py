"""Cameras in the formats of other tools, each in that tool's world.

To add a format, write its function and list it in `WRITERS`, at the end of this file.
"""

import base64
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.worlds import Worlds, similarity, transformed
from scene_search.io.camera_paths import NGP_AXES, OPENCV_SIGNS
from scene_search.io.transforms import to_frames, with_shared_keys
from scene_search.support.errors import InputError

Json = dict[str, Any]

# What instant-ngp's keys say of a camera with no depth of field and no effects.
_NGP_PLAIN_KEY = {
    "glow_y_cutoff": 0,
    "slice": 0,
    "scale": 1,
    "aperture_size": 0,
    "dof": 0,
    "glow_mode": 0,
}
_MADE_BY_COLMAP = ("images.bin", "rigs.txt", "frames.txt")  # files that our models never have
_Z_UP_TO_Y_UP = similarity(1, [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]])
_GLTF_FLOAT = 5126  # the specification's `componentType` for float32
_GLTF_DEPTH_RANGE = 1000  # the clipping planes are this many times nearer and farther than a radius


class Exportable(Protocol):
    """What a writer reads. `Shots` has these, and describes them."""

    @property
    def cameras(self) -> Cameras: ...
    @property
    def worlds(self) -> Worlds: ...
    @property
    def fps(self) -> float | None: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def seconds(self) -> float: ...


# Takes the shots and the place that the user chose, and returns the text of each file to write.
Writer = Callable[[Exportable, Path], dict[Path, str]]


def transforms(shots: Exportable) -> Json:
    """Return the content of a `transforms.json` for `shots`, in the capture's world."""
    frames = to_frames(shots.cameras)
    for frame, name, fov in zip(frames, shots.names, shots.cameras.fov[:, 0], strict=True):
        frame["file_path"] = name
        frame["camera_angle_x"] = float(np.radians(fov))
    return with_shared_keys(frames, ("w", "h"), ("cx", "cy"), ("fl_x", "fl_y", "camera_angle_x"))


def _nerfstudio(shots: Exportable) -> Json:
    """Return a camera path with every frame for the renderer, and a key a second for the viewer."""
    height, width = shots.cameras.shape
    poses = transformed(shots.cameras, shots.worlds.nerfstudio).poses.reshape(-1, 16).tolist()
    lenses = [{"fov": fov, "aspect": width / height} for fov in _vertical_fov(shots.cameras)]
    fps = shots.fps or 1
    frames_per_key = max(round(fps), 1)
    keys = sorted({*range(0, len(poses), frames_per_key), len(poses) - 1})
    return {
        "camera_type": "perspective",
        "render_width": width,
        "render_height": height,
        "fps": fps,
        "seconds": shots.seconds,
        "default_fov": lenses[0]["fov"],
        "default_transition_sec": 1,
        "is_cycle": False,
        "smoothness_value": 0,
        "keyframes": [{"matrix": poses[i]} | lenses[i] for i in keys],
        "camera_path": [{"camera_to_world": poses[i]} | lenses[i] for i in range(len(poses))],
    }


def _ngp(shots: Exportable) -> Json:
    """Return an instant-ngp camera path, with a key for each camera."""
    poses = transformed(shots.cameras, shots.worlds.ngp).poses[:, NGP_AXES]
    quaternions = _quaternions(poses[..., :3] * OPENCV_SIGNS).tolist()
    positions = poses[..., 3].tolist()
    fovs = _vertical_fov(shots.cameras)
    # Older builds ignore `spline_order`, and their spline passes through a key only if tripled.
    copies = 1 if shots.fps else 3
    path = []
    for quaternion, position, fov in zip(quaternions, positions, fovs, strict=True):
        key = {"R": quaternion, "T": position, "fov": fov} | _NGP_PLAIN_KEY
        path += [key] * copies
    return {
        "loop": False,
        "time": 0,
        "duration_seconds": shots.seconds,
        "spline_order": 1,
        "path": path,
    }


def _colmap(shots: Exportable, folder: Path) -> dict[Path, str]:
    """Return a text model with a lens for each image, and no points."""
    if any((folder / name).exists() for name in _MADE_BY_COLMAP):
        raise InputError(f"{folder} holds a model that COLMAP made; choose another folder")
    lenses = []
    images = []
    for number, (camera, name) in enumerate(zip(shots.cameras, shots.names, strict=True), 1):
        world_to_camera = (camera.rotations[0] * OPENCV_SIGNS).T
        quaternion = Rotation.from_matrix(world_to_camera).as_quat(scalar_first=True)
        translation = -world_to_camera @ camera.positions[0]
        lens = _spaced(camera.size[0], camera.focal[0], camera.principal[0])
        lenses.append(f"{number} PINHOLE {lens}\n")
        # An image's second line lists its points.
        images.append(f"{number} {_spaced(quaternion, translation)} {number} {name}\n\n")
    return {
        folder / "cameras.txt": "".join(lenses),
        folder / "images.txt": "".join(images),
        folder / "points3D.txt": "",
    }


def _gltf(shots: Exportable) -> Json:
    """Return a camera for each view, or one that is animated. Blender turns z up again."""
    cameras = transformed(shots.cameras, _Z_UP_TO_Y_UP)
    quaternions = _quaternions(cameras.rotations)
    fovs = np.radians(_vertical_fov(cameras))
    radius = 1 / np.cbrt(np.linalg.det(shots.worlds.nerfstudio))  # of the capture, roughly
    names = ["tour"] if shots.fps else [Path(name).stem for name in shots.names]
    top: Json = {
        "asset": {"version": "2.0", "generator": "scene-search"},
        "scene": 0,
        "scenes": [{"nodes": list(range(len(names)))}],
        "nodes": [],
        "cameras": [],
    }
    for i, name in enumerate(names):
        width, height = cameras.size[i]
        lens = {
            "yfov": fovs[i],
            "aspectRatio": width / height,
            "znear": radius / _GLTF_DEPTH_RANGE,
            "zfar": radius * _GLTF_DEPTH_RANGE,
        }
        pose = {"translation": cameras.positions[i].tolist(), "rotation": quaternions[i].tolist()}
        top["cameras"].append({"name": name, "type": "perspective", "perspective": lens})
        top["nodes"].append({"name": name, "camera": i} | pose)
    if shots.fps:
        times = np.arange(len(cameras)) / shots.fps
        top |= _gltf_animation(times, cameras.positions, quaternions, fovs)
    return top


def _gltf_animation(times: Array, positions: Array, quaternions: Array, fovs: Array) -> Json:
    """Return the top-level entries that animate the first node and its camera."""
    tracks = [(times, "SCALAR"), (positions, "VEC3"), (quaternions, "VEC4")]
    targets: list[Json] = [{"node": 0, "path": "translation"}, {"node": 0, "path": "rotation"}]
    extensions: Json = {}
    if np.ptp(fovs) > 1e-6:  # core glTF cannot zoom
        pointer = {"KHR_animation_pointer": {"pointer": "/cameras/0/perspective/yfov"}}
        tracks.append((fovs, "SCALAR"))
        targets.append({"path": "pointer", "extensions": pointer})
        extensions["extensionsUsed"] = list(pointer)
    accessors, views, buffer = _gltf_buffer(tracks)
    samplers = [{"input": 0, "output": i + 1} for i in range(len(targets))]
    channels = [{"sampler": i, "target": target} for i, target in enumerate(targets)]
    return {
        "accessors": accessors,
        "bufferViews": views,
        **extensions,
        "animations": [{"name": "tour", "samplers": samplers, "channels": channels}],
        "buffers": [buffer],
    }


def _gltf_buffer(tracks: list[tuple[Array, str]]) -> tuple[list[Json], list[Json], Json]:
    """Return an accessor and a view for each array and its type, and the buffer with them all."""
    accessors = []
    views = []
    data = b""
    for i, (values, kind) in enumerate(tracks):
        rows = values.astype("<f4").reshape(len(values), -1)
        views.append({"buffer": 0, "byteOffset": len(data), "byteLength": rows.nbytes})
        accessors.append(
            {
                "bufferView": i,
                "componentType": _GLTF_FLOAT,
                "count": len(rows),
                "type": kind,
                "min": rows.min(axis=0).tolist(),
                "max": rows.max(axis=0).tolist(),
            }
        )
        data += rows.tobytes()
    uri = f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
    return accessors, views, {"byteLength": len(data), "uri": uri}


def _vertical_fov(cameras: Cameras) -> list[float]:
    """Return fields of view in degrees, for a format that has nothing else. Warn of any loss."""
    off_centre = np.abs(cameras.principal - cameras.size / 2).max() > 0.5
    square_pixels = np.allclose(cameras.focal[:, 0], cameras.focal[:, 1], rtol=1e-3)
    if off_centre or not square_pixels:
        warnings.warn("this format loses an off-centre lens, and unsquare pixels", stacklevel=2)
    return cameras.fov[:, 1].tolist()


def _quaternions(rotations: Array) -> Array:
    """Return (N, 4) x, y, z, w, each with the sign nearer the one before, so they interpolate."""
    quaternions = Rotation.from_matrix(rotations.copy()).as_quat()
    opposed = (quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0
    signs = np.cumprod([1, *np.where(opposed, -1, 1)])
    return quaternions * signs[:, None]


def _spaced(*arrays: Array) -> str:
    return " ".join(str(value) for array in arrays for value in array)


def _json_file(content: Callable[[Exportable], Json]) -> Writer:
    """Return the writer of a format that is one JSON file with this content."""
    return lambda shots, path: {path: json.dumps(content(shots), indent=1) + "\n"}


WRITERS: dict[str, Writer] = {
    "transforms": _json_file(transforms),
    "nerfstudio": _json_file(_nerfstudio),
    "ngp": _json_file(_ngp),
    "colmap": _colmap,
    "gltf": _json_file(_gltf),
}
