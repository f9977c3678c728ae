"""A sparse octree over the cube [-1, 1]^3, with values at the corners of its leaves.

A leaf's *key* packs its centre on a lattice of 2**20 steps as `x << 42 | y << 21 | z`. The
lowest set bit is then half its side. Keys in depth-first order are all that is stored; the
tables that the kernels walk are rebuilt from them.

`cells` has a row of 16 floats, one cache line, for each leaf and then each inner node, root
first. `vertices` has one for each distinct corner. Bits 0, 1 and 2 of a child's or corner's
number mean +x, +y and +z.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from nerf.kernels.simd import (
    absolute,
    address,
    as_ints,
    kernel,
    lane,
    load4,
    load16,
    max3,
    offset,
    prefetch,
    step,
    store,
    vector,
)
from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError
from scene_search.support.threads import parallel

# Columns of `cells`. 0..7 are int32: a leaf's vertices, or a node's children (-1 if empty).
BOX = 8  # centre x, y, z and half the side
STATS = 12  # what training saw of a leaf: see `learn`

# Columns of `vertices`: four groups of (r, g, b, extra). Colour is the first group plus the
# others times the ray's x, y and z. The extras are log density, the optimiser's state,
# and doubt, which is 1 where no photo looks and 0 where as many do as at a typical subject.
DENSITY, DENSITY_SQUARES, COLOR_SQUARES, DOUBT = 3, 7, 11, 15

_DEPTH = 20
_AXIS = (1 << 21) - 1
_ROOT = (1 << 42 | 1 << 21 | 1) << (_DEPTH - 1)
_OCTANTS = np.array(
    [sum((1 if i >> a & 1 else -1) << (42 - 21 * a) for a in range(3)) for i in range(8)]
)
# The share of its first statistic that a leaf passes on if it grows, splits or stays. Without
# it, a surface that one sweep's rays happened to miss would get a hole.
_REMEMBERED = (0.0, 0.0, 0.08, 0.25)
_GROWN_THICKNESS = 0.01  # the most optical thickness across a new neighbour's far face
SMALLEST = 2.0 ** (1 - _DEPTH)  # half the side of a leaf that cannot be split


def aligned(rows: int) -> Array:
    """(rows, 16) float32 zeros whose rows are cache lines."""
    spare = np.zeros(16 * rows + 16, np.float32)
    skip = -spare.ctypes.data % 64 // 4
    return spare[skip : skip + 16 * rows].reshape(rows, 16)


def first_keys() -> Array:
    """The root's eight children."""
    return subdivide(np.array([_ROOT]), np.ones(1, bool), np.ones(1, bool))[0]


def boxes(keys: Array) -> tuple[Array, Array]:
    """Centres (N, 3) and half sides (N,) of leaves."""
    lattice = (keys[:, None] >> np.array([42, 21, 0])) & _AXIS
    return lattice * SMALLEST - 1, (keys & -keys) * SMALLEST


def morton(points: Array) -> Array:
    """(N,) integers that sort points (N, 3) of the cube into depth-first order."""
    lattice = ((points.astype(float) + 1) / SMALLEST).astype(np.int64) | 1
    keys = lattice[:, 0] << 42 | lattice[:, 1] << 21 | lattice[:, 2]
    return _depth_first(keys, keys)


def subdivide(keys: Array, keep: Array, split: Array) -> tuple[Array, Array]:
    """The keys left by dropping and splitting leaves, and the old leaf that each lies in."""
    split = split & keep & (keys & 1 == 0)
    sources = np.repeat(np.arange(len(keys), dtype=np.int32), keep + 7 * split)
    parents = keys[split, None]
    new = keys[sources]
    new[split[sources]] = (parents + _OCTANTS * ((parents & -parents) >> 1)).ravel()
    return new, sources


class Octree:
    """Leaves, the nodes above them, and zeroed vertices."""

    def __init__(self, keys: Array) -> None:
        self.keys = np.ascontiguousarray(keys, np.int64)
        self.leaves = len(keys)
        nodes = _count_nodes(self.keys)
        if not self.leaves or not 0 < nodes <= 4 * self.leaves + 10_000:
            raise InputError("the octree is damaged")
        self.cells = aligned(self.leaves + nodes)
        path = np.zeros(_DEPTH + 1, np.int64)
        jobs = (lambda: _link_nodes(self.keys, self.cells, path), self._number_corners)
        self.vertices = aligned(parallel(lambda job: job(), jobs)[1])

    def _number_corners(self) -> int:
        corners, count = np.empty(8 * self.leaves, np.int64), -1
        bits = (6 * self.leaves).bit_length()
        while count < 0:
            count = _link_corners(self.keys, self.cells, np.zeros(1 << bits, np.int32), corners)
            bits += 1
        return count

    @property
    def corners(self) -> Array:
        """(leaves, 8) rows of `vertices`."""
        return self.cells.view(np.int32)[: self.leaves, :8]

    def positions(self) -> Array:
        """(vertices, 3) where each vertex lies."""
        out = np.empty((len(self.vertices), 3), np.float32)
        box = self.cells[: self.leaves, BOX : BOX + 4]
        for corner in range(8):
            signs = np.array([corner & 1, corner >> 1 & 1, corner >> 2], np.float32) * 2 - 1
            out[self.corners[:, corner]] = box[:, :3] + signs * box[:, 3:]
        return out

    def refined(self, keep: Array, split: Array, grow: Array | None = None) -> Octree:
        """The same field on other leaves. Each argument is (leaves,) bool.

        Args:
            keep: the leaves that stay.
            split: those to cut in eight.
            grow: those that get a nearly clear neighbour on any face that has none, so that a
                surface can spread into space that was emptied too early.
        """
        growing = np.flatnonzero(grow if grow is not None else ())
        beside, keep = np.zeros((len(growing), 6), np.int64), keep.copy()
        _neighbours(self.keys, self.cells, growing, keep, beside)
        keys, sources = subdivide(self.keys, keep, split)
        if beside.any():
            keys, sources = _insert(keys, sources, beside[beside > 0], growing[beside.nonzero()[0]])
        new = Octree(keys)
        known = np.zeros(len(new.vertices), np.uint8)
        _inherit(self.cells, self.vertices, new.cells, new.vertices, sources, known)
        return new


def _insert(keys: Array, sources: Array, added: Array, added_sources: Array) -> tuple[Array, Array]:
    """Put leaves into empty space, in depth-first order. Of two that overlap, the larger stays."""
    half: Array = added & -added
    starts = _depth_first(added, np.empty_like(added))
    order = np.lexsort((-half, starts))
    covered = np.maximum.accumulate((starts + (2 * half) ** 3)[order])
    order = order[starts[order] >= np.append(0, covered[:-1])]
    at = np.searchsorted(_depth_first(keys, np.empty_like(keys)), starts[order])
    return np.insert(keys, at, added[order]), np.insert(sources, at, added_sources[order])


@step
def corner_weights(u: Any) -> Any:
    """The eight trilinear weights of a point `u` in the unit cube."""
    x = vector((1, 0, 1, 0, 1, 0, 1, 0)) + lane(u, 0) * vector((-1, 1, -1, 1, -1, 1, -1, 1))
    y = vector((1, 1, 0, 0, 1, 1, 0, 0)) + lane(u, 1) * vector((-1, -1, 1, 1, -1, -1, 1, 1))
    z = vector((1, 1, 1, 1, 0, 0, 0, 0)) + lane(u, 2) * vector((-1, -1, -1, -1, 1, 1, 1, 1))
    return x * y * z


@step
def interpolate(vertices: Any, corners: Any, weights: Any) -> Any:
    """The weighted sum of eight vertices."""
    low = load16(vertices, 16 * corners[0]) * lane(weights, 0)
    high = load16(vertices, 16 * corners[4]) * lane(weights, 4)
    for i in range(1, 4):
        low = low + load16(vertices, 16 * corners[i]) * lane(weights, i)
        high = high + load16(vertices, 16 * corners[4 + i]) * lane(weights, 4 + i)
    return low + high


@step
def _level(key: int) -> int:
    return int(leading_zeros(key & -key)) - 64 + _DEPTH


@step
def _shared_depth(key: int, previous: int) -> int:
    """The depth of the lowest node above both leaves."""
    differ = key ^ previous
    differ = (differ | differ >> 21 | differ >> 42) & _AXIS
    return min(int(leading_zeros(differ)) - 64 + _DEPTH, _level(key) - 1, _level(previous) - 1)


@kernel
def _count_nodes(keys: Array) -> int:
    """The number of inner nodes, or -1 if a key is no leaf's."""
    nodes = 1
    for i in range(len(keys)):
        key = keys[i]
        half, centre = key & -key, 1 << 42 | 1 << 21 | 1
        if not 0 < half < 1 << (_DEPTH - 1) or key & (_ROOT << 1 | -1 << 63):
            return -1
        if key & (2 * half - 1) * centre != half * centre:
            return -1
        nodes += _level(key) - 1 - (_shared_depth(key, keys[i - 1]) if i else 0)
    return nodes


@step
def _set_box(cells: Any, row: int, key: int, level: int) -> None:
    half = 1 << (_DEPTH - 1 - level)
    x, y, z = key >> 42 & -2 * half, key >> 21 & _AXIS & -2 * half, key & _AXIS & -2 * half
    box = vector((x + half, y + half, z + half, half)) * SMALLEST - vector((1, 1, 1, 0))
    store(cells, 16 * row + BOX, box)


@step
def _child(key: int, depth: int) -> int:
    """Which child of the node at `depth` leads to a leaf."""
    bits = key >> (_DEPTH - 1 - depth)
    return bits >> 42 & 1 | bits >> 20 & 2 | bits << 2 & 4


@kernel
def _depth_first(keys: Array, out: Array) -> Array:
    """The Morton code of each leaf's low corner."""
    for i in range(len(keys)):
        low, code = keys[i] - (keys[i] & -keys[i]) * (1 << 42 | 1 << 21 | 1), 0
        for depth in range(_DEPTH):
            code = code << 3 | _child(low, depth)
        out[i] = code
    return out


@kernel
def _neighbours(keys: Array, table: Array, growing: Array, keep: Array, beside: Array) -> None:
    """Across each face of the growing leaves: keep the leaf there, or else note a key for one."""
    links = as_ints(address(table))
    for i in range(len(growing)):
        key = keys[growing[i]]
        for face in range(6):
            shift, side = 21 * (face >> 1), (face & 1) * 4 - 2
            if not 0 < (key >> shift & _AXIS) + side * (key & -key) < 1 << _DEPTH:
                continue
            other, row = key + (side * (key & -key) << shift), len(keys)
            for depth in range(_level(key)):
                row = links[16 * row + _child(other, depth)]
                if row < len(keys):
                    break
            if row < 0:
                beside[i, face] = other
            elif row < len(keys):
                keep[row] = True


@kernel
def _link_nodes(keys: Array, table: Array, path: Array) -> None:
    cells = address(table)
    links = as_ints(cells)
    for row in range(len(keys), len(table)):
        for child in range(8):
            links[16 * row + child] = -1
    path[0] = last = len(keys)
    _set_box(cells, last, _ROOT, 0)
    for i in range(len(keys)):
        key, level = keys[i], _level(keys[i])
        for depth in range(_shared_depth(key, keys[i - 1]) if i else 0, level):
            last += depth + 1 < level
            row = last if depth + 1 < level else i
            links[16 * path[depth] + _child(key, depth)] = row
            _set_box(cells, row, key, depth + 1)
            path[depth + 1] = row


@step
def _hash(key: int, shift: Any) -> Any:
    return np.int64(np.uint64(key ^ key >> 31) * np.uint64(0x9E3779B97F4A7C15) >> shift)


@kernel
def _link_corners(keys: Array, table: Array, hashes: Array, seen: Array) -> int:
    """Number the distinct corners in order of first use; -1 if `hashes` fills up."""
    links, slots, corners = as_ints(address(table)), address(hashes), address(seen)
    shift, count = np.uint64(leading_zeros(len(hashes)) + 1), 0
    for i in range(len(keys)):
        key, ahead = keys[i], keys[min(i + 16, len(keys) - 1)]
        if 4 * (count + 8) > 3 * len(hashes):
            return -1
        for c in range(8):
            prefetch(slots, _hash(ahead + _OCTANTS[c] * (ahead & -ahead), shift))
            corner = key + _OCTANTS[c] * (key & -key)
            slot = _hash(corner, shift)
            while slots[slot] and corners[slots[slot] - 1] != corner:
                slot = (slot + 1) & (len(hashes) - 1)
            if not slots[slot]:
                corners[count] = corner
                count += 1
                slots[slot] = count
            links[16 * i + c] = slots[slot] - 1
    return count


@kernel
def _inherit(
    old_table: Array, old_rows: Array, table: Array, rows: Array, sources: Array, known: Array
) -> None:
    """Fill vertices from the best source: a leaf that stays, one that split, or one that grew."""
    old_cells, old_vertices = address(old_table), address(old_rows)
    cells, vertices = address(table), address(rows)
    for i in range(len(sources)):
        source = offset(old_cells, 16 * sources[i])
        box, old_box = load4(cells, 16 * i + BOX), load4(source, BOX)
        half, old_half = lane(box, 3), lane(old_box, 3)
        rank = 2 if half < old_half else 1 if max3(absolute(box - old_box)) else 3
        cells[16 * i + STATS] = source[STATS] * _REMEMBERED[rank]
        for c in range(8):
            vertex = as_ints(cells)[16 * i + c]
            if known[vertex] < rank:
                known[vertex] = rank
                corner = box + (vector((c & 1, c >> 1 & 1, c >> 2, 0)) * 2 - 1) * half
                inside = min(max((corner - old_box) * (np.float32(0.5) / old_half) + 0.5, 0.0), 1.0)
                value = interpolate(old_vertices, as_ints(source), corner_weights(inside))
                store(vertices, 16 * vertex, value)
                if rank == 1:
                    clear = np.log(_GROWN_THICKNESS / (2 * half))
                    rows[vertex, DENSITY] = min(rows[vertex, DENSITY], clear)
