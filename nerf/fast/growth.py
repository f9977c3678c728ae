"""Where the octree has leaves: the first tree, and how training reshapes it."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from nerf.fast import learn
from nerf.fast.octree import BOX, DENSITY, Octree, boxes, first_keys, subdivide
from scene_search.cameras import Array, Cameras

MOST_VERTICES = 6_000_000  # bounds memory, the scene file and the time to open it

_FAINT = 0.03  # a leaf goes if no ray gave it this much weight
_SMALLEST = 1.5  # a leaf splits only if it is wider than this many pixels
_GROWING = 0.1  # the share of leaves, the most strained, that get neighbours


def first_tree(cameras: Cameras, distances: Array, angle: float = 0.2) -> Octree:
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
        if not split.any() or len(keys) + 7 * split.sum() > MOST_VERTICES // 6:
            break
        keys, _ = subdivide(keys, np.ones_like(split), split & (keys & 1 == 0))
    tree = Octree(keys)
    apart = cdist(tree.positions(), positions)
    side = angle * np.maximum(apart, distances).min(axis=1)
    clearing = np.clip(2 * (apart / distances).min(axis=1), 0.05, 1) ** 2  # around the cameras
    tree.vertices[:, DENSITY] = np.log(0.02 * clearing / side)
    return tree


def reshape(tree: Octree, leaves: float, strictness: float = 1.0) -> Octree:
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
    room = min(leaves, 1.5 * kept, 0.93 * MOST_VERTICES * tree.leaves / len(tree.vertices)) - kept
    splittable = keep & (total > 2) & (2 * half * total > _SMALLEST * footprint)
    split = _largest(strain * splittable, room / 7)
    return tree.refined(keep, split, _largest(strain * (peak > 0.1), _GROWING * tree.leaves))


def _largest(values: Array, count: float) -> Array:
    """Which values are positive and among the `count` largest."""
    rank = len(values) - 1 - int(np.clip(count, 0, len(values) - 1))
    return values > np.partition(values, rank)[rank]
