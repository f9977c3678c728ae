"""Reading a picture that a user gives a scorer, and resizing pictures."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from scene_search.geometry.cameras import Array
from scene_search.io.images import open_image, to_srgb
from scene_search.support.errors import InputError

Picture = str | Path | Image.Image | Array

# These were chosen by hand.
_LONGEST_SIDE = 1024  # larger pictures are shrunk, since no default model reads more
_SHORTEST_SIDE = 8
_OVERSHOOT = 0.01  # how far outside 0 to 1 a colour may stray, as it does after resampling


def read_picture(picture: Picture) -> tuple[Array, Array]:
    """Return a picture's colour (H, W, 3) on white, and its alpha (H, W), both from 0 to 1.

    They are upright, in sRGB, and at most 1024 pixels long.

    Args:
        picture: a file, a PIL image, or an array (H, W), (H, W, 3) or (H, W, 4) that is uint8 or
            runs from 0 to 1.
    """
    image = to_srgb(_upright_image(picture)).convert("RGBA")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    if min(image.size) < _SHORTEST_SIDE:
        raise InputError(
            f"a picture must be at least {_SHORTEST_SIDE} pixels a side, "
            f"not {image.width}x{image.height}"
        )
    color, alpha = np.split(np.asarray(image) / np.float32(255), [3], axis=-1)
    if not alpha.any():
        raise InputError("a picture must show something, but this one's alpha is 0 everywhere")
    return color * alpha + 1 - alpha, alpha[..., 0]


def resized(image: Array, width: int, height: int) -> Array:
    """Return `image` (H, W) or (H, W, C) at another `width` and `height`, without aliasing.

    The result is float32. Values are not clipped, so it serves for depth as well as colour.
    """
    channels = []
    for channel in np.moveaxis(np.atleast_3d(image).astype(np.float32), 2, 0):
        scaled = Image.fromarray(channel).resize((width, height), Image.Resampling.BILINEAR)
        channels.append(np.asarray(scaled))
    return np.stack(channels, axis=-1).reshape(height, width, *image.shape[2:])


def _upright_image(picture: Picture) -> Image.Image:
    if isinstance(picture, str | Path):
        with open_image(Path(picture).expanduser()) as file:
            return ImageOps.exif_transpose(file)
    if isinstance(picture, Image.Image):
        return ImageOps.exif_transpose(picture)
    return Image.fromarray(_to_uint8(np.asarray(picture)))


def _to_uint8(array: Array) -> Array:
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (3,), (4,)):
        raise InputError(
            f"a picture must have shape (H, W), (H, W, 3) or (H, W, 4), not {array.shape}"
        )
    if array.dtype == np.uint8:
        return array
    if not ((array > -_OVERSHOOT) & (array < 1 + _OVERSHOOT)).all():
        raise InputError(
            f"a picture of {array.dtype} must run from 0 to 1, not from {array.min():.3g} to "
            f"{array.max():.3g}; for 0 to 255, give uint8"
        )
    return (array.clip(0, 1) * 255 + 0.5).astype(np.uint8)
