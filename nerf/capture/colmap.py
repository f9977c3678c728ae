"""COLMAP captures: finding a folder's models, and pairing the best with its photos."""

import warnings
from collections.abc import Collection
from pathlib import Path

import numpy as np

from nerf.capture.capture import Capture
from nerf.capture.colmap_model import lens_file, read_model
from nerf.capture.folders import photo_folders, photos_in
from nerf.capture.masks import with_masks
from nerf.capture.photo import Photo
from scene_search.geometry.cameras import Cameras
from scene_search.geometry.worlds import Worlds
from scene_search.io.transforms import fit_to_image
from scene_search.support.errors import InputError, blame

# A model with fewer of the photos than these is taken for a fragment. Chosen by hand.
MIN_POSED = 8
MIN_POSED_SHARE = 0.3

_MODEL_DEPTH = 3  # a model lies at most this far below its capture: colmap/sparse/N


def find_models(folder: Path) -> list[Path]:
    """Return the `images.bin` or `images.txt` of each model in `folder` that has its cameras."""
    places = [folder]
    if folder.name == "sparse":
        places += _numbered_folders(folder)
    for sparse in folder / "sparse", folder / "colmap" / "sparse":
        places += [sparse, *_numbered_folders(sparse)]
    models = []
    for place in places:
        for images in place / "images.bin", place / "images.txt":
            if images.is_file() and lens_file(images).is_file():
                models.append(images)
                break
    return models


def read_colmap(models: list[Path], folder: Path) -> Capture:
    """Read the model that poses most photos. Raises FileNotFoundError if none of them is found.

    Args:
        models: as `find_models` gives them.
        folder: where they were sought. The photos are in it or, if it is a bare model, above it.
    """
    read = ((path, read_model(path)) for path in models)
    path, posed = max(read, key=lambda pair: len(pair[1]))
    if not posed:
        raise InputError(f"{path}: it poses no photos")
    home = _find_photo_folder(path, folder, posed)

    photos = []
    fitted = []
    for name, camera in posed.items():
        if (home / name).is_file():
            photo = Photo.open(home / name, camera.size[0])
            photos.append(photo)
            with blame(f"{path}, {name}"):
                fitted.append(fit_to_image(camera, photo.size))
    if absent := len(posed) - len(photos):
        message = f"{path}: {absent} of {len(posed)} photos are absent; using the rest"
        warnings.warn(message, stacklevel=2)

    offered = max(len(photos_in(home)), len(photos))
    needed = max(min(MIN_POSED, offered / 2), MIN_POSED_SHARE * offered)
    if len(photos) < needed:
        raise InputError(
            f"{path}: it poses only {len(photos)} of {offered} photos; remove the rest to use it"
        )
    cameras = Cameras.concatenate(fitted)
    return Capture(
        cameras,
        with_masks(photos, home, or_above=True),
        held_out=np.zeros(len(photos), bool),
        worlds=Worlds.of_colmap(cameras),
        offered=offered,
    )


def _numbered_folders(sparse: Path) -> list[Path]:
    return sorted(sparse.glob("[0-9]*"))


def _find_photo_folder(model: Path, folder: Path, names: Collection[str]) -> Path:
    """Return the first of the usual places that has any of a model's photos."""
    roots = [folder]
    if model.parent == folder or folder.name == "sparse":
        roots += folder.absolute().parents[:_MODEL_DEPTH]
    for root in roots:
        for place in (*photo_folders(root), root / "input", root):
            if any((place / name).is_file() for name in names):
                return place
    raise FileNotFoundError(
        f"{model}: its photos, such as {next(iter(names))}, are not in images, images_N or "
        f"input in {folder}"
    )
