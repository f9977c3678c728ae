"""The capture type that every reader returns, and the decoding of its photos."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from scene_search.cameras import Array, Cameras
from scene_search.errors import InputError
from scene_search.images import open_image, to_srgb
from scene_search.up import estimate_up
from scene_search.worlds import Worlds

MAX_PHOTOS = 20_000
MAX_TRAINING_PIXELS = 500_000_000
_AUTO_PIXELS, _AUTO_SIDE = 200_000_000, 1600
_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".heic", ".heif", ".avif"}
_QUARTER_TURNS = {6: 1, 3: 2, 8: 3}  # by EXIF orientation


@dataclass(frozen=True)
class Photo:
    """A photo's files.

    Attributes:
        mask: an image whose zero pixels are ignored.
        exclusion: an image whose non-zero pixels are ignored, as instant-ngp has it.
        transparent: an 8-bit grey level that stands for empty space.
        quarter_turns: clockwise turns that show the stored pixels upright.
    """

    path: Path
    size: tuple[int, int]
    quarter_turns: int = 0
    mask: Path | None = None
    exclusion: Path | None = None
    transparent: int | None = None

    @classmethod
    def open(cls, path: Path) -> Photo:
        """Read the file's header alone."""
        with open_image(path) as image:
            # Image.getexif, unlike the PNG plugin's, does not decode the pixels.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            return cls(path, image.size, _QUARTER_TURNS.get(orientation, 0))

    def read(self, size: tuple[int, int]) -> Array:
        """(H, W, 4) uint8: the stored pixels, never rotated, at (width, height).

        Alpha is straight and runs from 1 to 255, which leaves 0 for pixels that a mask removes.
        """
        with open_image(self.path) as file:
            file.draft(None, (2 * size[0], 2 * size[1]))
            image = to_srgb(file)
            if self.transparent is not None:
                keyed = np.array(image.convert("RGBA"))
                keyed[(keyed[..., :3] == self.transparent).all(axis=-1), 3] = 0
                image = Image.fromarray(keyed)
            rgba = np.array(image.resize(size, Image.Resampling.BOX).convert("RGBA"))
        np.maximum(rgba[..., 3], 1, out=rgba[..., 3])
        for path, ignore_set in ((self.mask, False), (self.exclusion, True)):
            if path:
                with open_image(path) as mask:
                    if abs(math.log(mask.width / mask.height * size[1] / size[0])) > 0.1:
                        raise InputError(f"the mask is not the shape of {self.path.name}")
                    ignored = np.asarray(mask.convert("RGB")).any(axis=-1) == ignore_set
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
    """

    cameras: Cameras
    photos: tuple[Photo, ...]
    held_out: Array
    worlds: Worlds = field(default_factory=Worlds)
    offered: int | None = None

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


def photos_in(folder: Path) -> list[Path]:
    """In natural order, without hidden files."""
    files = (f for f in folder.glob("*") if f.suffix.lower() in _SUFFIXES and f.is_file())
    return sorted((f for f in files if not f.name.startswith(".")), key=lambda f: natural(f.name))


def natural(name: str) -> list[str | int]:
    """A key that sorts photo9 before photo10."""
    parts = re.split(r"([0-9]{1,30})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]
