"""Rendering cameras from an octree."""

from typing import Any

import numpy as np
from numpy import float32

from nerf.fast import trace
from nerf.fast.octree import Octree
from nerf.kernels.compiling import kernel, step
from nerf.kernels.lenses import direction_at, lens_grids
from nerf.kernels.simd import address, lane, load4, offset, sum3
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.threads import cores, parallel

_TILE_SIDE = 8  # a square of pixels is one group of `trace.GROUP` rays

# Chosen by hand: enough jobs to fill the cores, each short enough that Ctrl-C is prompt.
_JOBS_PER_CORE = 4
_PIXELS_PER_JOB = 1 << 19

# A ray's sums of distance times weight: over all its light, and over the middle half of it.
_DISTANCE_SUM = trace.USER
_MIDDLE_SUM = trace.USER + 1


def render(tree: Octree, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
    """Return colour (N, H, W, 3), z-depth (N, H, W) and opacity (N, H, W).

    Args:
        tree: what to render.
        cameras: N of one size, in the tree's frame.
        background: (3,) the colour where a ray leaves the tree.
    """
    count = len(cameras)
    height, width = cameras.shape
    color = np.empty((count, height, width, 3), float32)
    depth = np.empty((count, height, width), float32)
    opacity = np.empty((count, height, width), float32)
    grids = lens_grids(cameras)
    vectors = np.zeros((count, 3, 4), float32)
    vectors[:, 0, :3] = cameras.positions
    vectors[:, 1, :3] = cameras.forward
    vectors[:, 2, :3] = background
    cores_per_view = max(min(cores(), _JOBS_PER_CORE * cores() // max(count, 1)), 1)
    parts = cores_per_view * max(height * width // _PIXELS_PER_JOB, 1)

    def render_part(job: int) -> None:
        i, part = divmod(job, parts)
        _render_strips(
            tree.cells,
            tree.leaves,
            tree.vertices,
            vectors[i],
            grids[i],
            color[i],
            depth[i],
            opacity[i],
            part,
            parts,
            trace.workspace(),
        )

    parallel(render_part, range(count * parts))
    return color, depth, opacity


def ray_samples(tree: Octree, origin: Array, direction: Array) -> tuple[Array, Array]:
    """Return the distances (S,) and weights (S,) of one ray's samples.

    Args:
        tree: what to trace it through.
        origin, direction: (3,) in the tree's frame; the direction has unit length.
    """
    workspace = trace.workspace()
    ray = np.array([[*origin, 0], [*direction, 0]], float32)
    count = _trace_one(tree.cells, tree.leaves, tree.vertices, ray, workspace)
    log = workspace.ravel()
    return log[trace.DISTANCE :][:count].copy(), log[trace.WEIGHT :][:count].copy()


@kernel
def _trace_one(cells: Array, leaves: int, vertices: Array, ray: Array, workspace: Array) -> Any:
    """Trace `ray` (2, 4), an origin and a direction, as a group of one. Count its samples."""
    work = address(workspace)
    trace.start_ray(work, 0, load4(address(ray), 0), load4(address(ray), 4))
    return trace.trace_group(work, 1, address(cells), leaves, address(vertices))


@kernel
def _render_strips(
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
    """Render some strips of one view, a square tile at a time.

    A tile's rays cross nearly the same cells, so most of what one loads is in cache for the rest.
    Jobs take alternate strips, which shares out the costly parts of a view evenly.

    Args:
        cells, leaves, vertices: the octree's.
        vectors: (3, 4) the camera's position, its forward direction, and the background.
        grid: (K, K, 4) its `lens_grids`.
        color, depth, opacity: the outputs, (H, W, 3), (H, W) and (H, W).
        part, parts: render strip `part`, and every `parts`-th after it.
        workspace: the calling thread's.
    """
    work = address(workspace)
    height, width = depth.shape
    origin = load4(address(vectors), 0)
    forward = load4(address(vectors), 4)
    background = load4(address(vectors), 8)
    pixel_width = 1 / width
    pixel_height = 1 / height
    for top in range(part * _TILE_SIDE, height, parts * _TILE_SIDE):
        rows = min(_TILE_SIDE, height - top)
        for left in range(0, width, _TILE_SIDE):
            columns = min(_TILE_SIDE, width - left)
            for y in range(rows):
                for x in range(columns):
                    u = (left + x + 0.5) * pixel_width
                    v = (top + y + 0.5) * pixel_height
                    direction = direction_at(address(grid), len(grid), u, v)
                    ray = trace.start_ray(work, y * columns + x, origin, direction)
                    ray[_DISTANCE_SUM] = 0
                    ray[_MIDDLE_SUM] = 0

            rays = rows * columns
            samples = trace.trace_group(work, rays, address(cells), leaves, address(vertices))
            for sample in range(samples):
                _add_distance(work, sample)

            for y in range(rows):
                for x in range(columns):
                    ray = offset(work, trace.RAY_SIZE * (y * columns + x))
                    light = ray[trace.LIGHT]
                    rgb = load4(ray, trace.COLOR) + trace.color_beyond(ray, background) * light
                    rgb = min(max(rgb, 0.0), 1.0)
                    for c in range(3):
                        color[top + y, left + x, c] = lane(rgb, c)
                    cosine = sum3(load4(ray, trace.DIRECTION) * forward)
                    depth[top + y, left + x] = _surface_distance(ray) * cosine
                    opacity[top + y, left + x] = 1 if light < trace.CUTOFF else 1 - light


@step
def _add_distance(work: Any, sample: int) -> None:
    """Add a logged sample to its ray's two sums of distance."""
    ray = trace.ray_of(work, sample)
    distance = work[trace.DISTANCE + sample]
    weight = work[trace.WEIGHT + sample]
    behind = work[trace.BEHIND + sample]
    ray[_DISTANCE_SUM] += weight * distance
    middle_weight = min(behind + weight, float32(0.75)) - max(behind, float32(0.25))
    ray[_MIDDLE_SUM] += max(middle_weight, float32(0)) * distance


@step
def _surface_distance(ray: Any) -> Any:
    """Return the mean distance over the middle half of a ray's light.

    That is smooth like a mean and, like a median, not dragged by haze in front or by a far wall
    behind an edge. A ray that is mostly clear has the plain mean, and an empty one infinity.
    """
    light = ray[trace.LIGHT]
    if light < 0.5:
        return ray[_MIDDLE_SUM] / min(float32(0.75) - light, float32(0.5))
    if light < 1 - trace.CUTOFF:
        return ray[_DISTANCE_SUM] / (float32(1) - light)
    return float32(np.inf)
