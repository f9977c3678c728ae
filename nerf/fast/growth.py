"""Where the octree has leaves: the first tree, and how training reshapes it."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from nerf.fast import tables
from nerf.fast.keys import boxes, first_keys, subdivide
from nerf.fast.octree import Octree
from nerf.fast.refining import refined
from nerf.kernels.morton import LATTICE_STEP
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.threads import cores

# All of these were chosen by hand on the benchmark captures.
_MOST_VERTICES = 4_500_000  # bounds memory, the scene file and the time to open it

# The first tree.
_MOST_FIRST_LEAVES = _MOST_VERTICES // 6
_MOST_CAMERAS = 64  # that shape it, evenly picked; more take longer
_HAZE_THICKNESS = 0.02  # optical, across a leaf; more hides far things sooner
_DOUBT_ANGLE = 0.25  # of the leaves on which doubt is found again; less is finer and slower

# Reshaping. Raising a least value keeps, splits or grows fewer leaves.
_LEAST_PEAK = 0.03  # the weight that some ray must give a leaf for it to stay
_LEAST_WEIGHT_TO_SPLIT = 2  # summed over a sweep's rays
_LEAST_PIXELS_TO_SPLIT = 1.5  # across a leaf
_LEAST_PEAK_TO_GROW = 0.1
_GROWING_SHARE = 0.15  # of the leaves, the most strained, that get neighbours
_MOST_GROWTH = 1.5  # the factor by which one round of splitting may multiply the leaves
_SPLITTING_SHARE = 0.9  # of _MOST_VERTICES that splitting may fill; the rest is for neighbours


def first_tree(cameras: Cameras, distances: Array, angle: float) -> Octree:
    """Return an octree of thin haze everywhere, in leaves that grow with distance from the cameras.

    Args:
        cameras: N, in the frame.
        distances: (N,) from each camera to its subject. Leaves nearer than that get no smaller.
        angle: about how many radians a leaf subtends at the nearest camera.
    """
    picked = np.unique(np.linspace(0, len(cameras) - 1, _MOST_CAMERAS).astype(int))
    cameras = cameras[picked]
    distances = distances[picked]
    tree = Octree(_first_leaves(cameras, distances, angle))
    points = tree.positions()

    subjects = cameras.positions + distances[:, None] * cameras.forward
    typical_count = np.median(_count_in_frame(cameras, subjects))
    doubt = 1 - _count_in_frame(cameras, points) / typical_count
    tree.vertices[:, tables.DOUBT] = doubt.clip(0, 1)

    # The haze thins out within half the way from a camera to its subject.
    apart = cdist(points, cameras.positions)
    thinning = np.clip(2 * (apart / distances).min(axis=1), 0.05, 1) ** 2
    sides = _wanted_sides(apart, distances, angle)
    tree.vertices[:, tables.DENSITY] = np.log(_HAZE_THICKNESS * thinning / sides)
    return tree


def restore_doubt(tree: Octree, cameras: Cameras, distances: Array) -> None:
    """Fill in the vertices' doubt, which a scene file does not store, from a coarse first tree's.

    Args:
        tree: the one to change.
        cameras, distances: as for `first_tree`.
    """
    coarse = first_tree(cameras, distances, _DOUBT_ANGLE)
    _, nearest = KDTree(coarse.positions()).query(tree.positions(), workers=cores())
    tree.vertices[:, tables.DOUBT] = coarse.vertices[nearest, tables.DOUBT]


def reshape(tree: Octree, leaves: float, firmness: float) -> Octree:
    """Return a tree without the leaves that rays did not need, and with the most strained split.

    A leaf is strained when rays keep pulling its density, which is a sign of detail that it is too
    coarse to hold. The most strained also get neighbours, where they border on empty space.

    Args:
        tree: with the statistics of a sweep of rays in its leaves.
        leaves: about the most that splitting may bring it to.
        firmness: from 0 to 1; scales the weight that a leaf needs to stay.
    """
    half = _column(tree, tables.HALF_SIDE)
    peak = _column(tree, tables.PEAK_WEIGHT)
    total = _column(tree, tables.TOTAL_WEIGHT)
    strain = _column(tree, tables.STRAIN)
    footprint = _column(tree, tables.FOOTPRINT)
    keep = peak > _LEAST_PEAK * firmness
    if not keep.any():
        return tree

    kept = int(keep.sum())
    affordable = _SPLITTING_SHARE * _MOST_VERTICES * tree.leaves / len(tree.vertices)
    room = min(leaves, _MOST_GROWTH * kept, affordable) - kept
    wide = 2 * half * total > _LEAST_PIXELS_TO_SPLIT * footprint
    splittable = keep & (total > _LEAST_WEIGHT_TO_SPLIT) & wide
    split = _largest(strain * splittable, room / 7)  # a split adds seven leaves

    growing = 0 if len(tree.vertices) > _MOST_VERTICES else _GROWING_SHARE * tree.leaves
    grow = _largest(strain * (peak > _LEAST_PEAK_TO_GROW), growing)
    return refined(tree, keep, split, grow)


def trim(tree: Octree) -> Octree:
    """Return `tree` without the leaves that rays did not need, and with none added."""
    keep = tree.leaf_cells[:, tables.PEAK_WEIGHT] > _LEAST_PEAK
    return refined(tree, keep) if keep.any() else tree


def _first_leaves(cameras: Cameras, distances: Array, angle: float) -> Array:
    """Return the keys of leaves that fill the cube, each split until it is small enough."""
    keys = first_keys()
    while True:
        centres, halves = boxes(keys)
        wanted = _wanted_sides(cdist(centres, cameras.positions), distances, angle)
        split = (2 * halves > wanted) & (halves > LATTICE_STEP)
        if not split.any() or len(keys) + 7 * split.sum() > _MOST_FIRST_LEAVES:
            return keys
        keys, _ = subdivide(keys, np.ones_like(split), split)


def _wanted_sides(apart: Array, distances: Array, angle: float) -> Array:
    """Return (P,) the side of a first leaf at points that are `apart` (P, N) from the cameras."""
    return angle * np.maximum(apart, distances).min(axis=1)


def _count_in_frame(cameras: Cameras, points: Array) -> Array:
    """Return (P,) how many cameras have each of `points` (P, 3) in frame; at least one."""
    count = np.zeros(len(points))
    for camera in cameras.replace(distortion=0):
        pixels = camera.project(points)[0][0]
        count += (np.abs(pixels / camera.size - 0.5) < 0.5).all(axis=1)
    return np.maximum(count, 1)


def _column(tree: Octree, column: int) -> Array:
    """Return (leaves,) a column of the leaves' cells, as a copy that is quick to read again."""
    return tree.leaf_cells[:, column].copy()


def _largest(values: Array, count: float) -> Array:
    """Return (N,) bool: which of `values` (N,), none negative, are among the `count` largest.

    Ties for the last place are left out, so a zero is never chosen.
    """
    rank = len(values) - 1 - int(np.clip(count, 0, len(values) - 1))
    return values > np.partition(values, rank)[rank]
