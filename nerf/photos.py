"""The training photos as a scene keeps them: compressed, and without their metadata."""

from __future__ import annotations

import io
import math

import numpy as np
from PIL import Image

from nerf.capture import Capture
from scene_search._threads import parallel
from scene_search.cameras import Array, Cameras

_MOST_BYTES, _MOST_PIXELS, _LONGEST_SIDE = 60_000_000, 300_000_000, 2048


class Photos:
    """Photos with their cameras, often larger than those that the field was trained on.

    Attributes:
        data: uint8; for each photo a JPEG, then a PNG of its alpha and mask if it has either.
        offsets: (2N + 1,) where each of those starts.
    """

    def __init__(self, cameras: Cameras, data: Array, offsets: Array) -> None:
        self.cameras, self.data, self.offsets = cameras, data, offsets

    @classmethod
    def pack(cls, capture: Capture) -> Photos:
        """Store a capture's photos as large as the limits allow."""
        sizes = capture.cameras.size
        factor = max(1, sizes.max() / _LONGEST_SIDE, (sizes.prod(1).sum() / _MOST_PIXELS) ** 0.5)
        while True:
            small = capture.downscaled(factor)
            pairs = parallel(lambda i, source=small: _encode(source.read(i)), range(len(small)))  # type: ignore[misc]
            files = [file for pair in pairs for file in pair]
            offsets = np.cumsum([0, *map(len, files)])
            if offsets[-1] <= _MOST_BYTES:
                return cls(small.cameras, np.frombuffer(b"".join(files), np.uint8), offsets)
            factor *= 1.1 * math.sqrt(offsets[-1] / _MOST_BYTES)

    def __len__(self) -> int:
        return len(self.cameras)

    def read(self, index: int, size: tuple[int, int] | None = None) -> Array:
        """(H, W, 4) uint8 as `Photo.read` gives it, optionally at a smaller (width, height)."""
        size = size or tuple(self.cameras.size[index].tolist())
        start, middle, end = self.offsets[2 * index : 2 * index + 3]
        with Image.open(io.BytesIO(self.data[start:middle].data), formats=["JPEG"]) as image:
            image.draft(None, size)
            rgba = np.array(image.resize(size, Image.Resampling.BICUBIC).convert("RGBA"))
        if end > middle:
            with Image.open(io.BytesIO(self.data[middle:end].data), formats=["PNG"]) as alpha:
                rgba[..., 3] = alpha.resize(size, Image.Resampling.NEAREST)
        return rgba


def _encode(rgba: Array) -> tuple[bytes, bytes]:
    color, alpha = io.BytesIO(), io.BytesIO()
    Image.fromarray(rgba).convert("RGB").save(color, "JPEG", quality=92, subsampling=0)
    if rgba[..., 3].min() < 255:
        Image.fromarray(rgba[..., 3]).save(alpha, "PNG", compress_level=3)
    return color.getvalue(), alpha.getvalue()
