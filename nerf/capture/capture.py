"""The capture type that every reader returns, and the decoding of its photos."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image

from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.up import estimate_up
from scene_search.geometry.worlds import Worlds
from scene_search.io.images import ignored_by, open_image, to_srgb
from scene_search.support.errors import InputError
from scene_search.support.identity import digest

MAX_PHOTOS = 20_000
MAX_TRAINING_PIXELS = 500_000_000
_AUTO_PIXELS, _AUTO_SIDE = 200_000_000, 1600
_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".heic", ".heif", ".avif"}
EXCLUSION = "dynamic_mask_"  # starts the names of instant-ngp's masks
ORIENTATIONS = (1, 6, 3, 8)  # EXIF's, by the clockwise quarter turns that they ask for
_T = Image.Transpose
# Pillow applies a TIFF's orientation as it decodes. By orientation, what takes that back.
_UNDO = {2: _T.FLIP_LEFT_RIGHT, 3: _T.ROTATE_180, 4: _T.FLIP_TOP_BOTTOM, 5: _T.TRANSPOSE}
_UNDO |= {6: _T.ROTATE_90, 7: _T.TRANSVERSE, 8: _T.ROTATE_270}


@dataclass(frozen=True)
class Photo:
    """A photo's files.

    Attributes:
        mask: an image whose zero pixels are ignored.
        exclusion: an image whose non-zero pixels are ignored, as instant-ngp has it.
        transparent: an 8-bit grey level that stands for empty space.
        quarter_turns: clockwise turns that show the stored pixels upright.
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
        """Read the file's header alone.

        Args:
            posed_size: its camera's (width, height), if known. Some tools pose a TIFF upright.
        """
        with open_image(path) as image:
            # Image.getexif, unlike the PNG plugin's, does not decode the pixels.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            (width, height), tiff = image.size, image.format == "TIFF"
        turns = ORIENTATIONS.index(orientation) if orientation in ORIENTATIONS else 0
        undo = _UNDO.get(orientation) if tiff else None
        if undo is not None and orientation >= 5:  # its sides are swapped
            if posed_size is not None and np.diff(posed_size)[0] * (height - width) > 0:
                return cls(path, (width, height))
            width, height = height, width
        return cls(path, (width, height), turns, undo=undo)

    def read(self, size: tuple[int, int]) -> Array:
        """(H, W, 4) uint8: the stored pixels, never rotated, at (width, height).

        Alpha is straight and runs from 1 to 255, which leaves 0 for pixels that a mask removes.
        Those pixels are black, and so are wholly transparent ones: what they held goes no further.
        """
        with open_image(self.path) as file:
            file.draft(None, (2 * size[0], 2 * size[1]))
            image = to_srgb(file)
        if self.undo is not None:
            image = image.transpose(self.undo)
        if self.transparent is not None:
            keyed = np.array(image.convert("RGBA"))
            keyed[(keyed[..., :3] == self.transparent).all(axis=-1), 3] = 0
            image = Image.fromarray(keyed)
        rgba = np.array(image.resize(size, Image.Resampling.BOX).convert("RGBA"))
        if image.mode == "RGBA":
            rgba[rgba[..., 3] <= 1] = (0, 0, 0, 1)
        for path, painted in ((self.mask, False), (self.exclusion, True)):
            if path:
                with open_image(path) as mask:
                    if abs(math.log(mask.width / mask.height * size[1] / size[0])) > 0.1:
                        raise InputError(f"the mask is not the shape of {self.path.name}")
                    ignored = ignored_by(mask, painted=painted)
                share = Image.fromarray(ignored.astype(np.float32))
                rgba[np.asarray(share.resize(size, Image.Resampling.BOX)) > 0] = 0
        return rgba


def flatten(rgba: Array, background: Array) -> tuple[Array, Array]:
    """A read photo as float32 colour (H, W, 3) over a background, and which pixels count."""
    alpha = (rgba[..., 3:] - np.float32(1)).clip(0) / 254
    behind = background.astype(np.float32)
    return behind + alpha * (rgba[..., :3] / np.float32(255) - behind), rgba[..., 3] > 0


@dataclass(frozen=True)
class Capture:
    """Photos and their cameras, in the capture's own world.

    Attributes:
        cameras: one for each photo, at the size it will be read.
        held_out: (N,) bool, the photos that are kept for testing.
        worlds: where other tools would put it.
        offered: how many photos or frames COLMAP had to pose, if the poses are its own.
        video: the file that the photos are frames of, if any.
    """

    cameras: Cameras
    photos: tuple[Photo, ...]
    held_out: Array
    worlds: Worlds = field(default_factory=Worlds)
    offered: int | None = None
    video: Path | None = None

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, chosen: Array) -> Capture:
        rows = np.arange(len(self))[chosen]
        photos = tuple(self.photos[i] for i in rows)
        return replace(
            self, cameras=self.cameras[rows], photos=photos, held_out=self.held_out[rows]
        )

    @property
    def up(self) -> Array:
        """(3,) the world's up, as the cameras and the photos' EXIF tags suggest."""
        return estimate_up(self.cameras, np.array([p.quarter_turns for p in self.photos]))

    def sources(self) -> dict[str, str]:
        """By the path of each photo, a digest that changes when it or its masks do."""
        each = {p.path: digest(p.path, p.mask, p.exclusion, p.transparent) for p in self.photos}
        each |= {self.video: digest(self.video)} if self.video else {}
        return {str(path.resolve()): state for path, state in each.items()}

    def digest(self) -> str:
        """Names everything that a training reads."""
        photos = list(self.sources().values())
        return digest(photos, self.cameras.arrays(), self.held_out, vars(self.worlds))

    def read(self, index: int) -> Array:
        """`Photo.read` at the size of the photo's camera."""
        width, height = self.cameras.size[index]
        rgba, camera = self.photos[index].read((int(width), int(height))), self.cameras[index]
        if camera.fisheye[0]:  # mask what lies past the field that the lens model covers
            pixels = np.mgrid[0:1:128j, 0:1:128j][::-1].reshape(2, -1).T * camera.size
            back = camera.project(camera.positions + camera.directions(pixels))[0][0]
            lost = ~(np.abs(back - pixels).max(axis=1) < 1).reshape(128, 128)
            share = Image.fromarray(lost.astype(np.float32))
            rgba[np.asarray(share.resize((width, height), Image.Resampling.BILINEAR)) > 0] = 0
        return rgba

    def split(self, holdout: int = 0) -> tuple[Capture, Capture]:
        """Training and test photos: the capture's own split, or else every `holdout`-th."""
        if holdout < 0 or holdout == 1:
            raise InputError(f"holdout must be 0 (none) or at least 2, not {holdout}")
        test = self.held_out
        if holdout and not test.any():
            test = np.arange(len(self)) % holdout == 0
        return self[~test], self[test]

    def downscaled(self, factor: float) -> Capture:
        """The capture with its photos read `factor` times smaller."""
        if not factor >= 1:
            raise InputError(f"downscale must be at least 1, not {factor}")
        size = np.maximum(np.round(self.cameras.size / factor), 1)
        return replace(self, cameras=self.cameras.resized(size))

    def default_downscale(self) -> int:
        """The smallest whole factor that leaves as many pixels as minutes of training can use."""
        by_total = math.sqrt(self.cameras.size.prod(axis=1).sum() / _AUTO_PIXELS)
        return math.ceil(max(by_total, self.cameras.size.max() / _AUTO_SIDE))


def check_count(count: int) -> None:
    """Refuse a capture that is too long, before its photos are opened."""
    if count > MAX_PHOTOS:
        raise InputError(f"{count} photos is over the limit of {MAX_PHOTOS}")


def photo_folders(root: Path) -> list[Path]:
    """The usual folders of photos that `root` has, the largest photos first."""
    names = "images", *(f"images_{k}" for k in range(1, 33))
    return [root / name for name in names if (root / name).is_dir()]


def is_photo(path: Path) -> bool:
    """Whether it is an image file, and neither hidden nor one of instant-ngp's masks."""
    named = path.suffix.lower() in _SUFFIXES and not path.name.startswith((".", EXCLUSION))
    return named and path.is_file()


def photos_in(folder: Path) -> list[Path]:
    """In natural order."""
    return sorted(filter(is_photo, folder.glob("*")), key=lambda file: natural(file.name))


def natural(name: str) -> list[str | int]:
    """A key that sorts photo9 before photo10."""
    parts = re.split(r"([0-9]{1,30})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]
