"""Opening a user's image file."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageFile

from scene_search.errors import InputError, blame, needs_extra


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Whatever goes wrong inside the block is an InputError that names the file."""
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


def to_srgb(image: Image.Image) -> Image.Image:
    """As 8-bit RGB or, if it has transparency, RGBA. Phones save in the wider Display P3."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    transform = _transform(profile, image.mode) if profile else None
    return transform.apply(image) if transform else image


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> Any:
    with suppress(ImageCms.PyCMSError):  # the profile of a grey or CMYK file
        if "srgb" not in ImageCms.getProfileDescription(io.BytesIO(profile)).lower():
            return ImageCms.buildTransform(
                io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, mode
            )
    return None
