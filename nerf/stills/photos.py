"""The training photos as a scene keeps them: compressed, and without their metadata."""

import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from nerf.cancelling import cancellable_parallel
from nerf.capture.capture import Capture, flatten
from scene_search.geometry.cameras import Array, Cameras

# Chosen by hand. Raising the first four gives sharper stills, and a larger scene file.
_MOST_BYTES = 60_000_000
_MOST_PIXELS = 300_000_000
_LONGEST_SIDE = 2048
_JPEG_QUALITY = 92
_SHRINK_MARGIN = 1.1  # bytes fall more slowly than pixels, so a retry shrinks this much more
_RETOUCHED = 0.2  # a change of colour that is more than another encoding of one photo

_HALF_ALPHA = 128


@dataclass(frozen=True, eq=False, repr=False)
class Photos:
    """Photos with their cameras, often larger than those that the field was trained on.

    Attributes:
        cameras: one for each photo, at its stored size.
        data: uint8; for each photo a JPEG, then a PNG of its alpha and mask if it has either.
        offsets: (2N + 1,) where each of those starts, and where the last ends.
    """

    cameras: Cameras
    data: Array
    offsets: Array

    @classmethod
    def pack(cls, capture: Capture) -> Photos:
        """Compress the photos of `capture`, as large as the limits allow."""
        by_side = capture.cameras.size.max() / _LONGEST_SIDE
        by_total = (capture.pixel_count / _MOST_PIXELS) ** 0.5
        factor = max(1, by_side, by_total)
        while True:
            small = capture.downscaled(factor)
            files = _encode_all(small)
            offsets = np.cumsum([0, *map(len, files)])
            if offsets[-1] <= _MOST_BYTES:
                return cls(small.cameras, np.frombuffer(b"".join(files), np.uint8), offsets)
            factor *= _SHRINK_MARGIN * math.sqrt(offsets[-1] / _MOST_BYTES)

    def __len__(self) -> int:
        return len(self.cameras)

    def read(self, index: int, size: tuple[int, int] | None = None) -> Array:
        """Return one photo as (H, W, 4) uint8, with alpha as `Photo.read` gives it.

        Args:
            index: which photo, from 0.
            size: a smaller (width, height) to read it at.
        """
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
        """Return whether anything that `earlier` copies showed is masked or painted over here."""
        return any(
            cancellable_parallel(lambda i: self._hides_more_than(earlier, i), range(len(self)))
        )

    def _hides_more_than(self, earlier: Photos, index: int) -> bool:
        if np.array_equal(self._files(index), earlier._files(index)):
            return False
        width, height = np.minimum(self.cameras.size[index], earlier.cameras.size[index]).tolist()
        new = self.read(index, (width, height))
        old = earlier.read(index, (width, height))
        white = np.ones(3)
        new_color, new_counted = flatten(new, white)
        old_color, old_counted = flatten(old, white)
        erased = (old[..., 3] >= _HALF_ALPHA) & (new[..., 3] < _HALF_ALPHA)
        masked = old_counted & ~new_counted
        retouched = old_counted & (np.abs(new_color - old_color).max(axis=-1) > _RETOUCHED)
        return bool((erased | masked | retouched).any())

    def _files(self, index: int) -> Array:
        return self.data[self.offsets[2 * index] : self.offsets[2 * index + 2]]


def _encode_all(capture: Capture) -> list[bytes]:
    """Return the two files of each photo in turn."""
    pairs = cancellable_parallel(lambda i: _encode(capture.read(i)), range(len(capture)))
    return [file for pair in pairs for file in pair]


def _encode(rgba: Array) -> tuple[bytes, bytes]:
    """Return a JPEG of a photo's colour, and a PNG of its alpha, which is empty if it is opaque."""
    color = io.BytesIO()
    Image.fromarray(rgba).convert("RGB").save(color, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    alpha = io.BytesIO()
    if rgba[..., 3].min() < 255:
        Image.fromarray(rgba[..., 3]).save(alpha, "PNG", compress_level=3)
    return color.getvalue(), alpha.getvalue()
