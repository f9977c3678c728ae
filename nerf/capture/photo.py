"""One photo on disk, and its decoding into pixels with their alpha and mask."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image

from scene_search.geometry.cameras import Array
from scene_search.io.images import ignored_by, open_image, to_srgb
from scene_search.support.errors import InputError
from scene_search.support.progress import check_cancelled

ORIENTATIONS = (1, 6, 3, 8)  # EXIF's, by the clockwise quarter turns that they ask for
_SIDEWAYS = (5, 6, 7, 8)  # EXIF's orientations that swap width and height
# Pillow applies a TIFF's orientation as it decodes. By orientation, what takes that back.
_UNDO = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
# How far the log of a mask's aspect ratio may be from its photo's. Chosen by hand; it must allow
# for the rounded sides of small copies.
_ASPECT_TOLERANCE = 0.1


@dataclass(frozen=True)
class Photo:
    """A photo's file, its masks, and what its header says.

    Attributes:
        path: the image file.
        size: (width, height) of the stored pixels.
        quarter_turns: clockwise turns that show the stored pixels upright.
        mask: an image whose zero pixels are ignored.
        exclusion: an image whose non-zero pixels are ignored, as instant-ngp has it.
        transparent: an 8-bit grey level that stands for empty space.
        undo: what turns the decoded pixels back into the stored ones.
    """

    path: Path
    size: tuple[int, int]
    quarter_turns: int = 0
    mask: Path | None = None
    exclusion: Path | None = None
    transparent: int | None = None
    undo: Image.Transpose | None = None

    @classmethod
    def open(cls, path: Path, posed_size: ArrayLike | None = None) -> Photo:
        """Describe a photo from its header, without decoding its pixels. May raise Cancelled.

        Args:
            path: the image file.
            posed_size: its camera's (width, height), if known. Some tools pose a TIFF upright.
        """
        check_cancelled()
        with open_image(path) as image:
            # Image.getexif, unlike the PNG plugin's, does not decode the pixels.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            width, height = image.size
            undo = _UNDO.get(orientation) if image.format == "TIFF" else None
        if undo is not None and orientation in _SIDEWAYS:
            # The size that Pillow gave is the upright one. Has the camera that shape too?
            if posed_size is not None and np.diff(posed_size)[0] * (height - width) > 0:
                return cls(path, (width, height))
            width, height = height, width
        turns = ORIENTATIONS.index(orientation) if orientation in ORIENTATIONS else 0
        return cls(path, (width, height), turns, undo=undo)

    def read(self, size: tuple[int, int]) -> Array:
        """Return the stored pixels, never rotated, as (H, W, 4) uint8 at `size` (width, height).

        Alpha is straight and runs from 1 to 255, which leaves 0 for pixels that a mask removes.
        Those pixels are black, and so are wholly transparent ones: what they held goes no further.
        """
        image = self._decode(size)
        rgba = np.array(image.resize(size, Image.Resampling.BOX).convert("RGBA"))
        if image.mode == "RGBA":
            rgba[rgba[..., 3] <= 1] = (0, 0, 0, 1)
        if self.mask:
            remove_pixels(rgba, self._ignored_by(self.mask, size, painted=False))
        if self.exclusion:
            remove_pixels(rgba, self._ignored_by(self.exclusion, size, painted=True))
        return rgba

    def _decode(self, size: tuple[int, int]) -> Image.Image:
        """Return the stored pixels in sRGB. A JPEG may come smaller, down to twice `size`."""
        width, height = size
        with open_image(self.path) as file:
            file.draft(None, (2 * width, 2 * height))
            image = to_srgb(file)
        if self.undo is not None:
            image = image.transpose(self.undo)
        if self.transparent is not None:
            rgba = np.array(image.convert("RGBA"))
            rgba[(rgba[..., :3] == self.transparent).all(axis=-1), 3] = 0
            image = Image.fromarray(rgba)
        return image

    def _ignored_by(self, path: Path, size: tuple[int, int], *, painted: bool) -> Array:
        """Return `ignored_by` of the mask at `path`, if that has the aspect ratio of `size`."""
        width, height = size
        with open_image(path) as mask:
            if abs(math.log(mask.width / mask.height * height / width)) > _ASPECT_TOLERANCE:
                raise InputError(
                    f"the mask is not the shape of {self.path.name}: it is "
                    f"{mask.width}x{mask.height}, and that is {self.size[0]}x{self.size[1]}"
                )
            return ignored_by(mask, painted=painted)


def remove_pixels(
    rgba: Array, ignored: Array, resampling: Image.Resampling = Image.Resampling.BOX
) -> None:
    """Mark as masked, in place, every pixel of a photo that an ignored region touches.

    Args:
        rgba: (H, W, 4) as `Photo.read` gives it.
        ignored: (h, w) bool, at any resolution.
        resampling: how to bring that to the photo's resolution.
    """
    height, width = rgba.shape[:2]
    share = Image.fromarray(ignored.astype(np.float32)).resize((width, height), resampling)
    rgba[np.asarray(share) > 0] = 0
