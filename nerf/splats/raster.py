"""Drawing Gaussians: cull by chunk, project, sort by depth, and blend in bands."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy import float32
from scipy.spatial.transform import Rotation

from nerf.kernels.morton import morton
from nerf.splats.blending import draw_band
from nerf.splats.gaussians import LARGEST_VALUE, Gaussians
from nerf.splats.projection import (
    CHUNK,
    COLOR,
    COVARIANCE,
    GAUSSIAN_SIZE,
    OPACITY,
    POSITION,
    SPLAT_ROWS,
    SPLAT_SIZE,
    pack_view,
    project,
    view_axes,
)
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.identity import digest
from scene_search.support.threads import cores, parallel

# (3, 3) the column that holds each entry of a Gaussian's covariance.
_COVARIANCE_COLUMNS = COVARIANCE + np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])
_REACH = 3.4  # standard deviations: past sqrt(2 ln 255), even an opaque Gaussian is too faint

# Chosen by hand.
_CULLING_MARGIN = 3  # pixels around a view, into which the blur may spread a Gaussian
_BAND_PIXELS = 40_000  # whose planes stay in cache
_MOST_BANDS = 32  # about; each one reads the whole list of splats
_MOST_GAUSSIANS_IN_FLIGHT = 10_000_000  # over the views drawn at once, which bounds memory
_BLOCK = 1 << 16  # Gaussians whose covariances are worked out at once


class Sample(NamedTuple):
    """M of a rasteriser's Gaussians, in its units."""

    positions: Array  # (M, 3)
    covariances: Array  # (M, 3, 3)
    opacities: Array  # (M,)


class Rasteriser:
    """Renders Gaussians, which it holds in chunks of neighbours. A render changes nothing in it.

    Args:
        gaussians: in the world.
        chosen: (N,) the indices of those to draw.

    Attributes:
        centre, radius: in the world, of the sphere that holds half of them. Its own units make
            that the unit sphere, so that float32 is exact enough in any world.
        rows: (N, GAUSSIAN_SIZE) the Gaussians in those units, in the columns of `projection`.
    """

    def __init__(self, gaussians: Gaussians, chosen: Array) -> None:
        positions = gaussians.positions[chosen].astype(float)
        self.centre = np.median(positions, axis=0)
        positions -= self.centre
        self.radius = float(np.median(np.linalg.norm(positions, axis=1))) or 1.0
        positions /= self.radius
        in_cube = 0.999 * positions / (1 + np.abs(positions))
        order = np.argsort(morton(in_cube), kind="stable")

        self._sources = chosen[order]
        self._harmonics = np.ascontiguousarray(gaussians.harmonics, float32)
        self._antialiased = gaussians.antialiased
        self.rows = np.empty((len(chosen), GAUSSIAN_SIZE), float32)
        self.rows[:, POSITION : POSITION + 3] = positions[order]
        self.rows[:, OPACITY] = gaussians.opacities[self._sources]
        self.rows[:, COLOR : COLOR + 3] = gaussians.colors[self._sources]
        for first in range(0, len(chosen), _BLOCK):
            block = slice(first, first + _BLOCK)
            covariances = _covariances(gaussians, self._sources[block], self.radius)
            self.rows[block, COVARIANCE : COVARIANCE + 6] = covariances
        self._chunk_centres, self._chunk_halves = _chunk_boxes(self.rows)

    def digest(self) -> str:
        """Return a digest of everything that it draws."""
        shading = self._sources, self._harmonics, self._antialiased
        return digest(self.centre, self.radius, self.rows, shading)

    def sample(self, most: int) -> Sample:
        """Return at `most` so many of the Gaussians, evenly spread, in float64."""
        rows = self.rows[:: 1 + len(self.rows) // most].astype(float)
        positions = rows[:, POSITION : POSITION + 3]
        return Sample(positions, rows[:, _COVARIANCE_COLUMNS], rows[:, OPACITY])

    def to_world(self, points: Array) -> Array:
        """Return `points` (..., 3) of its own units in the world."""
        return self.centre + self.radius * points

    def render(self, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
        """Return colour (N, H, W, 3), z-depth (N, H, W) and opacity (N, H, W).

        Args:
            cameras: N pinholes of one size, in the world.
            background: (3,) the colour behind the Gaussians.
        """
        shape = (len(cameras), *cameras.shape)
        color = np.empty((*shape, 3), float32)
        depth = np.empty(shape, float32)
        opacity = np.empty(shape, float32)
        background = background.astype(float32)

        def draw(i: int, threads: int = 1) -> None:
            self._draw(cameras[i], background, (color[i], depth[i], opacity[i]), threads)

        if len(cameras) >= cores() and len(self.rows) * cores() < _MOST_GAUSSIANS_IN_FLIGHT:
            parallel(draw, range(len(cameras)))
        else:
            for i in range(len(cameras)):
                draw(i, cores())
        depth *= float32(self.radius)
        return color, depth, opacity

    def _draw(
        self, camera: Cameras, background: Array, layers: tuple[Array, Array, Array], threads: int
    ) -> None:
        """Fill one view's colour, depth in its own units, and opacity."""
        color, depth, opacity = layers
        splats, order = self._sorted_splats(camera, threads)
        row_spans = splats.view(np.int32)[order, SPLAT_ROWS]
        height, width = camera.shape
        band_height = max(_BAND_PIXELS // width, height // _MOST_BANDS, 1)
        band_height = min(band_height, math.ceil(height / threads))

        def draw_from(top: int) -> None:
            band = slice(top, top + band_height)
            band_layers = color[band], depth[band], opacity[band]
            draw_band(splats, order, row_spans, top, background, band_layers)

        _run_jobs(draw_from, range(0, height, band_height), threads)

    def _sorted_splats(self, camera: Cameras, threads: int) -> tuple[Array, Array]:
        """Return a table of one view's splats, and the rows that are in use from near to far."""
        origin = (camera.positions[0] - self.centre) / self.radius
        view = pack_view(camera, origin, self._antialiased)
        chunks = self._chunks_in_view(camera, origin)
        splats = np.empty((len(chunks) * CHUNK, SPLAT_SIZE), float32)
        keys = np.empty(len(chunks) * CHUNK, np.int64)

        def project_part(part: Array) -> Array:
            """Project `chunks[part]` into rows that no other part uses, and return their keys."""
            first = int(part[0]) * CHUNK if len(part) else 0
            end = project(
                self.rows, self._sources, self._harmonics, view, chunks[part], first, splats, keys
            )
            return keys[first:end]

        parts = np.array_split(np.arange(len(chunks)), threads)
        used_keys = np.concatenate(_run_jobs(project_part, parts, threads))
        used_keys.sort()
        return splats, used_keys.astype(np.int32)  # a key's low half is its row

    def _chunks_in_view(self, camera: Cameras, origin: Array) -> Array:
        """Return the chunks whose boxes reach inside all five planes that bound a view.

        A box's farthest reach along a normal is its centre's, plus its half sides times the sizes
        of the normal's components.
        """
        corners = np.array([np.zeros(2) - _CULLING_MARGIN, camera.size[0] + _CULLING_MARGIN])
        (left, top), (right, bottom) = (corners - camera.principal) / camera.focal
        inwards = [(1, 0, -left), (-1, 0, right), (0, 1, -top), (0, -1, bottom), (0, 0, 1)]
        normals = (inwards @ view_axes(camera)).T.astype(float32)
        centres = self._chunk_centres - origin.astype(float32)
        reach = centres @ normals + self._chunk_halves @ np.abs(normals)
        return np.flatnonzero((reach > 0).all(axis=1))


def _covariances(gaussians: Gaussians, indices: Array, radius: float) -> Array:
    """Return (M, 6) the upper triangles of some Gaussians' covariances, in units of `radius`."""
    axes = Rotation.from_quat(gaussians.rotations[indices], scalar_first=True).as_matrix()
    axes *= gaussians.scales[indices, None] / radius
    rows, columns = np.triu_indices(3)
    return (axes @ axes.transpose(0, 2, 1))[:, rows, columns].clip(-LARGEST_VALUE, LARGEST_VALUE)


def _chunk_boxes(rows: Array) -> tuple[Array, Array]:
    """Return the centres (C, 3) and half sides (C, 3) of boxes around the chunks of `rows`."""
    positions = rows[:, POSITION : POSITION + 3]
    reach = _REACH * np.sqrt(rows[:, _COVARIANCE_COLUMNS.diagonal()])
    starts = np.arange(0, len(rows), CHUNK)
    low = np.minimum.reduceat(positions - reach, starts)
    high = np.maximum.reduceat(positions + reach, starts)
    return (low + high) / 2, (high - low) / 2


def _run_jobs(job: Callable[[Any], Any], items: Iterable[Any], threads: int) -> list[Any]:
    """Return `job` of each item. With one thread it stays out of the pool, which it may be in."""
    return parallel(job, items) if threads > 1 else [job(item) for item in items]
