"""Captures described by `transforms.json`: each frame's photo, mask and split."""

import json
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from nerf.capture.capture import Capture, Photo, check_count, natural
from scene_search.cameras import Cameras
from scene_search.errors import InputError, blame
from scene_search.files import atomic, check_free, write_text
from scene_search.images import open_image, to_srgb
from scene_search.transforms import Frame, check_any_size_fits, frame_camera, read_frames, to_frames
from scene_search.worlds import Worlds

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
    return Capture(cameras, photos, np.array(held_out), worlds)


def write_transforms(capture: Capture, folder: Path, overwrite: bool) -> Path:
    """Write copies of the photos, with any alpha but no masks, and their `transforms.json`."""
    kinds = [photo.path.suffix.lower() for photo in capture.photos]
    names = [f"images/{i:05}{k if k in ('.jpg', '.jpeg') else '.png'}" for i, k in enumerate(kinds)]
    check_free([folder / name for name in (*names, "transforms.json")], overwrite)
    if any(photo.path.resolve().is_relative_to(folder.resolve()) for photo in capture.photos):
        raise InputError(f"{folder} holds the capture itself; choose another folder")
    for photo, name in zip(capture.photos, names, strict=True):
        with atomic(folder / name) as path, open_image(photo.path) as image:
            if image.format in ("JPEG", "MPO", "PNG"):
                shutil.copyfile(photo.path, path)
            else:
                to_srgb(image).save(path)
    frames = [{"file_path": n} | f for n, f in zip(names, to_frames(capture.cameras), strict=True)]
    model = "OPENCV_FISHEYE" if capture.cameras.fisheye.all() else "OPENCV"
    write_text(
        folder / "transforms.json", json.dumps({"camera_model": model, "frames": frames}, indent=1)
    )
    return folder / "transforms.json"


def find_photo(folder: Path, name: object, *, exact: bool = False) -> Path:
    """The file that a frame names, with any extension added; unless `exact`, or a smaller copy."""
    if not isinstance(name, str) or not name:
        raise InputError('"file_path" is missing')
    written = folder / name.replace("\\", "/")
    smaller = [written.parent.parent / f"{written.parent.name}_{k}" for k in (2, 4, 8)]
    for parent in [written.parent] + ([] if exact else smaller):
        for suffix in _SUFFIXES:
            if (file := parent / (written.name + suffix)).is_file():
                return file
    raise FileNotFoundError(
        f"{written} not found; also tried {', '.join(_SUFFIXES[1:])} added, "
        f"and the folders {', '.join(parent.name for parent in smaller)}"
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
            {_name(name) for name in top.get(f"{split}_filenames", ())}
            for split in ("train", "val", "test")
        )
    entries, missing = [], 0
    for index, frame in sorted(enumerate(frames), key=lambda item: _natural(item[1])):
        with blame(f"{path}, frame {index}"):
            try:
                file = find_photo(path.parent, frame.get("file_path"))
            except FileNotFoundError:
                if "sharpness" not in frames[0]:  # instant-ngp's sign that blurry ones may be gone
                    raise
                missing += 1
                continue
            if file.parent != (path.parent / _name(frame["file_path"])).parent:
                check_any_size_fits(frame)
            exclusion = file.with_name(f"dynamic_mask_{file.stem}.png")
            mask = frame.get("mask_path")
            photo = replace(
                Photo.open(file),
                mask=find_photo(path.parent, mask) if mask else None,
                exclusion=exclusion if exclusion.is_file() else None,
                transparent=transparent,
            )
            name = _name(frame["file_path"])
            held_out = name not in train and (name in test or name in val)
            if held_out or not train or name in train:
                entries.append((frame_camera(frame, photo.size), photo, held_out))
    if not entries:
        raise InputError(f"{path}: none of its {len(frames)} photos was found")
    if missing:
        message = f"{path}: {missing} of {len(frames)} photos are absent; using the rest"
        warnings.warn(message, stacklevel=2)
    return top, entries


def _name(name: object) -> Path:
    return Path(str(name).replace("\\", "/"))


def _natural(frame: Frame) -> list[str | int]:
    return natural(_name(frame.get("file_path")).as_posix())
