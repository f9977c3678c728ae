"""Cameras in the formats of other tools, each in that tool's world."""

from __future__ import annotations

import base64
import json
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.worlds import Worlds, moved, similarity
from scene_search.io.camera_paths import NGP_AXES, as_trained
from scene_search.io.files import check_free, locked, write_text
from scene_search.io.transforms import hoisted, read_cameras, read_frames, to_frames
from scene_search.support.errors import InputError, blame
from scene_search.support.fields import number, typed
from scene_search.support.signals import uninterrupted

FORMATS = ("transforms", "nerfstudio", "ngp", "colmap", "gltf")
LISTINGS = ("result.json", "tour.json")

_TO_OPENCV = (1, -1, -1)  # on a rotation's columns
_Z_UP_TO_Y_UP = similarity(1, [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]])


@dataclass(frozen=True, eq=False)
class Shots:
    """Cameras on their way to another tool: separate views or, with `fps`, the frames of a film."""

    cameras: Cameras
    worlds: Worlds = field(default_factory=Worlds)
    fps: float | None = None

    @classmethod
    def read(cls, path: str | Path) -> Shots:
        """From the folder of a result or a tour, or its JSON file."""
        path = Path(path).expanduser()
        if path.is_dir():
            if not (found := [path / name for name in LISTINGS if (path / name).is_file()]):
                raise InputError(f"{path} has no {' or '.join(LISTINGS)}")
            path = found[0]
        top, cameras = read_frames(path)[0], read_cameras(path)
        with blame(str(path)):
            fps = number(top, "fps") if "fps" in top else None
            if fps is not None and not 0 < fps < np.inf:
                raise InputError(f"fps cannot be {fps}")
            return cls(cameras, Worlds.from_dict(typed(top, "worlds", dict, {})), fps)

    @property
    def names(self) -> list[str]:
        pattern = "frame_{:04}.png" if self.fps else "view_{:02}.png"
        return [pattern.format(i + (not self.fps)) for i in range(len(self.cameras))]

    @property
    def seconds(self) -> float:
        return len(self.cameras) / (self.fps or 1)

    def export(
        self,
        to: str,
        out: str | Path,
        *,
        dataparser: str | Path | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write one file or, for `colmap`, a folder.

        Args:
            to: `transforms`, `nerfstudio`, `ngp`, `colmap` or `gltf`.
            dataparser: a nerfstudio run's `dataparser_transforms.json`. Without it, the run is
                taken to have had the default settings.
        """
        out, shots = Path(out).expanduser(), self
        if to not in FORMATS:
            raise InputError(f"unknown format {to!r}; choose from {', '.join(FORMATS)}")
        if not len(self.cameras):
            raise InputError("there are no cameras to export")
        if dataparser is not None:
            if to != "nerfstudio":
                raise InputError("a dataparser file is only for the nerfstudio format")
            shots = replace(self, worlds=as_trained(self.worlds, Path(dataparser).expanduser()))
        if not self.cameras.pinhole:
            raise InputError("cameras with lens distortion cannot be exported")
        if to == "colmap":
            texts = {out / name: text for name, text in _colmap(shots).items()}
            if any((out / name).exists() for name in ("images.bin", "rigs.txt", "frames.txt")):
                raise InputError(f"{out} holds a model that COLMAP made; choose another folder")
        else:
            writers = {"transforms": transforms, "nerfstudio": _nerfstudio, "ngp": _ngp}
            texts = {out: json.dumps(writers.get(to, _gltf)(shots), indent=1) + "\n"}
        check_free(texts, True)
        with locked(next(iter(texts))), uninterrupted():  # a model's files belong together
            check_free(texts, overwrite)
            for path, text in texts.items():
                write_text(path, text)
        return out


def _vertical_fov(cameras: Cameras) -> list[float]:
    """In degrees, for the formats whose whole lens it is."""
    aside = np.abs(cameras.principal - cameras.size / 2).max()
    if aside > 0.5 or not np.allclose(cameras.focal[:, 0], cameras.focal[:, 1], rtol=1e-3):
        warnings.warn("this format loses an off-centre lens, and unsquare pixels", stacklevel=2)
    return cameras.fov[:, 1].tolist()


def transforms(shots: Shots) -> dict[str, Any]:
    """As a `transforms.json`."""
    frames = to_frames(shots.cameras)
    for frame, name, fov in zip(frames, shots.names, shots.cameras.fov[:, 0], strict=True):
        frame |= {"file_path": name, "camera_angle_x": float(np.radians(fov))}
    return hoisted(frames, ("w", "h"), ("cx", "cy"), ("fl_x", "fl_y", "camera_angle_x"))


def _nerfstudio(shots: Shots) -> dict[str, Any]:
    height, width = shots.cameras.shape
    poses = moved(shots.cameras, shots.worlds.nerfstudio).poses.reshape(-1, 16).tolist()
    lenses = [{"fov": fov, "aspect": width / height} for fov in _vertical_fov(shots.cameras)]
    stride = max(round(shots.fps or 1), 1)  # the viewer gets a key a second
    keys = sorted({*range(0, len(poses), stride), len(poses) - 1})
    return {
        "camera_type": "perspective",
        "render_width": width,
        "render_height": height,
        "fps": shots.fps or 1,
        "seconds": shots.seconds,
        "default_fov": lenses[0]["fov"],
        "default_transition_sec": 1,
        "is_cycle": False,
        "smoothness_value": 0,
        "keyframes": [{"matrix": poses[i]} | lenses[i] for i in keys],
        "camera_path": [{"camera_to_world": p} | x for p, x in zip(poses, lenses, strict=True)],
    }


def _ngp(shots: Shots) -> dict[str, Any]:
    rows = moved(shots.cameras, shots.worlds.ngp).poses[:, NGP_AXES]
    turns = _quaternions(rows[..., :3] * _TO_OPENCV).tolist()
    pinhole = {"slice": 0, "scale": 1, "aperture_size": 0, "dof": 0, "glow_mode": 0}
    keys = zip(turns, rows[..., 3].tolist(), _vertical_fov(shots.cameras), strict=True)
    path = [{"R": r, "T": t, "fov": fov, "glow_y_cutoff": 0} | pinhole for r, t, fov in keys]
    # Older builds ignore `spline_order`, and their spline passes through a key only if tripled.
    path = [key for key in path for _ in range(1 if shots.fps else 3)]
    return {
        "loop": False,
        "time": 0,
        "duration_seconds": shots.seconds,
        "spline_order": 1,
        "path": path,
    }


def _colmap(shots: Shots) -> dict[str, str]:
    lenses, images = "", ""
    for place, (camera, name) in enumerate(zip(shots.cameras, shots.names, strict=True), 1):
        turn = (camera.rotations[0] * _TO_OPENCV).T
        pose = *Rotation.from_matrix(turn).as_quat(scalar_first=True), *-turn @ camera.positions[0]
        lens = *camera.size[0], *camera.focal[0], *camera.principal[0]
        lenses += f"{place} PINHOLE {' '.join(map(str, lens))}\n"
        images += f"{place} {' '.join(map(str, pose))} {place} {name}\n\n"
    return {"cameras.txt": lenses, "images.txt": images, "points3D.txt": ""}


def _gltf(shots: Shots) -> dict[str, Any]:
    """A camera for each view, or one that is animated. Blender's importer turns z up again."""
    cameras = moved(shots.cameras, _Z_UP_TO_Y_UP)
    turns, angles = _quaternions(cameras.rotations), np.radians(_vertical_fov(cameras))
    reach = 1 / np.cbrt(np.linalg.det(shots.worlds.nerfstudio))  # about the capture's radius
    names = ["tour"] if shots.fps else [Path(name).stem for name in shots.names]
    top: dict[str, Any] = {"asset": {"version": "2.0", "generator": "scene-search"}, "scene": 0}
    top |= {"scenes": [{"nodes": list(range(len(names)))}], "nodes": [], "cameras": []}
    for i, name in enumerate(names):
        lens = {"yfov": angles[i], "aspectRatio": np.divide(*cameras.size[i])}
        lens |= {"znear": reach / 1000, "zfar": reach * 1000}
        place = {"translation": cameras.positions[i].tolist(), "rotation": turns[i].tolist()}
        top["cameras"].append({"name": name, "type": "perspective", "perspective": lens})
        top["nodes"].append({"name": name, "camera": i} | place)
    if shots.fps:
        top |= _animation(np.arange(len(cameras)) / shots.fps, cameras.positions, turns, angles)
    return top


def _animation(times: Array, positions: Array, turns: Array, angles: Array) -> dict[str, Any]:
    tracks = [(times, "SCALAR"), (positions, "VEC3"), (turns, "VEC4")]
    targets: list[Any] = [{"node": 0, "path": path} for path in ("translation", "rotation")]
    top: dict[str, Any] = {"accessors": [], "bufferViews": []}
    if np.ptp(angles) > 1e-6:  # core glTF cannot zoom
        pointer = {"KHR_animation_pointer": {"pointer": "/cameras/0/perspective/yfov"}}
        tracks.append((angles, "SCALAR"))
        targets.append({"path": "pointer", "extensions": pointer})
        top["extensionsUsed"] = [*pointer]
    data = b""
    for i, (values, kind) in enumerate(tracks):
        rows = values.astype("<f4").reshape(len(values), -1)
        top["bufferViews"].append({"buffer": 0, "byteOffset": len(data), "byteLength": rows.nbytes})
        top["accessors"].append(
            {"bufferView": i, "componentType": 5126, "count": len(rows), "type": kind}
            | {"min": rows.min(axis=0).tolist(), "max": rows.max(axis=0).tolist()}
        )
        data += rows.tobytes()
    address = f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
    samplers = [{"input": 0, "output": i + 1} for i in range(len(targets))]
    channels = [{"sampler": i, "target": target} for i, target in enumerate(targets)]
    top["animations"] = [{"name": "tour", "samplers": samplers, "channels": channels}]
    return top | {"buffers": [{"byteLength": len(data), "uri": address}]}


def _quaternions(rotations: Array) -> Array:
    """(N, 4) as x, y, z, w, each on the side of the one before, so that they interpolate."""
    turns = Rotation.from_matrix(rotations.copy()).as_quat()
    flips = np.where((turns[1:] * turns[:-1]).sum(axis=1) < 0, -1, 1)
    return turns * np.cumprod([1, *flips])[:, None]
