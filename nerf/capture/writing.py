"""Writing a capture as a folder that nerfstudio and instant-ngp can train on."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from nerf.cancelling import cancellable_parallel
from nerf.capture.capture import Capture
from nerf.capture.folders import EXCLUSION_PREFIX
from nerf.capture.photo import ORIENTATIONS, Photo
from scene_search.io.files import Outputs, write_text
from scene_search.io.transforms import Frame, to_frames, with_shared_keys
from scene_search.support.errors import InputError

_LISTING = "transforms.json"
_FILES = rf"transforms\.json|(images/({EXCLUSION_PREFIX})?|masks/)\d{{5}}\.(png|jpe?g)"
_LENS = ("w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "k2", "k3", "k4", "p1", "p2", "is_fisheye")
_MAX_AABB_SCALE = 128  # instant-ngp's limit

# Chosen by hand.
_SURROUNDINGS = 8  # instant-ngp's cube reaches this many times as far as the cameras do
_ENCODING: dict[str, Any] = {"quality": 97, "subsampling": 0, "compress_level": 3}


def posed_files(folder: Path) -> Outputs:
    """Return the set of files that `write_transforms` writes in `folder`."""
    return Outputs(folder, "posed", _FILES, _LISTING)


def write_transforms(capture: Capture, folder: Path, overwrite: bool) -> Path:
    """Write a capture's photos, their masks and a `transforms.json`, and return the path of that.

    The copies are in sRGB, with masked and erased pixels blank, and no metadata but orientation.

    Args:
        capture: what to write.
        folder: where to write it, which must not hold the capture itself.
        overwrite: replace what an earlier call wrote there.
    """
    _check_apart(capture, folder)
    masked = any(photo.mask or photo.exclusion for photo in capture.photos)
    listing = folder / _LISTING
    old_listing = listing.read_bytes() if listing.is_file() else b""

    def is_foreign(path: Path) -> bool:
        """Return whether the earlier `transforms.json` has nothing to do with a file."""
        name = path.relative_to(folder).as_posix()
        name = name.replace(f"images/{EXCLUSION_PREFIX}", "masks/")  # listed through its mask
        return name != _LISTING and f'"{name}"'.encode() not in old_listing

    with posed_files(folder).replacing(overwrite, spared=is_foreign) as stage:
        (stage / "images").mkdir()
        if masked:
            (stage / "masks").mkdir()
        paths = cancellable_parallel(
            lambda i: _write_photo(capture.photos[i], stage, f"{i:05}", masked), range(len(capture))
        )
        write_text(stage / _LISTING, json.dumps(_describe(capture, paths), indent=1))
    return listing


def _check_apart(capture: Capture, folder: Path) -> None:
    """Raise InputError if any of the capture's files is in `folder`, even through a link."""
    places = {(folder / name).resolve() for name in ("", "images", "masks")}
    for photo in capture.photos:
        for file in photo.path, photo.mask, photo.exclusion:
            if file and not places.isdisjoint(file.resolve().parents):
                raise InputError(f"{folder} holds the capture itself; choose another folder")


def _write_photo(photo: Photo, folder: Path, stem: str, masked: bool) -> Frame:
    """Write one photo, with its masks if `masked`, and return the paths for its frame.

    nerfstudio wants a mask for all photos or none, and instant-ngp its own kind.
    """
    rgba = photo.read(photo.size)
    alpha = rgba[..., 3]
    kept = alpha > 0
    alpha[~kept] = 255  # ignored is not empty
    alpha[alpha == 1] = 0
    image = Image.fromarray(rgba if alpha.min() < 255 else rgba[..., :3])

    exif = Image.Exif()
    if photo.quarter_turns:
        exif[ExifTags.Base.Orientation] = ORIENTATIONS[photo.quarter_turns]
    lossy = photo.path.suffix.lower() != ".png" and image.mode == "RGB" and kept.all()
    paths = {"file_path": f"images/{stem}.jpg" if lossy else f"images/{stem}.png"}
    image.save(folder / paths["file_path"], exif=exif, **_ENCODING)
    if masked:
        mask = np.where(kept, 255, 0).astype(np.uint8)
        paths["mask_path"] = f"masks/{stem}.png"
        Image.fromarray(mask).save(folder / paths["mask_path"])
        Image.fromarray(255 - mask).save(folder / f"images/{EXCLUSION_PREFIX}{stem}.png")
    return paths


def _describe(capture: Capture, paths: list[Frame]) -> dict[str, Any]:
    """Return the content of `transforms.json`, given what `_write_photo` returned for each."""
    frames = [
        files | _with_distortion(camera)
        for files, camera in zip(paths, to_frames(capture.cameras), strict=True)
    ]
    model = "OPENCV_FISHEYE" if capture.cameras.fisheye.all() else "OPENCV"
    top = {"camera_model": model} | _ngp_cube(capture) | _split_lists(capture, frames)
    return top | with_shared_keys(frames, _LENS)


def _with_distortion(frame: Frame) -> Frame:
    """Return a frame with all four of its lens's coefficients stated, even as zeros.

    instant-ngp keeps k3 and k4 where it keeps p1 and p2, so it needs the right pair.
    """
    last_pair = ("k3", "k4") if frame.get("is_fisheye") else ("p1", "p2")
    return dict.fromkeys(("k1", "k2", *last_pair), 0.0) | frame


def _ngp_cube(capture: Capture) -> dict[str, Any]:
    """Return where instant-ngp puts the world: as our exports assume, if that holds the scene."""
    scale = capture.worlds.ngp[0, 0]
    offset = capture.worlds.ngp[:3, 3]
    positions = capture.cameras.positions
    centre = positions.mean(axis=0)
    spread = np.abs(positions - centre).max() or 1.0
    off_centre = np.abs(scale * centre + offset - 0.5).max()  # the cube is centred on 0.5
    side = 2 * (off_centre + _SURROUNDINGS * scale * spread)
    if side > _MAX_AABB_SCALE:
        message = "instant-ngp gets another scale; export cameras from a search of the new folder"
        warnings.warn(message, stacklevel=1)
        scale = 1 / spread
        offset = 0.5 - scale * centre
        side = 2 * _SURROUNDINGS
    aabb_scale = 2 ** math.ceil(math.log2(max(side, 2 * _SURROUNDINGS)))
    return {"aabb_scale": aabb_scale, "scale": float(scale), "offset": offset.tolist()}


def _split_lists(capture: Capture, frames: list[Frame]) -> dict[str, Any]:
    """Return nerfstudio's lists of training and test photos, if any photo is held out."""
    if not capture.held_out.any():
        return {}
    names = np.array([frame["file_path"] for frame in frames])
    train = names[~capture.held_out].tolist()
    test = names[capture.held_out].tolist()
    return {"train_filenames": train, "val_filenames": test, "test_filenames": test}
