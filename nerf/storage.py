"""The scene file: safetensors, with a JSON header of its own. See docs/formats.md."""

from __future__ import annotations

import json
import warnings
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nerf.fast.field import FastField
from nerf.frame import Frame
from nerf.photos import Photos
from nerf.scene import Field, Scene
from scene_search._threads import parallel
from scene_search.cameras import Array, Cameras
from scene_search.errors import InputError, blame
from scene_search.files import atomic, check_free

if TYPE_CHECKING:
    from torch import nn

FORMAT_VERSION = 1
_KEY = "scene-search"


def save(scene: Scene, path: Path, overwrite: bool) -> None:
    check_free([path], overwrite)
    settings, field = scene.field.state()
    photos, frame = scene.stored_photos, scene.frame
    groups = {
        "cameras": scene.cameras.arrays(),
        "photo_cameras": photos.cameras.arrays(),
        "photos": {"data": photos.data, "offsets": photos.offsets},
        "frame": {"centre": frame.centre, "axes": frame.axes, "scale": np.array(frame.scale)},
        "background": {"color": scene.background},
        "field": field,
    }
    arrays = {
        f"{group}/{name}": np.asarray(array, order="C")
        for group, members in groups.items()
        for name, array in members.items()
    }
    header = {"format_version": FORMAT_VERSION, "model": scene.field.kind, "settings": settings}
    header |= {"info": scene.info, "checksum": _checksum(arrays)}
    with atomic(path) as temporary:
        try:
            save_file(arrays, temporary, {_KEY: json.dumps(header)})
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error


def read(path: Path, device: str | None, model: nn.Module | None) -> Scene:
    with blame(str(path)):
        path.stat()
        try:
            header, groups = _read(path)
            field: Field
            if header["model"] == FastField.kind:
                field = FastField.restore(groups["field"])
                if device not in (None, "cpu"):
                    from scene_search.devices import torch_device

                    message = f"a fast scene renders on the CPU, not on {torch_device(device)}"
                    warnings.warn(message, stacklevel=2)
            else:
                from nerf.neural.field import NeuralField

                saved = header["model"], header["settings"], groups["field"]
                field = NeuralField.restore(*saved, device, model)
            frame = groups["frame"]
            return Scene(
                Cameras(**groups["cameras"]),
                groups["background"]["color"],
                header["info"],
                field,
                Frame(frame["centre"], frame["axes"], float(frame["scale"])),
                Photos(Cameras(**groups["photo_cameras"]), **groups["photos"]),
                path.name,
                f"{header['checksum']:x}",
            )
        except (SafetensorError, KeyError, json.JSONDecodeError) as error:
            raise InputError(f"not a scene file, or cut short ({error})") from error


def _read(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, Array]]]:
    with safe_open(path, framework="numpy") as file:
        header = json.loads((file.metadata() or {})[_KEY])
        if header["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"its format is version {header['format_version']}; upgrade scene-search"
            )
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if _checksum(arrays) != header["checksum"]:
        raise InputError("the file is damaged: its checksum does not match")
    groups: dict[str, dict[str, Array]] = {}
    for key, array in arrays.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = array
    return header, groups


def _checksum(arrays: dict[str, Array]) -> int:
    return sum(parallel(lambda array: zlib.crc32(array.data), arrays.values()))
