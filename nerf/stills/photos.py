"""The training photos as a scene keeps them: compressed, and without their metadata."""

from __future__ import annotations

import io
import math

import numpy as np
from PIL import Image

from nerf.capture import Capture
from nerf.capture.capture import flatten
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.threads import parallel

_MOST_BYTES, _MOST_PIXELS, _LONGEST_SIDE = 60_000_000, 300_000_000, 2048
_RETOUCHED = 0.2  # a change of colour that is more than another encoding of one photo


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

    def hide_more_than(self, earlier: Photos) -> bool:
        """Whether anything that `earlier` copies showed has since been masked or painted over."""

        def hides(index: int) -> bool:
            if np.array_equal(self._files(index), earlier._files(index)):
                return False
            size = np.minimum(self.cameras.size[index], earlier.cameras.size[index])
            now, before = (each.read(index, tuple(size.tolist())) for each in (self, earlier))
            (color, counted), (was, shown) = (flatten(each, np.ones(3)) for each in (now, before))
            erased = (now[..., 3] < 128) & (before[..., 3] >= 128)
            changed = np.abs(color - was).max(axis=-1) > _RETOUCHED
            return bool((erased | shown & (changed | ~counted)).any())

        return any(parallel(hides, range(len(self))))

    def _files(self, index: int) -> Array:
        return self.data[self.offsets[2 * index] : self.offsets[2 * index + 2]]


def _encode(rgba: Array) -> tuple[bytes, bytes]:
    color, alpha = io.BytesIO(), io.BytesIO()
    Image.fromarray(rgba).convert("RGB").save(color, "JPEG", quality=92, subsampling=0)
    if rgba[..., 3].min() < 255:
        Image.fromarray(rgba[..., 3]).save(alpha, "PNG", compress_level=3)
    return color.getvalue(), alpha.getvalue()
