"""Reading a picture that a user gives a scorer."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from scene_search.geometry.cameras import Array
from scene_search.io.images import open_image, to_srgb
from scene_search.support.errors import InputError

Picture = str | Path | Image.Image | Array

_LONGEST = 1024


def read_picture(picture: Picture) -> tuple[Array, Array]:
    """Colour (H, W, 3) on white and alpha (H, W), upright, from 0 to 1, and at most 1024 long."""
    if isinstance(picture, str | Path):
        with open_image(Path(picture).expanduser()) as file:
            image = ImageOps.exif_transpose(file)
    elif isinstance(picture, Image.Image):
        image = ImageOps.exif_transpose(picture)
    else:
        image = Image.fromarray(_bytes(np.asarray(picture)))
    image = to_srgb(image).convert("RGBA")
    image.thumbnail((_LONGEST, _LONGEST))
    color, alpha = np.split(np.asarray(image) / np.float32(255), [3], axis=-1)
    if min(image.size) < 8 or not alpha.any():
        raise InputError("the picture is empty, or under 8 pixels a side")
    return color * alpha + 1 - alpha, alpha[..., 0]


def resized(image: Array, width: int, height: int) -> Array:
    """float32 (H, W) or (H, W, C) at another size, without aliasing."""
    planes = np.moveaxis(np.atleast_3d(image).astype(np.float32), 2, 0)
    smaller = [
        Image.fromarray(p).resize((width, height), Image.Resampling.BILINEAR) for p in planes
    ]
    return np.stack([*map(np.asarray, smaller)], axis=-1).reshape(height, width, *image.shape[2:])


def _bytes(array: Array) -> Array:
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (3,), (4,)):
        raise InputError(f"a picture must have shape (H, W, 3), not {array.shape}")
    if array.dtype != np.uint8 and not ((array > -0.01) & (array < 1.01)).all():
        raise InputError("a picture must be uint8, or run from 0 to 1")
    return array if array.dtype == np.uint8 else (array.clip(0, 1) * 255 + 0.5).astype(np.uint8)
