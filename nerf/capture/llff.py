"""LLFF captures: `poses_bounds.npy` beside a folder of photos."""

from pathlib import Path

import numpy as np

from nerf.capture.capture import Capture, Photo, check_count, photo_folders, photos_in
from nerf.capture.masks import with_masks
from scene_search.geometry.cameras import Cameras
from scene_search.geometry.worlds import Worlds
from scene_search.io.transforms import fit_to_image, rigid
from scene_search.support.errors import InputError, blame


def read_llff(path: Path) -> Capture:
    """Pair the rows of `poses_bounds.npy` with the largest photos present, sorted by name."""
    with blame(str(path)):
        rows = np.lib.format.open_memmap(path, mode="r")
        if rows.ndim != 2 or rows.shape[1] != 17 or not len(rows):
            raise InputError(f"expected an array of shape (N, 17), not {rows.shape}")
        if rows.dtype.kind not in "fiu":
            raise InputError(f"expected an array of numbers, not of {rows.dtype}")
        check_count(len(rows))
    files = next(filter(None, map(photos_in, photo_folders(path.parent))), None)
    if not files:
        raise InputError(f"{path.parent}: no photos in images/ or images_N/")
    if len(files) != len(rows):
        raise InputError(
            f"{path}: {len(rows)} poses, but {len(files)} photos in {files[0].parent}; "
            "they pair by order, so remove any photos that were not posed"
        )
    photos, cameras = [], []
    for row, file in zip(rows, sorted(files, key=lambda file: file.name), strict=True):
        down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
        photos.append(photo := Photo.open(file, (width, height)))
        with blame(f"{path}, {file.name}"):
            pose = rigid(np.stack([right, -down, back, position], axis=1))
            camera = Cameras(pose, focal, np.round([width, height]))
            cameras.append(fit_to_image(camera, photo.size))
    joined = Cameras.concatenate(cameras)
    masked = with_masks(photos, path.parent)
    return Capture(joined, masked, np.zeros(len(photos), bool), Worlds.of_colmap(joined))
