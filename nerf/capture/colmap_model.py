"""The `cameras` and `images` files of a COLMAP model, text or binary."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from nerf.capture.capture import check_count
from nerf.capture.colmap_lenses import make_lens, model_name, parameter_names
from nerf.capture.folders import natural_key
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.errors import InputError, blame
from scene_search.support.progress import check_cancelled

_POINT_BYTES = 24  # in `images.bin`, a 2D point is two doubles and a 64-bit id
_TO_OPENGL = (1, -1, -1)  # COLMAP's cameras have y down, and look along +z

# What tells a damaged file from a sound one, chosen by hand.
_MAX_NAME_BYTES = 4096
_MAX_POSE_VALUE = 1e100
_QUATERNION_TOLERANCE = 0.01


class _Image(NamedTuple):
    """One entry of an `images` file."""

    name: str
    numbers: Array  # (7,) the world-to-camera quaternion, w first, and translation
    lens_id: int


def lens_file(images: Path) -> Path:
    """Return the `cameras` file that goes with a model's `images` file."""
    return images.with_stem("cameras")


def read_model(path: Path) -> dict[str, Cameras]:
    """Return each posed photo's camera by name, in natural order, from the `images` file `path`."""
    binary = path.suffix == ".bin"
    read_lenses = _binary_lenses if binary else _text_lenses
    read_images = _binary_images if binary else _text_images
    lens_path = lens_file(path)
    with blame(str(lens_path)):
        lenses = dict(read_lenses(lens_path))
    cameras = {}
    with blame(str(path)):
        for image in read_images(path):
            check_cancelled()
            if image.lens_id not in lenses:
                raise InputError(
                    f"{image.name} has camera {image.lens_id}, which {lens_path.name} lacks"
                )
            name = image.name.replace("\\", "/")
            cameras[name] = lenses[image.lens_id].replace(poses=_pose(image))
            check_count(len(cameras))
    return {name: cameras[name] for name in sorted(cameras, key=natural_key)}


def _pose(image: _Image) -> Array:
    """Return an image's (3, 4) OpenGL camera-to-world matrix."""
    if not (np.abs(image.numbers) < _MAX_POSE_VALUE).all():
        raise InputError(f"the pose of {image.name} is out of range: {image.numbers.tolist()}")
    quaternion = image.numbers[:4]
    translation = image.numbers[4:]
    length = np.linalg.norm(quaternion)
    if abs(length - 1) > _QUATERNION_TOLERANCE:
        raise InputError(f"the quaternion of {image.name} must have length 1, not {length:.3g}")
    to_world = Rotation.from_quat(quaternion, scalar_first=True).as_matrix().T
    return np.column_stack([to_world * _TO_OPENGL, -to_world @ translation])


def _text_lenses(path: Path) -> Iterator[tuple[int, Cameras]]:
    for number, line in _lines(path):
        if not line:
            continue
        words = line.split()
        with blame(f"line {number}"):
            if len(words) < 4:
                raise InputError("expected an id, a model, a size and parameters")
            lens_id, model, width, height, *values = words
            yield int(lens_id), make_lens(model, (float(width), float(height)), values)


def _text_images(path: Path) -> Iterator[_Image]:
    after_pose = False
    for number, line in _lines(path):
        # A line of points follows each pose, unless an editor has dropped it for being empty.
        if not line or (after_pose and _ends_with_point_id(line)):
            after_pose = False
            continue
        words = line.split(maxsplit=9)
        with blame(f"line {number}"):
            if len(words) < 10:
                raise InputError("expected an id, seven numbers, a camera and a name")
            _, *numbers, lens_id, name = words
            yield _Image(name, np.array(numbers, float), int(lens_id))
        after_pose = True


def _ends_with_point_id(line: str) -> bool:
    last_word = line.rpartition(" ")[2]
    return last_word.lstrip("-").isdigit()


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that is no comment, stripped, with its number."""
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not line.startswith("#"):
                yield number, line.strip()


def _binary_lenses(path: Path) -> Iterator[tuple[int, Cameras]]:
    with path.open("rb") as file:
        for _ in range(_read_count(file)):
            lens_id, model_number, *size = _unpack(file, "IIQQ")
            model = model_name(model_number)
            values = _unpack(file, f"{len(parameter_names(model))}d")
            yield lens_id, make_lens(model, size, values)


def _binary_images(path: Path) -> Iterator[_Image]:
    length = path.stat().st_size
    with path.open("rb") as file:
        for _ in range(_read_count(file)):
            _, *numbers, lens_id = _unpack(file, "I7dI")
            name = _read_name(file)
            (points,) = _unpack(file, "Q")
            if file.tell() + _POINT_BYTES * points > length:
                raise InputError("the file is cut short")
            file.seek(_POINT_BYTES * points, os.SEEK_CUR)
            yield _Image(name.decode(), np.array(numbers), lens_id)


def _read_name(file: BinaryIO) -> bytes:
    """Read up to and past the next zero byte."""
    start = file.tell()
    name = file.read(_MAX_NAME_BYTES).partition(b"\0")[0]
    file.seek(start + len(name) + 1)
    return name


def _read_count(file: BinaryIO) -> int:
    (count,) = _unpack(file, "Q")
    check_count(count)
    return count


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    """Read little-endian values, whose `layout` is in the notation of `struct`."""
    size = struct.calcsize(f"<{layout}")
    data = file.read(size)
    if len(data) < size:
        raise InputError("the file is cut short")
    return struct.unpack(f"<{layout}", data)
