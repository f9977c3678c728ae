"""COLMAP models, text or binary, beside their photos."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy.spatial.transform import Rotation

from nerf.capture.capture import Capture, Photo, check_count, natural, photo_folders, photos_in
from nerf.capture.masks import with_masks
from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.worlds import Worlds
from scene_search.io.transforms import fit_to_image
from scene_search.support.errors import InputError, blame

LEAST_POSED, LEAST_SHARE = 8, 0.3  # of the photos

# In the order of their numbers, with their parameters; those with none here are refused.
_LENSES = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 d1 d2 d3",
    "FOV": "",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "",
    "RAD_TAN_THIN_PRISM_FISHEYE": "",
    "SIMPLE_DIVISION": "",
    "DIVISION": "",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": "",
    "EQUIRECTANGULAR": "",
}
_Image = tuple[str, Array, int]  # name, quaternion and translation, and the number of its lens


def find_models(folder: Path) -> list[Path]:
    """The `images.bin` or `images.txt` of each model that has its cameras too."""
    places = [folder, *(sorted(folder.glob("[0-9]*")) if folder.name == "sparse" else ())]
    for sparse in ("sparse", "colmap/sparse"):
        places += [folder / sparse, *sorted((folder / sparse).glob("[0-9]*"))]
    each = ([place / f"images{kind}" for kind in (".bin", ".txt")] for place in places)
    whole = ([f for f in files if f.is_file() and _beside(f).is_file()] for files in each)
    return [files[0] for files in whole if files]


def read_model(path: Path) -> dict[str, Cameras]:
    """Each posed photo's camera by name, in natural order, from `images.bin` or `images.txt`."""
    binary = path.suffix == ".bin"
    with blame(str(_beside(path))):
        lenses = dict((_binary_lenses if binary else _text_lenses)(_beside(path)))
    with blame(str(path)):
        cameras = {}
        for name, numbers, lens in (_binary_images if binary else _text_images)(path):
            if lens not in lenses:
                raise InputError(f"{name} has camera {lens}, which {_beside(path).name} lacks")
            if not (np.abs(numbers) < 1e100).all() or abs(np.linalg.norm(numbers[:4]) - 1) > 0.01:
                raise InputError(f"the pose of {name} is not a unit quaternion and a position")
            turn = Rotation.from_quat(numbers[:4], scalar_first=True).as_matrix().T
            pose = np.column_stack([turn * (1, -1, -1), -turn @ numbers[4:]])
            cameras[name.replace("\\", "/")] = lenses[lens].replace(poses=pose)
            check_count(len(cameras))
    return {name: cameras[name] for name in sorted(cameras, key=natural)}


def read_colmap(models: list[Path], folder: Path) -> Capture:
    """The model that poses most photos. They are sought in `folder`, and above a bare model."""
    path, cameras = max(((path, read_model(path)) for path in models), key=lambda m: len(m[1]))
    if not cameras:
        raise InputError(f"{path}: it poses no photos")
    roots = (
        [folder, *folder.absolute().parents[:3]]
        if path.parent == folder or folder.name == "sparse"
        else [folder]
    )
    places = [place for root in roots for place in (*photo_folders(root), root / "input", root)]
    home = next((place for place in places if any((place / n).is_file() for n in cameras)), None)
    if home is None:
        raise FileNotFoundError(
            f"{path}: its photos, such as {next(iter(cameras))}, are not in images, images_N or "
            f"input in {folder}"
        )
    photos, fitted = [], []
    for name in (name for name in cameras if (home / name).is_file()):
        photos.append(Photo.open(home / name, cameras[name].size[0]))
        with blame(f"{path}, {name}"):
            fitted.append(fit_to_image(cameras[name], photos[-1].size))
    if absent := len(cameras) - len(photos):
        message = f"{path}: {absent} of {len(cameras)} photos are absent; using the rest"
        warnings.warn(message, stacklevel=2)
    offered = max(len(photos_in(home)), len(photos))
    if len(photos) < max(min(LEAST_POSED, offered / 2), LEAST_SHARE * offered):
        raise InputError(
            f"{path}: it poses only {len(photos)} of {offered} photos; remove the rest to use it"
        )
    joined, held_out = Cameras.concatenate(fitted), np.zeros(len(photos), bool)
    masked = with_masks(photos, home, or_above=True)
    return Capture(joined, masked, held_out, Worlds.of_colmap(joined), offered)


def _beside(images: Path) -> Path:
    return images.with_stem("cameras")


def _parameters(model: str) -> list[str]:
    if not _LENSES.get(model):
        raise InputError(f"the {model} lens is not supported; run colmap image_undistorter first")
    return _LENSES[model].split()


def _lens(model: str, size: Any, values: Any) -> Cameras:
    if len(values) != len(names := _parameters(model)):
        raise InputError(f"a {model} lens has {len(names)} parameters, not {len(values)}")
    if not all(abs(float(value)) < 1e9 for value in values):
        raise InputError("a lens parameter is huge, or not finite")
    v = dict(zip(names, map(float, values), strict=True))
    focal = (v["f"], v["f"]) if "f" in v else (v["fx"], v["fy"])
    distortion = [v.get(name, 0) for name in ("k1", "k2", "k3", "k4", "p1", "p2")]
    camera = Cameras(np.eye(4), focal, size, (v["cx"], v["cy"]), distortion, "FISHEYE" in model)
    divisor = [v.get(name, 0) for name in ("d1", "d2", "d3")]
    return _divided(camera, divisor) if any(divisor) else camera


def _divided(camera: Cameras, divisor: list[float]) -> Cameras:
    """FULL_OPENCV's ratio of polynomials, as the one polynomial that fits it across the photo."""
    reach = np.linalg.norm(
        np.maximum(camera.principal, camera.size - camera.principal) / camera.focal
    )
    radii, value = np.linspace(0, 2 * reach, 512), np.polynomial.polynomial.polyval
    seen = radii * value(radii**2, (1, *camera.distortion[0, :3])) / value(radii**2, (1, *divisor))
    end = 2 + np.argmax(np.append((seen[1:] > reach) | ~(np.diff(seen) > 0), True))
    powers, shift = radii[:end, None] ** np.arange(3, 10, 2), (seen - radii)[:end]
    fitted = np.linalg.lstsq(powers, shift)[0]
    if not np.abs(powers @ fitted - shift).max() * camera.focal.max() < 0.5:
        raise InputError("this FULL_OPENCV lens bends too much; run colmap image_undistorter first")
    return camera.replace(distortion=[*fitted, *camera.distortion[0, 4:]])


def _text_lenses(path: Path) -> Iterator[tuple[int, Cameras]]:
    for number, line in _lines(path):
        if line:
            with blame(f"line {number}"):
                if len(words := line.split()) < 4:
                    raise InputError("expected an id, a model, a size and parameters")
                yield int(words[0]), _lens(words[1], [float(w) for w in words[2:4]], words[4:])


def _text_images(path: Path) -> Iterator[_Image]:
    points_next = False
    for number, line in _lines(path):
        words = line.split(maxsplit=9)
        # A line of points follows each pose, unless an editor has dropped it for being empty.
        if points_next and line.rpartition(" ")[2].lstrip("-").isdigit() or not line:
            points_next = False
            continue
        with blame(f"line {number}"):
            if len(words) < 10:
                raise InputError("expected an id, seven numbers, a camera and a name")
            yield words[9], np.array(words[1:8], float), int(words[8])
        points_next = True


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig") as file:
        yield from ((n, line.strip()) for n, line in enumerate(file, 1) if line[:1] != "#")


def _binary_lenses(path: Path) -> Iterator[tuple[int, Cameras]]:
    with path.open("rb") as file:
        for _ in range(_count(file)):
            number, kind, *size = _take(file, "IIQQ")
            model = dict(enumerate(_LENSES)).get(kind, f"number {kind}")
            yield number, _lens(model, size, _take(file, f"{len(_parameters(model))}d"))


def _binary_images(path: Path) -> Iterator[_Image]:
    length = path.stat().st_size
    with path.open("rb") as file:
        for _ in range(_count(file)):
            _, *numbers, lens = _take(file, "I7dI")
            start, name = file.tell(), file.read(4096).partition(b"\0")[0]
            file.seek(start + len(name) + 1)
            (points,) = _take(file, "Q")
            if file.tell() + 24 * points > length:
                raise InputError("the file is cut short")
            file.seek(24 * points, 1)
            yield name.decode(), np.array(numbers), lens


def _count(file: BinaryIO) -> int:
    (count,) = _take(file, "Q")
    check_count(count)
    return count


def _take(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    data = file.read(size := struct.calcsize(f"<{layout}"))
    if len(data) < size:
        raise InputError("the file is cut short")
    return struct.unpack(f"<{layout}", data)
