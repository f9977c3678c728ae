"""Where the octree has leaves: the first tree, and how training reshapes it."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from nerf.fast import learn
from nerf.fast.octree import BOX, DENSITY, DOUBT, SMALLEST, Octree, boxes, first_keys, subdivide
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.threads import cores

MOST_VERTICES = 4_500_000  # bounds memory, the scene file and the time to open it

_FAINT = 0.03  # a leaf goes if no ray gave it this much weight
_SMALLEST = 1.5  # a leaf splits only if it is wider than this many pixels
_GROWING = 0.15  # the share of leaves, the most strained, that get neighbours


def first_tree(cameras: Cameras, distances: Array, angle: float) -> Octree:
    """Thin haze everywhere, in leaves that subtend about `angle` radians at the nearest camera.

    Args:
        distances: (N,) from each camera to its subject; nothing nearer counts as nearer.
    """
    some = np.unique(np.linspace(0, len(cameras) - 1, 64).astype(int))
    positions, distances = cameras.positions[some], distances[some]
    keys = first_keys()
    while True:
        centres, halves = boxes(keys)
        split = 2 * halves > angle * np.maximum(cdist(centres, positions), distances).min(axis=1)
        split &= halves > SMALLEST
        if not split.any() or len(keys) + 7 * split.sum() > MOST_VERTICES // 6:
            break
        keys, _ = subdivide(keys, np.ones_like(split), split)
    tree = Octree(keys)
    apart = cdist(tree.positions(), positions)
    side = angle * np.maximum(apart, distances).min(axis=1)
    clearing = np.clip(2 * (apart / distances).min(axis=1), 0.05, 1) ** 2  # around the cameras
    subjects = positions + distances[:, None] * cameras.forward[some]
    typical = np.median(_witnesses(cameras[some], subjects))
    doubt = 1 - _witnesses(cameras[some], tree.positions()) / typical
    tree.vertices[:, DOUBT] = doubt.clip(0, 1)
    tree.vertices[:, DENSITY] = np.log(0.02 * clearing / side)
    return tree


def restore_doubt(tree: Octree, cameras: Cameras, distances: Array) -> None:
    """Fill in DOUBT, which a scene file does not store, from a coarse first tree's."""
    coarse = first_tree(cameras, distances, 0.25)
    nearest = KDTree(coarse.positions()).query(tree.positions(), workers=cores())[1]
    tree.vertices[:, DOUBT] = coarse.vertices[nearest, DOUBT]


def _witnesses(cameras: Cameras, points: Array) -> Array:
    """(P,) how many cameras have each point in frame; at least one."""
    count = np.zeros(len(points))
    for camera in cameras.replace(distortion=0):
        count += (np.abs(camera.project(points)[0][0] / camera.size - 0.5) < 0.5).all(axis=1)
    return np.maximum(count, 1)


def reshape(tree: Octree, leaves: float, strictness: float) -> Octree:
    """Drop the leaves that rays did not need, and split the most strained, up to about `leaves`.

    Args:
        strictness: scales the weight that a leaf needs to stay.
    """
    columns = BOX + 3, learn.PEAK, learn.TOTAL, learn.STRAIN, learn.FOOTPRINT
    half, peak, total, strain, footprint = (tree.cells[: tree.leaves, c].copy() for c in columns)
    keep = peak > _FAINT * strictness
    if not keep.any():
        return tree
    kept = int(keep.sum())
    room = min(leaves, 1.5 * kept, 0.9 * MOST_VERTICES * tree.leaves / len(tree.vertices)) - kept
    splittable = keep & (total > 2) & (2 * half * total > _SMALLEST * footprint)
    split = _largest(strain * splittable, room / 7)
    full = len(tree.vertices) > MOST_VERTICES
    growing = _largest(strain * (peak > 0.1), 0 if full else _GROWING * tree.leaves)
    return tree.refined(keep, split, growing)


def trim(tree: Octree) -> Octree:
    """Drop the leaves that rays did not need, and add none."""
    keep = tree.cells[: tree.leaves, learn.PEAK] > _FAINT
    return tree.refined(keep, np.zeros_like(keep)) if keep.any() else tree


def _largest(values: Array, count: float) -> Array:
    """Which values are positive and among the `count` largest."""
    rank = len(values) - 1 - int(np.clip(count, 0, len(values) - 1))
    return values > np.partition(values, rank)[rank]
