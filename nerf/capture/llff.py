"""LLFF captures: `poses_bounds.npy` beside a folder of photos."""

from pathlib import Path

import numpy as np

from nerf.capture.capture import Capture, Photo, check_count
from scene_search.cameras import Cameras
from scene_search.errors import InputError
from scene_search.transforms import blame, fit_to_image, rigid

_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp"}


def read_llff(path: Path) -> Capture:
    """Pair the rows of `poses_bounds.npy` with the largest photos present, sorted by name."""
    with blame(str(path)):
        rows = np.lib.format.open_memmap(path, mode="r")
        if rows.ndim != 2 or rows.shape[1] != 17 or not len(rows):
            raise InputError(f"expected an array of shape (N, 17), not {rows.shape}")
    check_count(path, len(rows))
    folders = [path.parent / name for name in ("images", *(f"images_{k}" for k in range(1, 33)))]
    files = next(filter(None, map(_photos_in, folders)), None)
    if not files:
        raise InputError(f"{path.parent}: no photos in images/ or images_N/")
    if len(files) != len(rows):
        raise InputError(
            f"{path}: {len(rows)} poses, but {len(files)} photos in {files[0].parent}; "
            "they pair by order, so remove any photos that were not posed"
        )
    photos = tuple(Photo.open(file) for file in files)
    cameras = []
    for row, photo in zip(rows, photos, strict=True):
        with blame(f"{path}, {photo.path.name}"):
            down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
            pose = rigid(np.stack([right, -down, back, position], axis=1))
            camera = Cameras(pose, focal, np.round([width, height]))
            cameras.append(fit_to_image(camera, photo.size))
    return Capture(Cameras.concatenate(cameras), photos, np.zeros(len(photos), bool))


def _photos_in(folder: Path) -> list[Path]:
    files = (f for f in folder.glob("*") if f.suffix.lower() in _SUFFIXES)
    return sorted((f for f in files if not f.name.startswith(".")), key=lambda f: f.name)
