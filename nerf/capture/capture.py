"""The capture type that every reader returns."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from nerf.capture.photo import Photo, remove_pixels
from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.up import estimate_up
from scene_search.geometry.worlds import Worlds
from scene_search.support.errors import InputError
from scene_search.support.identity import digest

# Limits that bound time and memory, chosen by hand. A training pixel takes four bytes.
MAX_PHOTOS = 20_000
MAX_TRAINING_PIXELS = 500_000_000
# What the default downscale leaves, chosen by hand. More gives detail only to a longer training.
_DEFAULT_PIXELS = 200_000_000
_DEFAULT_SIDE = 1600
_FISHEYE_GRID = 128  # a fisheye's model is checked at this many points each way; chosen by hand


@dataclass(frozen=True)
class Capture:
    """Photos and their cameras, in the capture's own world.

    Attributes:
        cameras: one for each photo, at the size it will be read.
        photos: their files.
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
        return estimate_up(self.cameras, np.array([photo.quarter_turns for photo in self.photos]))

    @property
    def pixel_count(self) -> int:
        """The number of pixels in all the photos, at the size they will be read."""
        return int(self.cameras.size.prod(axis=1).sum())

    def sources(self) -> dict[str, str]:
        """Return, by the path of each photo or video, a digest of its state and its masks'."""
        digests = {
            photo.path: digest(photo.path, photo.mask, photo.exclusion, photo.transparent)
            for photo in self.photos
        }
        if self.video:
            digests[self.video] = digest(self.video)
        return {str(path.resolve()): state for path, state in digests.items()}

    def digest(self) -> str:
        """Return a digest of everything that a training reads."""
        photos = list(self.sources().values())
        return digest(photos, self.cameras.arrays(), self.held_out, vars(self.worlds))

    def read(self, index: int) -> Array:
        """Return photo `index` at its camera's size, as (H, W, 4) uint8: see `Photo.read`."""
        camera = self.cameras[index]
        height, width = camera.shape
        rgba = self.photos[index].read((width, height))
        if camera.fisheye[0]:
            remove_pixels(rgba, _beyond_lens_model(camera), Image.Resampling.BILINEAR)
        return rgba

    def split(self, holdout: int = 0) -> tuple[Capture, Capture]:
        """Return the training and test photos: by its own split, or else every `holdout`-th."""
        if holdout < 0 or holdout == 1:
            raise InputError(f"holdout must be 0 (none) or at least 2, not {holdout}")
        test = self.held_out
        if holdout and not test.any():
            test = np.arange(len(self)) % holdout == 0
        return self[~test], self[test]

    def downscaled(self, factor: float) -> Capture:
        """Return the capture with its photos read `factor` times smaller."""
        if not factor >= 1:
            raise InputError(f"downscale must be at least 1, not {factor}")
        size = np.maximum(np.round(self.cameras.size / factor), 1)
        return replace(self, cameras=self.cameras.resized(size))

    def default_downscale(self) -> int:
        """Return the least whole factor that leaves as few pixels as minutes of training use."""
        by_total = math.sqrt(self.pixel_count / _DEFAULT_PIXELS)
        by_side = self.cameras.size.max() / _DEFAULT_SIDE
        return math.ceil(max(by_total, by_side))


def flatten(rgba: Array, background: Array) -> tuple[Array, Array]:
    """Composite a photo over a background.

    Args:
        rgba: (H, W, 4) uint8, as `Capture.read` gives it.
        background: (3,) a colour in 0..1.

    Returns:
        The colour, (H, W, 3) float32 in 0..1, and (H, W) bool: the pixels that no mask removes.
    """
    alpha = (rgba[..., 3:] - np.float32(1)).clip(0) / 254
    behind = background.astype(np.float32)
    color = behind + alpha * (rgba[..., :3] / np.float32(255) - behind)
    return color, rgba[..., 3] > 0


def check_count(count: int) -> None:
    """Raise InputError if `count` photos are too many. Readers ask before opening any."""
    if count > MAX_PHOTOS:
        raise InputError(f"{count} photos is over the limit of {MAX_PHOTOS}")


def _beyond_lens_model(camera: Cameras) -> Array:
    """Return a square grid of bools over one camera's image: where its lens model does not hold.

    Past the field that the model covers, a pixel's ray does not project back onto that pixel.
    """
    steps = slice(0, 1, _FISHEYE_GRID * 1j)
    rows, columns = np.mgrid[steps, steps]
    pixels = np.column_stack([columns.ravel(), rows.ravel()]) * camera.size
    reprojected, _ = camera.project(camera.positions + camera.directions(pixels))
    holds = np.abs(reprojected[0] - pixels).max(axis=1) < 1  # False for NaN too
    return ~holds.reshape(rows.shape)
