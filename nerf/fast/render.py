"""Rendering cameras from an octree."""

from typing import Any

import numpy as np

from nerf.fast import trace as t
from nerf.fast.octree import Octree
from nerf.fitting.rays import lens_grids, look
from nerf.kernels.simd import address, as_ints, kernel, lane, load4, offset, step, sum3
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.threads import cores, parallel

_SIDE = 8  # a group of rays is a square of pixels
_MEAN, _MIDDLE = t.USER, t.USER + 1  # a ray's sums of distance
_f = np.float32


def render(tree: Octree, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
    """Colour (N, H, W, 3), z-depth and opacity (N, H, W) for cameras in the tree's frame."""
    n, (height, width) = len(cameras), cameras.shape
    color = np.empty((n, height, width, 3), _f)
    depth, opacity = np.empty((n, height, width), _f), np.empty((n, height, width), _f)
    grids, vectors = lens_grids(cameras), np.zeros((n, 3, 4), _f)
    vectors[:, 0, :3], vectors[:, 1, :3] = cameras.positions, cameras.forward
    vectors[:, 2, :3] = background
    # Enough jobs to fill the cores, each short enough that Ctrl-C is prompt.
    parts = max(min(cores(), 4 * cores() // max(n, 1)), 1) * max(height * width >> 19, 1)

    def job(index: int) -> None:
        i, part = divmod(index, parts)
        field, out = (tree.cells, tree.leaves, tree.vertices), (color[i], depth[i], opacity[i])
        _render(*field, vectors[i], grids[i], *out, part, parts, t.workspace())

    parallel(job, range(n * parts))
    return color, depth, opacity


def ray_samples(tree: Octree, origin: Array, direction: Array) -> tuple[Array, Array]:
    """The distances (S,) and weights (S,) of one ray's samples."""
    work, ray = t.workspace(), np.array([[*origin, 0], [*direction, 0]], _f)
    count = _trace_one(tree.cells, tree.leaves, tree.vertices, ray, work)
    return work.ravel()[t.DISTANCE :][:count].copy(), work.ravel()[t.WEIGHT :][:count].copy()


@kernel
def _trace_one(cells: Array, leaves: int, vertices: Array, ray: Array, work: Array) -> Any:
    t.start(address(work), 0, load4(address(ray), 0), load4(address(ray), 4))
    return t.trace(address(work), 1, address(cells), leaves, address(vertices))


@kernel
def _render(
    cells: Array,
    leaves: int,
    vertices: Array,
    vectors: Array,
    grid: Array,
    color: Array,
    depth: Array,
    opacity: Array,
    part: int,
    parts: int,
    workspace: Array,
) -> None:
    """Fill every `parts`-th strip of one view."""
    work, (height, width), given = address(workspace), depth.shape, address(vectors)
    origin, forward, background = load4(given, 0), load4(given, 4), load4(given, 8)
    across, down = 1 / width, 1 / height
    for top in range(part * _SIDE, height, parts * _SIDE):
        rows = min(_SIDE, height - top)
        for left in range(0, width, _SIDE):
            columns = min(_SIDE, width - left)
            for y in range(rows):
                for x in range(columns):
                    u, v = (left + x + 0.5) * across, (top + y + 0.5) * down
                    ray = t.start(
                        work, y * columns + x, origin, look(address(grid), len(grid), u, v)
                    )
                    ray[_MEAN] = ray[_MIDDLE] = 0
            for s in range(
                t.trace(work, rows * columns, address(cells), leaves, address(vertices))
            ):
                _gather_distance(work, s)
            for y in range(rows):
                for x in range(columns):
                    ray = offset(work, t.RAY * (y * columns + x))
                    light = ray[t.LIGHT]
                    rgb = min(
                        max(load4(ray, t.COLOR) + t.beyond(ray, background) * light, 0.0), 1.0
                    )
                    for c in range(3):
                        color[top + y, left + x, c] = lane(rgb, c)
                    cosine = sum3(load4(ray, t.DIRECTION) * forward)
                    depth[top + y, left + x] = _distance(ray) * cosine
                    opacity[top + y, left + x] = 1 if light < t.CUTOFF else 1 - light


@step
def _gather_distance(work: Any, s: int) -> None:
    ray, distance = offset(work, as_ints(work)[t.RAY_OF + s]), work[t.DISTANCE + s]
    weight, behind = work[t.WEIGHT + s], work[t.BEHIND + s]
    ray[_MEAN] += weight * distance
    ray[_MIDDLE] += max(min(behind + weight, _f(0.75)) - max(behind, _f(0.25)), _f(0)) * distance


@step
def _distance(ray: Any) -> Any:
    """The mean distance over the middle half of a ray's light.

    That is smooth like a mean and, like a median, not dragged by haze in front or by a far wall
    behind an edge. A ray that is mostly clear has the plain mean, and an empty one infinity.
    """
    light = ray[t.LIGHT]
    if light < 0.5:
        return ray[_MIDDLE] / min(_f(0.75) - light, _f(0.5))
    return ray[_MEAN] / (_f(1) - light) if light < 1 - t.CUTOFF else _f(np.inf)
