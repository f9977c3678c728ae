"""Carrying a field over to an octree with other leaves."""

from typing import Any

import numpy as np

from nerf.fast.keys import depth_of, insert, subdivide
from nerf.fast.octree import Octree
from nerf.fast.tables import BOX, DENSITY, PEAK_WEIGHT, corner_weights, interpolate
from nerf.kernels.compiling import kernel, step
from nerf.kernels.morton import AXIS_MASK, DEPTH, octant_towards
from nerf.kernels.simd import absolute, address, as_ints, lane, load4, max3, offset, store, vector
from scene_search.geometry.cameras import Array

# How a new leaf came from an old one, from the worst source of values to the best.
_GROWN = 1
_SPLIT = 2
_KEPT = 3

# Chosen by hand on the benchmark captures.
# By those ranks, the share of its peak weight that a leaf passes on. Without it, a surface that
# one sweep's rays happened to miss would get a hole; with more, useless leaves linger.
_INHERITED_PEAK = (0.0, 0.0, 0.08, 0.25)
_GROWN_THICKNESS = 0.01  # the most optical thickness across a new neighbour's far face


def refined(
    tree: Octree, keep: Array, split: Array | None = None, grow: Array | None = None
) -> Octree:
    """Return a new octree that holds the same field on other leaves.

    Args:
        tree: the old one, which is left unchanged.
        keep: (leaves,) bool, the leaves that stay.
        split: (leaves,) bool, those to cut in eight. By default, none.
        grow: (leaves,) bool, those that keep their neighbours, and get a nearly clear one on any
            face that has none, so that a surface can spread into space that was emptied too
            early. By default, none.
    """
    none = np.zeros_like(keep)
    keep = keep.copy()
    growing = np.flatnonzero(none if grow is None else grow)
    missing = np.zeros((len(growing), 6), np.int64)
    _find_neighbours(tree.keys, tree.cells, growing, keep, missing)
    keys, sources = subdivide(tree.keys, keep, none if split is None else split)
    if missing.any():
        keys, sources = insert(keys, sources, missing[missing > 0], growing[missing.nonzero()[0]])
    new = Octree(keys)
    ranks = np.zeros(len(new.vertices), np.uint8)
    _inherit(tree.cells, tree.vertices, new.cells, new.vertices, sources, ranks)
    return new


@kernel
def _find_neighbours(
    keys: Array, cell_table: Array, growing: Array, keep: Array, missing: Array
) -> None:
    """Keep the leaf across each face of the growing leaves, or else note the key for a new one.

    The cell of the same size across a face is sought from the root. The descent ends in a leaf at
    least that large, in empty space, or in a node, whose finer leaves are left to themselves.

    Args:
        keys, cell_table: the tree's.
        growing: (G,) leaves.
        keep: (leaves,) bool, to be set for neighbours.
        missing: (G, 6) zeros, to be given the keys of empty cells.
    """
    links = as_ints(address(cell_table))
    leaves = len(keys)
    for i in range(len(growing)):
        key = keys[growing[i]]
        half = key & -key
        for face in range(6):
            axis_shift = 21 * (face >> 1)
            move = 2 * half if face & 1 else -2 * half
            if not 0 < (key >> axis_shift & AXIS_MASK) + move < 1 << DEPTH:
                continue
            neighbour = key + (move << axis_shift)
            row = leaves  # the root
            for depth in range(depth_of(key)):
                row = links[16 * row + octant_towards(neighbour, depth)]
                if row < leaves:
                    break
            if row < 0:
                missing[i, face] = neighbour
            elif row < leaves:
                keep[row] = True


@kernel
def _inherit(
    old_cell_table: Array,
    old_vertex_table: Array,
    cell_table: Array,
    vertex_table: Array,
    sources: Array,
    ranks: Array,
) -> None:
    """Fill a new tree's vertices and peak weights from the old tree's.

    Each corner of a new leaf takes the old field at the nearest point of that leaf's source. A
    vertex that several leaves share takes it from the one of the best rank.

    Args:
        old_cell_table, old_vertex_table, cell_table, vertex_table: the two trees'.
        sources: (new leaves,) the old leaf that each lies in or grew from.
        ranks: (new vertices,) zeros, as scratch for the best rank so far.
    """
    old_vertices = address(old_vertex_table)
    cells = address(cell_table)
    for i in range(len(sources)):
        source = offset(address(old_cell_table), 16 * sources[i])
        old_box = load4(source, BOX)
        box = load4(cells, 16 * i + BOX)
        half = lane(box, 3)
        rank = _rank(box, old_box)
        cells[16 * i + PEAK_WEIGHT] = source[PEAK_WEIGHT] * _INHERITED_PEAK[rank]
        for c in range(8):
            vertex = as_ints(cells)[16 * i + c]
            if ranks[vertex] >= rank:
                continue
            ranks[vertex] = rank
            corner = box + (vector((c & 1, c >> 1 & 1, c >> 2, 0)) * 2 - 1) * half
            in_source = (corner - old_box) * (np.float32(0.5) / lane(old_box, 3)) + 0.5
            weights = corner_weights(min(max(in_source, 0.0), 1.0))
            value = interpolate(old_vertices, as_ints(source), weights)
            store(address(vertex_table), 16 * vertex, value)
            if rank == _GROWN:
                nearly_clear = np.log(_GROWN_THICKNESS / (2 * half))
                vertex_table[vertex, DENSITY] = min(vertex_table[vertex, DENSITY], nearly_clear)


@step
def _rank(box: Any, old_box: Any) -> int:
    """Return how a leaf with `box` came from one with `old_box`."""
    if lane(box, 3) < lane(old_box, 3):
        return _SPLIT
    return _GROWN if max3(absolute(box - old_box)) else _KEPT
