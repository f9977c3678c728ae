"""Sampling any radiance function into an octree."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from nerf.fast import learn
from nerf.fast.field import FastField
from nerf.fast.growth import first_tree
from nerf.fast.octree import BOX, DENSITY, Octree
from nerf.fast.trace import COLOR_RANGE
from nerf.fitting import rays
from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.support.threads import cores, parallel

# Points (M, 3) and unit directions (M, 3) to colour (M, 3) and density (M,).
Radiance = Callable[[Array, Array], tuple[Array, Array]]

_CHUNK, _ROUNDS = 1 << 15, 10
_VIEWS = 4  # directions from which each vertex's colour is sampled


def bake(radiance: Radiance, cameras: Cameras, distances: Array, leaves: int) -> FastField:
    """A field of at most about `leaves` leaves, finest where the cameras see a surface.

    Leaves are split until they are a pixel wide. Those that are clear or hidden are dropped.
    """
    rng, tree = np.random.default_rng(0), first_tree(cameras, distances, angle=0.12)
    for rounds_left in range(_ROUNDS, -1, -1):
        size = _vertex_sizes(tree)
        density = _sample(radiance, tree.positions(), np.array([[0.0, 0, -1]]))[1]
        tree.vertices[:, DENSITY] = np.log(np.clip(density * size, 1e-3, 30) / size)
        _shine(tree, cameras, rng)
        box, seen = tree.cells[: tree.leaves, BOX : BOX + 4], tree.cells[: tree.leaves]
        # A thin surface can pass between a leaf's corners, so look inside as well.
        densest, lit = density[tree.corners].max(axis=1), seen[:, learn.TOTAL] > 0
        doubtful = np.flatnonzero(lit & (2 * box[:, 3] * densest < 0.01))
        for _ in range(2):
            inside = box[doubtful, :3] + box[doubtful, 3:] * rng.uniform(-1, 1, (len(doubtful), 3))
            found = _sample(radiance, inside, np.array([[0.0, 0, -1]]))[1]
            densest[doubtful] = np.maximum(densest[doubtful], found)
        keep = lit & (2 * box[:, 3] * densest >= 0.01)
        if not keep.any():
            break
        pixels = 2 * box[:, 3] * seen[:, learn.TOTAL] / (seen[:, learn.FOOTPRINT] + 1e-30)
        worth = keep * (pixels > 1) * (seen[:, learn.TOTAL] + 1e-3 * pixels**2)
        kept = int(keep.sum())
        room = min((leaves - kept) // 7, int(np.count_nonzero(worth)))
        if room < 0.02 * kept or not rounds_left:
            tree = tree.refined(keep, np.zeros_like(keep))
            break
        split = np.zeros_like(keep)
        split[np.argpartition(-worth, room - 1)[:room]] = True
        tree = tree.refined(keep, split)
    _paint(tree, radiance, cameras)
    field = FastField(tree)
    field.round_off()
    return field


def _sample(radiance: Radiance, points: Array, directions: Array) -> tuple[Array, Array]:
    color, density = np.empty((len(points), 3), np.float32), np.empty(len(points), np.float32)
    directions = np.broadcast_to(directions, points.shape)
    for first in range(0, len(points), _CHUNK):
        part = slice(first, first + _CHUNK)
        color[part], density[part] = radiance(points[part], directions[part])
    return color, density


def _vertex_sizes(tree: Octree) -> Array:
    """The side of the smallest leaf at each vertex."""
    sizes = np.full(len(tree.vertices), 2.0, np.float32)
    np.minimum.at(sizes, tree.corners, 2 * tree.cells[: tree.leaves, BOX + 3, None])
    return sizes


def _shine(tree: Octree, cameras: Cameras, rng: np.random.Generator) -> None:
    """Gather the leaves' statistics from random rays of the cameras, changing no vertex."""
    each = max(2 * tree.leaves, 200_000) // len(cameras) + 1

    def job(part: tuple[Array, np.random.Generator]) -> None:
        for camera in cameras[part[0]]:
            batch = np.zeros((each, 16), np.float32)
            batch[:, rays.ORIGIN : rays.ORIGIN + 3] = camera.positions
            directions = camera.directions(part[1].random((each, 2)) * camera.size)[0]
            batch[:, rays.DIRECTION : rays.DIRECTION + 3] = unit(directions)
            batch[:, rays.SUBJECT], batch[:, rays.PIXEL_ANGLE] = 1, 1 / camera.focal.mean()
            still = learn.Loss(0, 0, 0, 0), learn.Steps(0, 0, 0, 0, 0)
            learn.learn(tree, batch, np.zeros(3), *still, np.zeros((1, 4), np.float32))

    parts = np.array_split(np.arange(len(cameras)), cores())
    parallel(job, zip(parts, rng.spawn(cores()), strict=True))


def _paint(tree: Octree, radiance: Radiance, cameras: Cameras) -> None:
    """Fit each vertex's colour, linear in direction, to views from a few far-apart cameras."""
    spread = [0]
    while len(spread) < _VIEWS:
        spread.append(int(KDTree(cameras.positions[spread]).query(cameras.positions)[0].argmax()))
    positions = tree.positions()
    for first in range(0, len(positions), _CHUNK):
        points = positions[first : first + _CHUNK]
        directions = unit(points[:, None] - cameras.positions[spread])  # (M, V, 3)
        colors = np.stack([radiance(points, d)[0] for d in directions.swapaxes(0, 1)], axis=1)
        squashed = (colors.clip(0, 1) - 0.5) / COLOR_RANGE
        basis = np.insert(directions, 0, 1, axis=2)
        normal = basis.swapaxes(1, 2) @ basis + np.diag([0, 0.05, 0.05, 0.05])
        fitted = np.linalg.solve(
            normal, basis.swapaxes(1, 2) @ (squashed / np.sqrt(1 - squashed**2))
        )
        tree.vertices[first : first + _CHUNK].reshape(-1, 4, 4)[..., :3] = fitted
