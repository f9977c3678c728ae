"""Finding the masks that lie beside photos."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nerf.capture.capture import EXCLUSION, Photo, is_photo

_FOLDERS = re.compile(r"masks(_\d+)?")
_PHOTO_FOLDERS = re.compile(r"images(_\d+)?|input")


def with_masks(photos: Sequence[Photo], root: Path, *, or_above: bool = False) -> tuple[Photo, ...]:
    """The photos under `root`, each with any `dynamic_mask_` beside it or mask in `masks`.

    A mask has its photo's name, with any image's extension added or put in place of its own.

    Args:
        or_above: `masks` may be beside `root`, whatever that is called.
    """
    root = root.absolute()
    if _PHOTO_FOLDERS.fullmatch(root.name) or (or_above and not _masks_in(root)):
        root = root.parent
    masks = {} if all(photo.mask for photo in photos) else _masks_in(root)
    masked = []
    for photo in photos:
        exclusion = photo.path.with_name(f"{EXCLUSION}{photo.path.stem}.png")
        found = (masks[name] for name in _names(photo.path.absolute(), root) if name in masks)
        mask = photo.mask or next(found, None)
        masked.append(
            replace(photo, mask=mask, exclusion=exclusion if exclusion.is_file() else None)
        )
    used = {photo.mask for photo in masked}
    if masks and used == {None}:
        warnings.warn(
            f"no mask is used, since none is named like a photo: {min(masks.values())} is one, "
            f"and {photos[0].path.name} is a photo",
            stacklevel=2,
        )
    return tuple(masked)


def _masks_in(root: Path) -> dict[str, Path]:
    """By the path within its folder, in lower case and with no extension. The largest wins."""
    folders = (path for path in root.glob("masks*") if _FOLDERS.fullmatch(path.name))
    return {
        file.relative_to(folder).with_suffix("").as_posix().lower(): file
        for folder in sorted(folders, key=lambda path: -int(path.name[6:] or 1))
        for file in sorted(folder.rglob("*"))
        if is_photo(file)
    }


def _names(photo: Path, root: Path) -> list[str]:
    """What its mask may be called. The folder that holds all the photos may be left out."""
    parts = photo.relative_to(root).parts if photo.is_relative_to(root) else (photo.name,)
    paths = [Path(*parts), *([Path(*parts[1:])] if parts[1:] else [])]
    return [name.as_posix().lower() for path in paths for name in (path, path.with_suffix(""))]
