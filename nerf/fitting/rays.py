"""Training rays: every photo's pixels in one table, drawn where the error is."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from nerf.capture import Capture
from nerf.capture.capture import MAX_TRAINING_PIXELS, flatten
from nerf.fast.octree import morton
from nerf.fitting.frame import Frame, subject_distances
from nerf.kernels.simd import address, kernel, load4, offset, prefetch, step, store, sum3, vector
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.errors import InputError
from scene_search.support.threads import parallel

# A drawn ray's 16 floats. Colour is premultiplied, with alpha in its fourth lane.
ORIGIN, DIRECTION, TARGET, SUBJECT, PIXEL_ANGLE, PHOTO, TILE = 0, 4, 8, 12, 13, 14, 15

_TILE = 16  # side of the squares of pixels whose error is tracked
_KNOTS = 33  # a lens is this many directions each way, interpolated between


def lens_grids(cameras: Cameras) -> Array:
    """(N, K, K, 4) float32 directions spanning each image, so kernels need no lens model."""
    knots = 2 if cameras.pinhole else _KNOTS
    corners = np.mgrid[0 : 1 : knots * 1j, 0 : 1 : knots * 1j][::-1].reshape(2, -1).T
    directions = cameras.directions(corners * cameras.size[:, None])
    if cameras.fisheye.any():  # even steps in angle interpolate well; those on a plane do not
        directions[cameras.fisheye] /= np.linalg.norm(directions[cameras.fisheye], axis=-1)[
            ..., None
        ]
    padded = np.pad(directions, [(0, 0), (0, 0), (0, 1)]).astype(np.float32)
    return padded.reshape(len(cameras), knots, knots, 4)


@step
def between(grid: Any, knots: int, x: float, y: float) -> Any:
    """The bilinear value at (x, y), each from 0 to 1, of a (knots, knots, 4) grid."""
    x, y = x * (knots - 1), y * (knots - 1)
    column, row = min(int(x), knots - 2), min(int(y), knots - 2)
    at = offset(grid, 4 * (row * knots + column))
    top = load4(at, 0) + (load4(at, 4) - load4(at, 0)) * (x - column)
    at = offset(at, 4 * knots)
    bottom = load4(at, 0) + (load4(at, 4) - load4(at, 0)) * (x - column)
    return top + (bottom - top) * (y - row)


@step
def look(grid: Any, knots: int, x: float, y: float) -> Any:
    """The unit direction at (x, y), as fractions of the image, in one of `lens_grids`."""
    direction = between(grid, knots, x, y)
    return direction * (np.float32(1) / np.sqrt(sum3(direction * direction)))


class Rays:
    """The pixels of a capture as rays in a field's frame.

    Attributes:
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
        loaded = parallel(lambda i: self._load(capture, i, starts[i]), range(len(capture)))
        thumbnails, clear, colors, tiles = zip(*loaded, strict=True)
        self._tiles = np.concatenate(tiles)
        if not len(self._tiles):
            raise InputError("the masks hide every pixel of every photo")
        self.transparent = bool(np.mean(clear) > 1e-3)
        self.background = np.ones(3) if self.transparent else np.mean(colors, axis=0)

        distances = subject_distances(capture.cameras, list(thumbnails))
        self.frame = frame or Frame.around(capture.cameras, distances, capture.up)
        self.cameras = self.frame.cameras(capture.cameras)
        self.distances = distances / self.frame.scale
        self._grids = lens_grids(self.cameras)
        self._layout = np.ascontiguousarray(np.column_stack([starts[:-1], sizes]))
        angle, zero = 1 / self.cameras.focal.mean(axis=1), np.zeros(len(capture))
        photos = np.column_stack([self.cameras.positions, zero, self.distances, angle, zero, zero])
        self._photos = np.ascontiguousarray(photos, np.float32)
        self.feedback = np.tile(np.array([0, 0, 0, 0.01], np.float32), (len(self._tiles), 1))
        self._pool = np.arange(len(self._tiles), dtype=np.int32)

    def _load(self, capture: Capture, index: int, start: int) -> tuple[Array, float, Array, Array]:
        rgba = capture.read(index)
        self.pixels[start : start + rgba.size // 4] = rgba.reshape(-1, 4)
        small = np.asarray(Image.fromarray(rgba).reduce(max(max(rgba.shape) // 48, 1)))
        color, counted = flatten(small, np.ones(3))
        used = Image.fromarray((rgba[..., 3] > 0).astype(np.float32)).reduce(_TILE)
        rows, columns = np.nonzero(np.asarray(used))
        tiles = np.column_stack([np.full_like(rows, index), columns * _TILE, rows * _TILE])
        sparse = rgba[::4, ::4, 3]
        clear = float(((sparse > 0) & (sparse < 128)).mean())
        mean = (color * counted[..., None]).sum(axis=(0, 1)) / max(counted.sum(), 1)
        return color.mean(axis=-1), clear, mean, tiles.astype(np.int32, order="C")

    def focus(self, share: float) -> None:
        """Draw `share` of the rays by their tiles' error, and order tiles by what they show."""
        order = np.argsort(morton(self.feedback[:, :3])).astype(np.int32)
        error = np.sqrt(self.feedback[order, 3], dtype=float) + 1e-6
        edges = np.cumsum(1 - share + share * error / error.mean()) * 6
        self._pool = np.repeat(order, np.diff(edges.astype(int), prepend=0))

    def draw(self, count: int, rng: np.random.Generator, part: int = 0, parts: int = 1) -> Array:
        """(count, 16) float32 random rays, less any that a mask removes.

        They come from one of `parts` equal parts of the tiles. After `focus`, a part's rays end
        in one region of the scene, whose cells then stay in cache.
        """
        out = np.empty((count, 16), np.float32)
        places = (part + rng.random(count)) * (len(self._pool) / parts)
        chosen = self._pool.take(places.astype(int), mode="clip")
        spots = rng.integers(_TILE * _TILE, size=count)
        tables = self._tiles, self._layout, self._photos, self._grids, self.pixels
        return out[: _draw(chosen, spots, *tables, out)]


@kernel
def _draw(
    chosen: Array,
    spots: Array,
    tiles: Array,
    layout: Array,
    photos: Array,
    grids: Array,
    pixels: Array,
    out: Array,
) -> int:
    count, knots, ahead = 0, grids.shape[1], 12
    for i in range(len(chosen)):
        prefetch(address(tiles), 3 * chosen[min(i + 2 * ahead, len(chosen) - 1)])
        soon = min(i + ahead, len(chosen) - 1)
        prefetch(address(pixels), 4 * _pixel(tiles, layout, chosen[soon], spots[soon])[3])
        photo, x, y, at = _pixel(tiles, layout, chosen[i], spots[i])
        width, height = layout[photo, 1], layout[photo, 2]
        if x >= width or y >= height or not pixels[at, 3]:
            continue
        ray = offset(address(out), 16 * count)
        count += 1
        grid = offset(address(grids), 4 * knots * knots * photo)
        alpha = (pixels[at, 3] - 1) / 254
        color = vector((pixels[at, 0], pixels[at, 1], pixels[at, 2], 255)) * (alpha / 255)
        store(ray, ORIGIN, load4(address(photos), 8 * photo))
        store(ray, DIRECTION, look(grid, knots, (x + 0.5) / width, (y + 0.5) / height))
        store(ray, TARGET, color)
        store(ray, SUBJECT, vector((photos[photo, 4], photos[photo, 5], photo, chosen[i])))
    return count


@step
def _pixel(tiles: Array, layout: Array, tile: int, spot: int) -> tuple[int, int, int, int]:
    """The photo, column, row and place in the pixel table of a spot in a tile."""
    photo, x, y = tiles[tile, 0], tiles[tile, 1] + spot % _TILE, tiles[tile, 2] + spot // _TILE
    return photo, x, y, layout[photo, 0] + y * layout[photo, 1] + x
