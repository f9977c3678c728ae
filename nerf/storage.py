"""The scene file: safetensors, with a JSON header of its own. See docs/formats.md."""

from __future__ import annotations

import json
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialised

from nerf.fast.field import FastField
from nerf.fitting.frame import Frame
from nerf.scene import Field, Scene
from nerf.stills.photos import Photos
from scene_search.geometry.cameras import Array, Cameras
from scene_search.io.files import atomic, check_free
from scene_search.support.errors import InputError, blame
from scene_search.support.threads import parallel

if TYPE_CHECKING:
    from torch import nn

FORMAT_VERSION = 1
_KEY = "scene-search"


def save(scene: Scene, path: Path, overwrite: bool) -> None:
    check_free([path], overwrite)
    settings, arrays = scene.state()
    header = {"format_version": FORMAT_VERSION, "model": scene.field.kind, "settings": settings}
    header |= {"info": scene.info, "checksum": _checksum(arrays)}
    with atomic(path) as temporary:
        temporary.write_bytes(serialised(arrays, {_KEY: json.dumps(header)}))


def read_info(path: Path) -> dict[str, Any]:
    """A scene's `info`, from its header alone."""
    with _opened(path) as (header, _):
        return header["info"]


def read(path: Path, device: str | None, model: nn.Module | None) -> Scene:
    with _opened(path) as (header, file):
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _checksum(arrays) != header["checksum"]:
            raise InputError("the file is damaged: its checksum does not match")
        groups: dict[str, dict[str, Array]] = {}
        for key, array in arrays.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = array
        field: Field
        if header["model"] == FastField.kind:
            field = FastField.restore(groups["field"])
            if device not in (None, "cpu"):
                from scene_search.support.devices import torch_device

                message = f"a fast scene renders on the CPU, not on {torch_device(device)}"
                warnings.warn(message, stacklevel=2)
        else:
            from nerf.neural.field import NeuralField

            saved = header["model"], header["settings"], groups["field"]
            field = NeuralField.restore(*saved, device, model)
        frame, photos = groups["frame"], groups["photos"]
        return Scene(
            _cameras(groups["cameras"]),
            groups["background"]["color"],
            header["info"],
            field,
            Frame(frame["centre"], frame["axes"], float(frame["scale"])),
            Photos(_cameras(groups["photo_cameras"]), photos["data"], photos["offsets"]),
            path.name,
        )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    """The header and the open file. A name that either lacks is the file's fault."""
    with blame(str(path)):
        path.stat()
        try:
            with safe_open(path, framework="numpy") as file:
                header = json.loads((file.metadata() or {})[_KEY])
                if (version := header["format_version"]) != FORMAT_VERSION:
                    raise InputError(f"its format is version {version}; upgrade scene-search")
                yield header, file
        except (SafetensorError, KeyError, json.JSONDecodeError) as error:
            raise InputError(f"not a scene file, or cut short ({error})") from error


def _cameras(group: dict[str, Array]) -> Cameras:
    names = "poses", "focal", "size", "principal", "distortion", "fisheye"
    return Cameras(*(group[name] for name in names))


def _checksum(arrays: dict[str, Array]) -> int:
    return sum(parallel(lambda array: zlib.crc32(array.data), arrays.values()))
