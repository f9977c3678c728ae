"""Captures described by `transforms.json`: each frame's photo, mask and split."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from nerf.capture.capture import Capture, Photo, check_count, natural
from nerf.capture.masks import with_masks
from scene_search.geometry.cameras import Cameras
from scene_search.geometry.worlds import Worlds
from scene_search.io.transforms import (
    Frame,
    check_any_size_fits,
    frame_camera,
    read_frames,
    stated_size,
)
from scene_search.support.errors import InputError, blame
from scene_search.support.fields import typed

_SUFFIXES = ("", ".png", ".jpg", ".jpeg", ".PNG", ".JPG", ".JPEG", ".bmp", ".tga")


def read_transforms(path: Path) -> Capture:
    """Read one file, or Blender's `transforms_train.json` with the test split beside it."""
    top, entries = _read_entries(path)
    test, blender = path.with_name("transforms_test.json"), path.name == "transforms_train.json"
    if blender and test.is_file():
        trained = {photo.path for _, photo, _ in entries}
        entries += [(c, p, True) for c, p, _ in _read_entries(test)[1] if p.path not in trained]
    each, photos, held_out = zip(*entries, strict=True)
    cameras, from_colmap = Cameras.concatenate(each), (path.parent / "colmap/sparse/0").is_dir()
    with blame(str(path)):
        worlds = (
            Worlds.of_blender(top) if blender else Worlds.of_transforms(cameras, top, from_colmap)
        )
    return Capture(cameras, with_masks(photos, path.parent), np.array(held_out), worlds)


def find_photo(folder: Path, name: str, *, or_images: bool = True) -> tuple[Path, bool]:
    """The file that a frame names, with any extension added, and whether it is a smaller copy.

    A converter writes paths as it saw them, so each ending of one is tried in `folder` too.

    Args:
        or_images: and last, the bare name in `images`.
    """
    written = _name(name)
    parts = [part for part in written.parts if part not in (written.anchor, "..")]
    if not parts:
        raise InputError('"file_path" is missing')
    endings = [Path(*parts[first:]) for first in range(len(parts))]
    names = [written, *endings, *([Path("images", parts[-1])] if or_images else [])]
    for place in dict.fromkeys(folder / each for each in names):
        smaller = [Path(f"{place.parent}_{k}", place.name) for k in (2, 4, 8)]
        for stem in (place, *smaller):
            for suffix in _SUFFIXES:
                if os.path.isfile(file := f"{stem}{suffix}"):  # noqa: PTH113, as it never raises
                    return Path(file), stem is not place
    raise FileNotFoundError(
        f"{folder / written} not found; also tried {', '.join(_SUFFIXES[1:])} added, smaller "
        f"copies, and each ending of that path in {folder}, such as {folder / endings[-2:][0]}"
    )


def _read_entries(path: Path) -> tuple[Frame, list[tuple[Cameras, Photo, bool]]]:
    """The top level, and each frame's camera, photo and whether it is held out, in name order."""
    top, frames = read_frames(path)
    transparent = (
        255 if top.get("white_transparent") else 0 if top.get("black_transparent") else None
    )
    with blame(str(path)):
        check_count(len(frames))
        train, val, test = (
            {_name(name) for name in typed(top, f"{split}_filenames", list, [])}
            for split in ("train", "val", "test")
        )
    entries, missing, claimed = [], [], dict[Path, Path]()
    for index, frame in sorted(enumerate(frames), key=lambda item: _natural(item[1])):
        with blame(f"{path}, frame {index}"):
            name = _name(written := typed(frame, "file_path", str))
            try:
                file, smaller = find_photo(path.parent, written)
            except FileNotFoundError as error:
                if "sharpness" not in frames[0]:  # instant-ngp's sign that blurry ones may be gone
                    raise
                missing.append(error)
                continue
            if claimed.setdefault(file, name) != name:
                raise InputError(f"{name} and {claimed[file]} would both be {file}; mend the paths")
            if smaller:
                check_any_size_fits(frame)
            photo = replace(Photo.open(file, stated_size(frame)), transparent=transparent)
            if mask := typed(frame, "mask_path", str, ""):
                photo = replace(photo, mask=find_photo(path.parent, mask, or_images=False)[0])
                if photo.mask == file and _name(mask) != name:  # only the path's ending fits
                    raise FileNotFoundError(f"{path.parent / _name(mask)} not found")
            held_out = name not in train and (name in test or name in val)
            if held_out or not train or name in train:
                entries.append((frame_camera(frame, photo.size), photo, held_out))
    if not entries:
        cause = missing[0] if missing else '"train_filenames" names none of them'
        raise InputError(f"{path}: none of its {len(frames)} photos was found: {cause}")
    if missing:
        message = f"{path}: {len(missing)} of {len(frames)} photos are absent; using the rest"
        warnings.warn(message, stacklevel=2)
    return top, entries


def _name(name: object) -> Path:
    return Path(str(name).replace("\\", "/"))


def _natural(frame: Frame) -> list[str | int]:
    return natural(_name(frame.get("file_path")).as_posix())
