"""Sampling any radiance function into an octree."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial import KDTree

from nerf.fast import tables
from nerf.fast.field import FastField
from nerf.fast.growth import first_tree
from nerf.fast.learn import Loss, Steps, learn
from nerf.fast.octree import Octree
from nerf.fast.refining import refined
from nerf.fast.trace import COLOR_RANGE
from nerf.fitting import rays
from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.support.progress import check_cancelled
from scene_search.support.threads import cores, parallel

# Points (M, 3) and unit directions (M, 3) to colour (M, 3) and density (M,).
Radiance = Callable[[Array, Array], tuple[Array, Array]]

# Chosen by hand.
_CHUNK = 1 << 15  # points given to the radiance function at once
_FIRST_ANGLE = 0.12  # radians across a leaf of the first tree; less finds thinner things
_MOST_SPLITS = 10  # rounds of them
_LEAST_SPLIT_SHARE = 0.02  # of the leaves; a round that could split fewer is the last
# The optical thickness across a leaf is held within these, so that log density interpolates well.
_THINNEST = 1e-3
_THICKEST = 30
_LEAST_THICKNESS = 0.01  # for a leaf to stay
_INNER_PROBES = 2  # random points tried in a leaf whose corners are clear
_RAYS_PER_LEAF = 2  # that find which leaves the cameras see; more miss fewer
_LEAST_RAYS = 200_000
_WIDTH_PRIORITY = 1e-3  # what a square pixel of a leaf adds to its weight, in the order to split
_VIEWS = 4  # directions from which each vertex's colour is sampled
_VIEW_RIDGE = 0.05  # the penalty on view dependence; more flattens highlights


def bake(radiance: Radiance, cameras: Cameras, distances: Array, leaves: int) -> FastField:
    """Return a `fast` field that looks like a radiance function from some cameras.

    Each round samples density at the vertices, and traces the cameras' rays through the result.
    Leaves that are clear or hidden are dropped, and the rest are split until they are a pixel
    wide. Colour is sampled last. A `Monitor` can cancel it.

    Args:
        radiance: the function, in the frame.
        cameras: N, in the frame.
        distances: (N,) from each camera to its subject.
        leaves: about the most that the field may have.
    """
    rng = np.random.default_rng(0)
    tree = first_tree(cameras, distances, _FIRST_ANGLE)
    for splits in range(_MOST_SPLITS + 1):
        density = _fill_density(tree, radiance)
        _gather_statistics(tree, cameras, rng)
        check_cancelled()
        keep = _visible_leaves(tree, density, radiance, rng)
        if not keep.any():
            break
        split = _leaves_to_split(tree, keep, leaves) if splits < _MOST_SPLITS else None
        tree = refined(tree, keep, split)
        if split is None:
            break
    _fill_color(tree, radiance, cameras)
    field = FastField(tree)
    field.round_off()
    return field


def _chunks(count: int) -> Iterator[slice]:
    """Yield slices that cover `count` points, checking for cancelling before each."""
    for first in range(0, count, _CHUNK):
        check_cancelled()
        yield slice(first, first + _CHUNK)


def _density_at(radiance: Radiance, points: Array) -> Array:
    """Return (M,) the density at `points` (M, 3), which no direction should change."""
    density = np.empty(len(points), np.float32)
    directions = np.broadcast_to([0.0, 0, -1], points.shape)
    for chunk in _chunks(len(points)):
        _, density[chunk] = radiance(points[chunk], directions[chunk])
    return density


def _fill_density(tree: Octree, radiance: Radiance) -> Array:
    """Set the vertices' log density, and return (V,) the density as it was sampled."""
    density = _density_at(radiance, tree.positions())
    sides = np.full(len(tree.vertices), 2.0, np.float32)  # of the smallest leaf at each vertex
    np.minimum.at(sides, tree.corners, 2 * tree.leaf_cells[:, tables.HALF_SIDE, None])
    thickness = np.clip(density * sides, _THINNEST, _THICKEST)
    tree.vertices[:, tables.DENSITY] = np.log(thickness / sides)
    return density


def _gather_statistics(tree: Octree, cameras: Cameras, rng: np.random.Generator) -> None:
    """Fill the leaves' statistics, by learning from random rays with steps of zero."""
    rays_per_camera = max(_RAYS_PER_LEAF * tree.leaves, _LEAST_RAYS) // len(cameras) + 1

    def trace_cameras(job: tuple[Array, np.random.Generator]) -> None:
        numbers, job_rng = job
        unused_feedback = np.zeros((1, 4), np.float32)
        for camera in cameras[numbers]:
            batch = _random_rays(camera, rays_per_camera, job_rng)
            learn(tree, batch, np.zeros(3), Loss(), Steps(), unused_feedback)

    parts = np.array_split(np.arange(len(cameras)), cores())
    parallel(trace_cameras, zip(parts, rng.spawn(cores()), strict=True))


def _random_rays(camera: Cameras, count: int, rng: np.random.Generator) -> Array:
    """Return (count, 16) rays of one camera, laid out as `Rays.draw` does but with no pixels."""
    directions = camera.directions(rng.random((count, 2)) * camera.size)[0]
    batch = np.zeros((count, 16), np.float32)
    batch[:, rays.ORIGIN : rays.ORIGIN + 3] = camera.positions
    batch[:, rays.DIRECTION : rays.DIRECTION + 3] = unit(directions)
    batch[:, rays.SUBJECT] = 1
    batch[:, rays.PIXEL_ANGLE] = 1 / camera.focal.mean()
    return batch


def _visible_leaves(
    tree: Octree, density: Array, radiance: Radiance, rng: np.random.Generator
) -> Array:
    """Return (leaves,) bool: which are reached by a ray, and not clear. `density` is (V,)."""
    centres = tree.leaf_cells[:, tables.BOX : tables.BOX + 3]
    halves = tree.leaf_cells[:, tables.HALF_SIDE]
    reached = tree.leaf_cells[:, tables.TOTAL_WEIGHT] > 0
    densest = density[tree.corners].max(axis=1)
    # A thin surface can pass between a leaf's corners, so look inside as well.
    clear = np.flatnonzero(reached & (2 * halves * densest < _LEAST_THICKNESS))
    for _ in range(_INNER_PROBES):
        inside = centres[clear] + halves[clear, None] * rng.uniform(-1, 1, (len(clear), 3))
        densest[clear] = np.maximum(densest[clear], _density_at(radiance, inside))
    return reached & (2 * halves * densest >= _LEAST_THICKNESS)


def _leaves_to_split(tree: Octree, keep: Array, most_leaves: int) -> Array | None:
    """Return (leaves,) bool: the most seen of the kept leaves that are wider than a pixel.

    The result is None if too few need splitting, or if there is room for too few.
    """
    cells = tree.leaf_cells
    weight = cells[:, tables.TOTAL_WEIGHT]
    pixels = 2 * cells[:, tables.HALF_SIDE] * weight / (cells[:, tables.FOOTPRINT] + 1e-30)
    priority = np.where(keep & (pixels > 1), weight + _WIDTH_PRIORITY * pixels**2, 0)
    kept = int(keep.sum())
    count = min((most_leaves - kept) // 7, int(np.count_nonzero(priority)))
    if count < _LEAST_SPLIT_SHARE * kept:
        return None
    split = np.zeros_like(keep)
    split[np.argpartition(-priority, count - 1)[:count]] = True
    return split


def _fill_color(tree: Octree, radiance: Radiance, cameras: Cameras) -> None:
    """Fit each vertex's colour to what a few far-apart cameras would see there.

    The renderer's squashing is undone, which leaves a raw colour that should be linear in
    direction. Ridge regression gives its four coefficients for each channel.
    """
    viewpoints = _far_apart(cameras.positions, _VIEWS)
    ridge = np.diag([0, _VIEW_RIDGE, _VIEW_RIDGE, _VIEW_RIDGE])
    positions = tree.positions()
    for chunk in _chunks(len(positions)):
        points = positions[chunk]
        directions = unit(points[:, None] - viewpoints)  # (M, views, 3)
        colors = np.stack([radiance(points, d)[0] for d in directions.swapaxes(0, 1)], axis=1)
        squashed = (colors.clip(0, 1) - 0.5) / COLOR_RANGE
        raw = squashed / np.sqrt(1 - squashed**2)
        basis = np.insert(directions, 0, 1, axis=2)  # (M, views, 4)
        transposed = basis.swapaxes(1, 2)
        coefficients = np.linalg.solve(transposed @ basis + ridge, transposed @ raw)
        tree.vertices[chunk].reshape(-1, 4, 4)[..., :3] = coefficients


def _far_apart(points: Array, count: int) -> Array:
    """Return (count, 3) of `points` (N, 3): the first, then each time the farthest from those."""
    chosen = [0]
    while len(chosen) < count:
        distances, _ = KDTree(points[chosen]).query(points)
        chosen.append(int(distances.argmax()))
    return points[chosen]
