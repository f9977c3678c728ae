"""A capture as a folder that nerfstudio and instant-ngp can train on."""

from __future__ import annotations

import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from nerf.capture.capture import EXCLUSION, ORIENTATIONS, Capture
from scene_search.io.files import Outputs, write_text
from scene_search.io.transforms import Frame, hoisted, to_frames
from scene_search.support.errors import InputError
from scene_search.support.threads import parallel

LISTING = "transforms.json"
_FILES = rf"transforms\.json|(images/({EXCLUSION})?|masks/)\d{{5}}\.(png|jpe?g)"
_LENS = ("w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "k2", "k3", "k4", "p1", "p2", "is_fisheye")
_SURROUNDINGS = 8  # instant-ngp's cube reaches this many times as far as the cameras do
_WIDEST = 128  # its limit on `aabb_scale`


def posed_files(folder: Path) -> Outputs:
    return Outputs(folder, "posed", _FILES, LISTING)


def write_transforms(capture: Capture, folder: Path, overwrite: bool) -> Path:
    """Write the photos, their masks and their `transforms.json`, and return the path of that.

    The copies are in sRGB, with masked and erased pixels blank, and no metadata but orientation.
    """
    _check_apart(capture, folder)
    masked = any(photo.mask or photo.exclusion for photo in capture.photos)
    listed = (folder / LISTING).read_bytes() if (folder / LISTING).is_file() else b""

    def foreign(path: Path) -> bool:
        """Whether the earlier `transforms.json` has nothing to do with a file."""
        name = path.relative_to(folder).as_posix().replace(f"images/{EXCLUSION}", "masks/")
        return name != LISTING and f'"{name}"'.encode() not in listed

    with posed_files(folder).replacing(overwrite, spared=foreign) as stage:
        for name in ("images", "masks") if masked else ("images",):
            (stage / name).mkdir()
        files = parallel(lambda i: _write_photo(capture, i, stage, masked), range(len(capture)))
        frames = [a | _with_lens(b) for a, b in zip(files, to_frames(capture.cameras), strict=True)]
        model = "OPENCV_FISHEYE" if capture.cameras.fisheye.all() else "OPENCV"
        top = {"camera_model": model} | _cube(capture) | _split(capture, frames)
        write_text(stage / LISTING, json.dumps(top | hoisted(frames, _LENS), indent=1))
    return folder / LISTING


def _check_apart(capture: Capture, folder: Path) -> None:
    """Raise InputError if any of the capture's files is in `folder`, even through a link."""
    places = {(folder / name).resolve() for name in ("", "images", "masks")}
    files = (file for p in capture.photos for file in (p.path, p.mask, p.exclusion) if file)
    if any(not places.isdisjoint(file.resolve().parents) for file in files):
        raise InputError(f"{folder} holds the capture itself; choose another folder")


def _write_photo(capture: Capture, index: int, folder: Path, masked: bool) -> Frame:
    """nerfstudio wants a mask for all photos or none, and instant-ngp its own kind."""
    photo, stem = capture.photos[index], f"{index:05}"
    rgba = photo.read(photo.size)
    kept, alpha = rgba[..., 3] > 0, rgba[..., 3]
    alpha[~kept] = 255  # ignored is not empty
    alpha[alpha == 1] = 0
    image = Image.fromarray(rgba if alpha.min() < 255 else rgba[..., :3])
    lossy = photo.path.suffix.lower() != ".png" and image.mode == "RGB" and kept.all()
    frame, exif = {"file_path": f"images/{stem}.{'jpg' if lossy else 'png'}"}, Image.Exif()
    if photo.quarter_turns:
        exif[ExifTags.Base.Orientation] = ORIENTATIONS[photo.quarter_turns]
    image.save(folder / frame["file_path"], exif=exif, quality=97, subsampling=0, compress_level=3)
    if masked:
        frame["mask_path"] = f"masks/{stem}.png"
        Image.fromarray(kept * np.uint8(255)).save(folder / frame["mask_path"])
        Image.fromarray(~kept * np.uint8(255)).save(folder / f"images/{EXCLUSION}{stem}.png")
    return frame


def _with_lens(frame: Frame) -> Frame:
    """instant-ngp keeps k3 and k4 where it keeps p1 and p2, so the right pair is always stated."""
    last = ("k3", "k4") if frame.get("is_fisheye") else ("p1", "p2")
    return dict.fromkeys(("k1", "k2", *last), 0.0) | frame


def _cube(capture: Capture) -> dict[str, Any]:
    """Where instant-ngp puts the world: as our exports assume, if that can hold the scene."""
    scale, offset = capture.worlds.ngp[0, 0], capture.worlds.ngp[:3, 3]
    positions = capture.cameras.positions
    centre = positions.mean(axis=0)
    spread = np.abs(positions - centre).max() or 1.0
    side = 2 * (np.abs(scale * centre + offset - 0.5).max() + _SURROUNDINGS * scale * spread)
    if side > _WIDEST:
        message = "instant-ngp gets another scale; export cameras from a search of the new folder"
        warnings.warn(message, stacklevel=1)
        scale, side = 1 / spread, 2 * _SURROUNDINGS
        offset = 0.5 - scale * centre
    aabb_scale = 2 ** math.ceil(math.log2(max(side, 2 * _SURROUNDINGS)))
    return {"aabb_scale": aabb_scale, "scale": float(scale), "offset": offset.tolist()}


def _split(capture: Capture, frames: list[Frame]) -> dict[str, Any]:
    if not capture.held_out.any():
        return {}
    names = np.array([frame["file_path"] for frame in frames])
    train, test = names[~capture.held_out].tolist(), names[capture.held_out].tolist()
    return {"train_filenames": train, "val_filenames": test, "test_filenames": test}
