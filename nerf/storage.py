"""The scene file: safetensors, with a JSON header of its own. See docs/formats.md."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from scene_search.geometry.cameras import Array
from scene_search.io.files import atomic, check_free
from scene_search.support.errors import InputError, blame
from scene_search.support.threads import parallel

FORMAT_VERSION = 1
_HEADER_KEY = "scene-search"  # in the metadata of the safetensors file


@dataclass(frozen=True)
class Contents:
    """What a scene file holds.

    Attributes:
        model: the kind of its field.
        settings: what that field needs, besides its arrays, to be built again.
        info: facts about the training, as plain JSON.
        arrays: C-contiguous, by names of the form `group/name`.
    """

    model: str
    settings: dict[str, int]
    info: dict[str, Any]
    arrays: dict[str, Array]


def write(path: Path, contents: Contents, overwrite: bool) -> None:
    """Write a scene file atomically.

    Args:
        path: the file.
        contents: what it is to hold.
        overwrite: replace the file if it exists, where InputError would be raised.
    """
    check_free([path], overwrite)
    header = {
        "format_version": FORMAT_VERSION,
        "model": contents.model,
        "settings": contents.settings,
        "info": contents.info,
        "checksum": _checksum(contents.arrays),
    }
    metadata = {_HEADER_KEY: json.dumps(header)}
    with atomic(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(contents.arrays, metadata))


@contextmanager
def reading(path: Path) -> Iterator[Contents]:
    """Read and verify the scene file at `path`, for a block that makes use of its contents.

    A ValueError in the block, or a KeyError, becomes an InputError that names the file.
    """
    with _opened(path) as (header, file):
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _checksum(arrays) != header["checksum"]:
            raise InputError("the file is damaged: its checksum does not match")
        yield Contents(header["model"], header["settings"], header["info"], arrays)


def read_info(path: Path) -> dict[str, Any]:
    """Return the `info` of the scene file at `path`, from its header alone."""
    with _opened(path) as (header, _):
        return header["info"]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the header and the open file. A name that either lacks is the file's fault."""
    with blame(str(path)):
        path.stat()  # for the system's own words if it is absent
        try:
            with safe_open(path, framework="numpy") as file:
                metadata = file.metadata() or {}
                header = json.loads(metadata[_HEADER_KEY])
                version = header["format_version"]
                if version != FORMAT_VERSION:
                    raise InputError(f"its format is version {version}; upgrade scene-search")
                yield header, file
        except (SafetensorError, KeyError, json.JSONDecodeError) as error:
            raise InputError(f"not a scene file, or cut short ({error})") from error


def _checksum(arrays: dict[str, Array]) -> int:
    return sum(parallel(lambda array: zlib.crc32(array.data), arrays.values()))
