"""Finding the masks that lie beside photos."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nerf.capture.folders import EXCLUSION_PREFIX, is_photo
from nerf.capture.photo import Photo

_MASK_FOLDERS = re.compile(r"masks(_\d+)?")
_PHOTO_FOLDERS = re.compile(r"images(_\d+)?|input")


def with_masks(photos: Sequence[Photo], root: Path, *, or_above: bool = False) -> tuple[Photo, ...]:
    """Return the photos, each with any `dynamic_mask_` beside it and any mask in `masks`.

    A mask has its photo's name, with any image's extension added or put in place of its own.

    Args:
        photos: those that already have a mask keep it.
        root: the folder that the photos are under. It holds `masks`, unless it has a usual name
            for a folder of photos, in which case `masks` is beside it.
        or_above: `masks` may be beside `root`, whatever that is called.
    """
    root = root.absolute()
    if _PHOTO_FOLDERS.fullmatch(root.name) or (or_above and not _masks_in(root)):
        root = root.parent
    masks = {} if all(photo.mask for photo in photos) else _masks_in(root)
    masked = []
    for photo in photos:
        mask = photo.mask or _mask_of(photo.path.absolute(), root, masks)
        masked.append(replace(photo, mask=mask, exclusion=_exclusion_of(photo.path)))
    if masks and not any(photo.mask for photo in masked):
        warnings.warn(
            f"no mask is used, since none is named like a photo: {min(masks.values())} is one, "
            f"and {photos[0].path.name} is a photo",
            stacklevel=2,
        )
    return tuple(masked)


def _masks_in(root: Path) -> dict[str, Path]:
    """Return the masks by their paths within their folders, in lower case and with no extension.

    Where a mask comes in several sizes, the largest wins.
    """
    folders = [path for path in root.glob("masks*") if _MASK_FOLDERS.fullmatch(path.name)]
    masks = {}
    for folder in sorted(folders, key=_downscale_of, reverse=True):
        for file in filter(is_photo, sorted(folder.rglob("*"))):
            name = file.relative_to(folder).with_suffix("")
            masks[name.as_posix().lower()] = file
    return masks


def _downscale_of(folder: Path) -> int:
    """Return N for `masks_N`, and 1 for `masks`."""
    return int(folder.name.partition("_")[2] or 1)


def _mask_of(photo: Path, root: Path, masks: dict[str, Path]) -> Path | None:
    """Return the one of `masks` that is named like a photo, with or without its top folder."""
    parts = photo.relative_to(root).parts if photo.is_relative_to(root) else (photo.name,)
    paths = [Path(*parts)]
    if len(parts) > 1:
        paths.append(Path(*parts[1:]))
    names = [name.as_posix().lower() for path in paths for name in (path, path.with_suffix(""))]
    return next((masks[name] for name in names if name in masks), None)


def _exclusion_of(photo: Path) -> Path | None:
    exclusion = photo.with_name(f"{EXCLUSION_PREFIX}{photo.stem}.png")
    return exclusion if exclusion.is_file() else None
