"""LLFF captures: `poses_bounds.npy` beside a folder of photos."""

from pathlib import Path

import numpy as np

from nerf.capture.capture import Capture, check_count
from nerf.capture.folders import photo_folders, photos_in
from nerf.capture.masks import with_masks
from nerf.capture.photo import Photo
from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.worlds import Worlds
from scene_search.io.transforms import fit_to_image, rigid_pose
from scene_search.support.errors import InputError, blame

_COLUMNS = 17  # a 3x5 matrix of pose and lens, then the near and far bounds, which are not used


def read_llff(path: Path) -> Capture:
    """Read the `poses_bounds.npy` at `path`. Its rows pair with the photos, sorted by name."""
    rows = _read_rows(path)
    files = _largest_photos(path.parent)
    if len(files) != len(rows):
        raise InputError(
            f"{path}: {len(rows)} poses, but {len(files)} photos in {files[0].parent}; "
            "they pair by order, so remove any photos that were not posed"
        )
    photos = []
    fitted = []
    for row, file in zip(rows, files, strict=True):
        down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
        photo = Photo.open(file, (width, height))
        photos.append(photo)
        with blame(f"{path}, {file.name}"):
            pose = rigid_pose(np.stack([right, -down, back, position], axis=1))
            camera = Cameras(pose, focal, np.round([width, height]))
            fitted.append(fit_to_image(camera, photo.size))
    cameras = Cameras.concatenate(fitted)
    return Capture(
        cameras,
        with_masks(photos, path.parent),
        held_out=np.zeros(len(photos), bool),
        worlds=Worlds.of_colmap(cameras),
    )


def _read_rows(path: Path) -> Array:
    with blame(str(path)):
        rows = np.lib.format.open_memmap(path, mode="r")
        if rows.ndim != 2 or rows.shape[1] != _COLUMNS:
            raise InputError(f"expected an array of shape (N, {_COLUMNS}), not {rows.shape}")
        if not len(rows):
            raise InputError("it has no poses")
        if rows.dtype.kind not in "fiu":
            raise InputError(f"expected an array of numbers, not of {rows.dtype}")
        check_count(len(rows))
    return rows


def _largest_photos(root: Path) -> list[Path]:
    """Return the largest photos present, in LLFF's order: plainly by name, not natural."""
    for folder in photo_folders(root):
        if files := photos_in(folder):
            return sorted(files, key=lambda file: file.name)
    raise InputError(f"{root}: no photos in images/ or images_N/")
