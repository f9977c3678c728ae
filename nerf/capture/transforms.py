"""Captures described by `transforms.json`: each frame's photo, mask and split."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nerf.capture.capture import Capture, check_count
from nerf.capture.folders import natural_key
from nerf.capture.masks import with_masks
from nerf.capture.photo import Photo
from scene_search.geometry.cameras import Cameras
from scene_search.geometry.worlds import Worlds
from scene_search.io.transforms import (
    Frame,
    check_size_is_stated,
    frame_camera,
    read_frames,
    stated_size,
)
from scene_search.support.errors import InputError, blame
from scene_search.support.fields import typed

_ADDED_SUFFIXES = (".png", ".jpg", ".jpeg", ".PNG", ".JPG", ".JPEG", ".bmp", ".tga")
_DOWNSCALES = (2, 4, 8)  # nerfstudio keeps smaller copies in folders such as `images_2`


class _Entry(NamedTuple):
    """One frame whose photo was found."""

    camera: Cameras
    photo: Photo
    held_out: bool


def read_transforms(path: Path) -> Capture:
    """Read the file at `path`. Blender's `transforms_train.json` brings its test split along."""
    top, entries = _read_entries(path)
    is_blender = path.name == "transforms_train.json"
    test_path = path.with_name("transforms_test.json")
    if is_blender and test_path.is_file():
        trained = {entry.photo.path for entry in entries}
        _, tests = _read_entries(test_path)
        entries += [
            test._replace(held_out=True) for test in tests if test.photo.path not in trained
        ]

    cameras = Cameras.concatenate([entry.camera for entry in entries])
    from_colmap = (path.parent / "colmap/sparse/0").is_dir()
    with blame(str(path)):
        if is_blender:
            worlds = Worlds.of_blender(top)
        else:
            worlds = Worlds.of_transforms(cameras, top, from_colmap)
    photos = with_masks([entry.photo for entry in entries], path.parent)
    return Capture(cameras, photos, np.array([entry.held_out for entry in entries]), worlds)


def find_photo(folder: Path, name: str, *, or_images: bool = True) -> tuple[Path, bool]:
    """Return the file that a frame names, and whether that is a smaller copy of it.

    A converter writes paths as it saw them, so each ending of the path is tried too, and each
    with the usual extensions added. Raises FileNotFoundError if none exists.

    Args:
        folder: that of the `transforms.json`.
        name: the path as it is written there.
        or_images: last of all, try the bare file name in `images`.
    """
    written = _as_path(name)
    parts = [part for part in written.parts if part not in (written.anchor, "..")]
    if not parts:
        raise InputError('"file_path" is missing')
    endings = [Path(*parts[first:]) for first in range(len(parts))]
    candidates = [written, *endings]
    if or_images:
        candidates.append(Path("images", parts[-1]))
    for place in dict.fromkeys(folder / candidate for candidate in candidates):
        if file := _with_any_suffix(place):
            return file, False
        for factor in _DOWNSCALES:
            if file := _with_any_suffix(Path(f"{place.parent}_{factor}", place.name)):
                return file, True
    raise FileNotFoundError(
        f"{folder / written} not found; also tried {', '.join(_ADDED_SUFFIXES)} added, smaller "
        f"copies, and each ending of that path in {folder}, such as {folder / Path(*parts[-2:])}"
    )


def _with_any_suffix(stem: Path) -> Path | None:
    for suffix in ("", *_ADDED_SUFFIXES):
        file = f"{stem}{suffix}"
        if os.path.isfile(file):  # noqa: PTH113, as it never raises
            return Path(file)
    return None


def _read_entries(path: Path) -> tuple[Frame, list[_Entry]]:
    """Return a file's top level, and the frames that are to be used, in natural order."""
    top, frames = read_frames(path)
    with blame(str(path)):
        check_count(len(frames))
        train = _split_names(top, "train")
        held_out = (_split_names(top, "val") | _split_names(top, "test")) - train
    may_be_culled = "sharpness" in frames[0]  # instant-ngp's sign that blurry photos may be gone

    entries = []
    missing = []
    names_by_file: dict[Path, Path] = {}
    for index, frame in sorted(enumerate(frames), key=lambda pair: _frame_order(pair[1])):
        with blame(f"{path}, frame {index}"):
            written = typed(frame, "file_path", str)
            try:
                file, is_smaller = find_photo(path.parent, written)
            except FileNotFoundError as error:
                if not may_be_culled:
                    raise
                missing.append(error)
                continue
            name = _as_path(written)
            first_name = names_by_file.setdefault(file, name)
            if first_name != name:
                raise InputError(f"{name} and {first_name} would both be {file}; mend the paths")
            if is_smaller:
                check_size_is_stated(frame)
            photo = replace(
                Photo.open(file, stated_size(frame)),
                transparent=_transparent_level(top),
                mask=_find_mask(path.parent, frame, file),
            )
            if not train or name in train or name in held_out:
                entries.append(_Entry(frame_camera(frame, photo.size), photo, name in held_out))

    if not entries:
        cause = missing[0] if missing else '"train_filenames" names none of them'
        raise InputError(f"{path}: none of its {len(frames)} photos was found: {cause}")
    if missing:
        message = f"{path}: {len(missing)} of {len(frames)} photos are absent; using the rest"
        warnings.warn(message, stacklevel=2)
    return top, entries


def _split_names(top: Frame, split: str) -> set[Path]:
    """Return the photos that nerfstudio's list for `train`, `val` or `test` names."""
    return {_as_path(name) for name in typed(top, f"{split}_filenames", list, [])}


def _transparent_level(top: Frame) -> int | None:
    """Return the grey level that instant-ngp is told to take for empty space, if any."""
    if top.get("white_transparent"):
        return 255
    if top.get("black_transparent"):
        return 0
    return None


def _find_mask(folder: Path, frame: Frame, photo: Path) -> Path | None:
    """Return the file that a frame's `mask_path` names, if it has one."""
    written = typed(frame, "mask_path", str, "")
    if not written:
        return None
    mask, _ = find_photo(folder, written, or_images=False)
    # An ending of a missing mask's path can lead to the photo itself.
    if mask == photo and _as_path(written) != _as_path(frame["file_path"]):
        raise FileNotFoundError(f"{folder / _as_path(written)} not found")
    return mask


def _as_path(written: object) -> Path:
    """Return a path that was written on any system."""
    return Path(str(written).replace("\\", "/"))


def _frame_order(frame: Frame) -> list[str | int]:
    return natural_key(_as_path(frame.get("file_path")).as_posix())
