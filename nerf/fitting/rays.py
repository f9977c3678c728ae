"""Training rays: every photo's pixels in one table, drawn where the error is."""

from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from nerf.cancelling import cancellable_parallel
from nerf.capture import Capture
from nerf.capture.capture import MAX_TRAINING_PIXELS, flatten
from nerf.fitting.frame import Frame, subject_distances
from nerf.kernels.compiling import kernel, step
from nerf.kernels.lenses import direction_at, lens_grids
from nerf.kernels.morton import morton
from nerf.kernels.simd import address, load4, offset, prefetch, store, vector
from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError
from scene_search.support.progress import check_cancelled

# Columns of a drawn ray's 16 floats. The first three are vectors of four.
ORIGIN = 0
DIRECTION = 4  # of unit length
TARGET = 8  # the pixel's premultiplied colour, and its alpha
SUBJECT = 12  # the distance from the camera to its subject
PIXEL_ANGLE = 13  # radians that a pixel spans
PHOTO = 14
TILE = 15  # its row of `Rays.feedback`

# Chosen by hand.
_TILE_SIDE = 16  # of the squares of pixels whose error is tracked; larger ones focus less sharply
_FIRST_ERROR = 0.01  # a tile's squared error until it is measured
_SLOTS_PER_TILE = 6  # in the pool, on average; more follow the errors more finely
_THUMBNAIL_SIDE = 48  # roughly, of the copies that give the subject's distance and the background
_LEAST_CLEAR_SHARE = 1e-3  # of all pixels, for the photos to count as transparent
_PREFETCH_RAYS = 12  # how far ahead a pixel starts loading


class _Summary(NamedTuple):
    """What is noted about a photo as it is read."""

    thumbnail: Array  # (h, w) grey
    clear_share: float  # of its pixels
    mean_color: Array  # (3,) of the pixels that are not masked
    tiles: Array  # (T, 3) int32 photo, left and top of each tile that is not wholly masked


class Rays:
    """The pixels of a capture, as rays in a field's frame.

    Args:
        capture: the photos to train on, at the size to train at.
        frame: the field's. By default, a new one around the cameras and their subject.

    Attributes:
        pixels: (P, 4) uint8 every photo as `Capture.read` gives it, one after another.
        cameras: in the frame.
        distances: (N,) from each camera to its subject, in the frame.
        transparent: whether the photos have an alpha channel that marks empty space.
        background: (3,) the colour seen where a ray leaves the field.
        feedback: (tiles, 4) for trainers to update: a point that each tile of pixels shows, and
            its recent squared error.
    """

    def __init__(self, capture: Capture, frame: Frame | None = None) -> None:
        sizes = capture.cameras.size
        starts = np.concatenate([[0], np.cumsum(sizes.prod(axis=1))])
        if starts[-1] > MAX_TRAINING_PIXELS:
            raise InputError(
                f"{starts[-1] / 1e6:.0f} million pixels is over the training limit of "
                f"{MAX_TRAINING_PIXELS // 10**6} million; use a larger downscale, or none"
            )
        self.pixels = np.empty((starts[-1], 4), np.uint8)
        self._layout = np.ascontiguousarray(np.column_stack([starts[:-1], sizes]))
        summaries = cancellable_parallel(partial(self._read_photo, capture), range(len(capture)))
        self._tiles = np.concatenate([photo.tiles for photo in summaries])
        if not len(self._tiles):
            raise InputError("the masks hide every pixel of every photo")
        clear_share = np.mean([photo.clear_share for photo in summaries])
        mean_color = np.mean([photo.mean_color for photo in summaries], axis=0)
        self.transparent = bool(clear_share > _LEAST_CLEAR_SHARE)
        self.background = np.ones(3) if self.transparent else mean_color

        distances = subject_distances(capture.cameras, [photo.thumbnail for photo in summaries])
        check_cancelled()
        self.frame = frame or Frame.around(capture.cameras, distances, capture.up)
        self.cameras = self.frame.cameras(capture.cameras)
        self.distances = distances / self.frame.scale
        self._grids = lens_grids(self.cameras)
        self._photos = np.zeros((len(capture), 8), np.float32)
        self._photos[:, :3] = self.cameras.positions
        self._photos[:, 4] = self.distances
        self._photos[:, 5] = 1 / self.cameras.focal.mean(axis=1)

        self.feedback = np.zeros((len(self._tiles), 4), np.float32)
        self.feedback[:, 3] = _FIRST_ERROR
        self._pool = np.arange(len(self._tiles), dtype=np.int32)

    def focus(self, share: float) -> None:
        """Draw `share` of later rays by their tiles' error, and order tiles by what they show.

        Rays are drawn evenly from a pool of tiles. This refills the pool, in the Morton order of
        the points in `feedback`, repeating each tile in proportion to its chance.
        """
        order = np.argsort(morton(self.feedback[:, :3])).astype(np.int32)
        error = np.sqrt(self.feedback[order, 3], dtype=float) + 1e-6
        chances = 1 - share + share * error / error.mean()
        ends = (np.cumsum(chances) * _SLOTS_PER_TILE).astype(int)
        self._pool = np.repeat(order, np.diff(ends, prepend=0))

    def draw(self, count: int, rng: np.random.Generator, part: int = 0, parts: int = 1) -> Array:
        """Return (R, 16) float32 random rays, in this module's columns.

        Args:
            count: how many to try. Those that are masked or outside their photo are left out.
            rng: the source of randomness.
            part, parts: draw from this one of so many equal parts of the tiles. After `focus`, a
                part's rays end in one region of the scene, whose cells then stay in cache.
        """
        slots = (part + rng.random(count)) * (len(self._pool) / parts)
        chosen = self._pool.take(slots.astype(int), mode="clip")
        spots = rng.integers(_TILE_SIDE * _TILE_SIDE, size=count)
        rays = np.empty((count, 16), np.float32)
        drawn = _fill_rays(
            chosen, spots, self._tiles, self._layout, self._photos, self._grids, self.pixels, rays
        )
        return rays[:drawn]

    def _read_photo(self, capture: Capture, index: int) -> _Summary:
        rgba = capture.read(index)
        start = self._layout[index, 0]
        self.pixels[start : start + rgba.size // 4] = rgba.reshape(-1, 4)
        return _summarise(rgba, index)


def _summarise(rgba: Array, index: int) -> _Summary:
    """Describe photo `index` from its pixels (H, W, 4), in which an alpha of 0 means masked."""
    shrink = max(max(rgba.shape) // _THUMBNAIL_SIDE, 1)
    color, counted = flatten(np.asarray(Image.fromarray(rgba).reduce(shrink)), np.ones(3))
    mean_color = (color * counted[..., None]).sum(axis=(0, 1)) / max(counted.sum(), 1)

    some_alphas = rgba[::4, ::4, 3]
    clear_share = float(((some_alphas > 0) & (some_alphas < 128)).mean())

    unmasked = Image.fromarray((rgba[..., 3] > 0).astype(np.float32))
    rows, columns = np.nonzero(np.asarray(unmasked.reduce(_TILE_SIDE)))
    tiles = np.column_stack([np.full_like(rows, index), columns * _TILE_SIDE, rows * _TILE_SIDE])
    return _Summary(color.mean(axis=-1), clear_share, mean_color, tiles.astype(np.int32, order="C"))


@kernel
def _fill_rays(
    chosen: Array,
    spots: Array,
    tiles: Array,
    layout: Array,
    photos: Array,
    grids: Array,
    pixels: Array,
    rays: Array,
) -> int:
    """Write the ray of each chosen pixel that is usable, and return how many that was.

    Random pixels are almost never in cache, and finding one takes two dependent loads. So the loop
    prefetches the tile of a ray far ahead, and the pixel of one half as far ahead.

    Args:
        chosen: (R,) rows of `tiles`.
        spots: (R,) a pixel of each, counted row by row.
        tiles: (T, 3) photo, left and top.
        layout: (N, 3) each photo's start in `pixels`, width and height.
        photos: (N, 8) each camera's position from 0, subject distance at 4 and pixel angle at 5.
        grids: (N, K, K, 4) their `lens_grids`.
        pixels: (P, 4) RGBA. An alpha of 0 is masked, and 1 to 255 run from clear to opaque.
        rays: (R, 16) the output.
    """
    knots = grids.shape[1]
    last = len(chosen) - 1
    count = 0
    for i in range(len(chosen)):
        prefetch(address(tiles), 3 * chosen[min(i + 2 * _PREFETCH_RAYS, last)])
        soon = min(i + _PREFETCH_RAYS, last)
        prefetch(address(pixels), 4 * _locate_pixel(tiles, layout, chosen[soon], spots[soon])[3])

        photo, x, y, at = _locate_pixel(tiles, layout, chosen[i], spots[i])
        width = layout[photo, 1]
        height = layout[photo, 2]
        if x >= width or y >= height or not pixels[at, 3]:
            continue
        ray = offset(address(rays), 16 * count)
        count += 1
        grid = offset(address(grids), 4 * knots * knots * photo)
        alpha = (pixels[at, 3] - 1) / 254
        color = vector((pixels[at, 0], pixels[at, 1], pixels[at, 2], 255)) * (alpha / 255)
        store(ray, ORIGIN, load4(address(photos), 8 * photo))
        store(ray, DIRECTION, direction_at(grid, knots, (x + 0.5) / width, (y + 0.5) / height))
        store(ray, TARGET, color)
        store(ray, SUBJECT, vector((photos[photo, 4], photos[photo, 5], photo, chosen[i])))
    return count


@step
def _locate_pixel(tiles: Array, layout: Array, tile: int, spot: int) -> tuple[int, int, int, int]:
    """Return the photo, column, row and place in the pixel table of a spot in a tile."""
    photo = tiles[tile, 0]
    x = tiles[tile, 1] + spot % _TILE_SIDE
    y = tiles[tile, 2] + spot // _TILE_SIDE
    return photo, x, y, layout[photo, 0] + y * layout[photo, 1] + x
