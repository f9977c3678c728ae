"""Opening a user's image file."""

import io
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageFile

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError, blame, needs_extra

_LOSSLESS_FORMATS = ("PNG", "TIFF", "BMP", "GIF")
_FLOAT_RANGE = (-0.05, 1.5)  # chosen by hand: what floats that are meant to run from 0 to 1 reach
_SENSOR_LEVELS = 1 << 12  # a 16-bit file that stays below this holds a sensor's bits, unscaled


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Open the image at `path`. A fault of the file, in the block too, raises InputError."""
    if path.suffix.lower() in (".heic", ".heif"):
        with needs_extra("capture", f"reading {path.name}"):
            import pillow_heif
        pillow_heif.register_heif_opener()
    with blame(str(path)):
        try:
            with Image.open(path) as image:
                yield image
        except (Image.DecompressionBombError, SyntaxError) as error:
            raise InputError(str(error)) from error
        except TypeError as error:  # Pillow's, for some damaged TIFFs, and not ours
            raised_in = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
            if raised_in.parent.name != "PIL":
                raise
            raise InputError(f"it is damaged ({error})") from error


def to_srgb(image: Image.Image) -> Image.Image:
    """Return `image` as 8-bit sRGB, with an alpha channel if it has transparency.

    Its colour profile is applied, since phones save in the wider Display P3.
    """
    profile = image.info.get("icc_profile")
    has_16_bits = any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    if image.mode == "F" or image.mode.startswith("I"):  # which convert() would clip
        image = Image.fromarray(_grey_levels(np.asarray(image)))
    elif has_16_bits:  # Pillow keeps the upper byte of 16-bit colour
        _check_depth(256 * int(np.asarray(image.convert("RGB")).max()))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    transform = _profile_to_srgb(profile, image.mode) if profile else None
    return transform.apply(image) if transform else image


def ignored_by(mask: Image.Image, *, painted: bool) -> Array:
    """Return (H, W) whether a mask removes each pixel, as it does its black or transparent ones.

    Args:
        mask: the open image.
        painted: whether it has the opposite sense, and removes whatever is drawn on it.
    """
    rgba = np.asarray(mask.convert("RGBA"))
    level = rgba[..., :3].max(axis=-1)
    alpha = rgba[..., 3]
    # Lossy compression lifts black a little.
    brightest_black = 0 if mask.format in _LOSSLESS_FORMATS else level.max() // 2
    lit = level > brightest_black
    drawn = alpha > 0
    only_black = drawn.any() and not drawn.all() and not lit[drawn].any()
    if painted:
        return drawn if only_black else drawn & lit
    if only_black:
        raise InputError(
            "the mask is black on a transparent ground, and either could mean what to ignore; "
            "make what is kept white"
        )
    return ~lit | (alpha <= 127)


def _grey_levels(values: Array) -> Array:
    """Return uint8 levels, from floats that run to 1 or integers that run to 65,535."""
    low = values.min()
    high = values.max()
    if values.dtype.kind == "f":
        if not _FLOAT_RANGE[0] <= low <= high <= _FLOAT_RANGE[1]:
            raise InputError(
                f"its floating-point pixels run from {low:.3g} to {high:.3g}, not from 0 to 1; "
                "export it with 8 or 16 bits"
            )
        return (values.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    if low < 0 or high > 65_535:
        raise InputError(f"its pixels run from {low} to {high}; export it with 8 or 16 bits")
    _check_depth(int(high))
    return (values >> 8).astype(np.uint8)


def _check_depth(highest: int) -> None:
    """Refuse a 16-bit file that could be either very dark or a sensor's bits left unscaled."""
    if 0 < highest < _SENSOR_LEVELS:
        raise InputError(
            f"it uses only {highest.bit_length()} of its 16 bits, and would read as nearly black; "
            "scale its levels to 65,535, or export it with 8 bits"
        )


@lru_cache(maxsize=8)
def _profile_to_srgb(profile: bytes, mode: str) -> Any:
    """Return the transform from an ICC profile; None if it is sRGB already, or cannot be used."""
    with suppress(ImageCms.PyCMSError):  # the profile of a grey or CMYK file
        if "srgb" not in ImageCms.getProfileDescription(io.BytesIO(profile)).lower():
            return ImageCms.buildTransform(
                io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, mode
            )
    return None
