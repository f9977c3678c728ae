"""A sparse octree over the cube [-1, 1]^3, with values at the corners of its leaves.

The leaves' keys, in depth-first order, are all that is stored of its shape. The links that the
kernels follow, which `tables` describes, are rebuilt from them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from nerf.fast.keys import OCTANT_SIGNS, OCTANT_STEPS, ROOT, depth_of, shared_depth
from nerf.fast.tables import BOX, aligned
from nerf.kernels.compiling import kernel, step
from nerf.kernels.morton import AXIS_MASK, DEPTH, DIAGONAL, LATTICE_STEP, octant_towards
from nerf.kernels.simd import address, as_ints, prefetch, store, vector
from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError
from scene_search.support.threads import parallel

_UNUSED_BITS = ROOT << 1 | -1 << 63  # no key has any of these set
_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, the multiplier of Fibonacci hashing

# Chosen by hand. A tree may have this many inner nodes a leaf, and some to spare; the limit
# stops a damaged file from deciding how much is allocated.
_MOST_NODES_PER_LEAF = 4
_SPARE_NODES = 10_000
_SLOTS_PER_LEAF = 6  # at least, in the table that finds shared corners; more collide less
_PREFETCH_LEAVES = 16  # how far ahead that table's slots start loading


class Octree:
    """Leaves, the nodes above them, and vertices that start at zero.

    Args:
        keys: (leaves,) in depth-first order. Raises InputError if they make no tree.

    Attributes:
        leaves: how many there are, which is also the root's row of `cells`.
        cells: (leaves + nodes, 16) float32.
        vertices: (V, 16) float32.
    """

    def __init__(self, keys: Array) -> None:
        self.keys = np.ascontiguousarray(keys, np.int64)
        self.leaves = len(keys)
        if not self.leaves:
            raise InputError("the octree is damaged: it has no leaves")
        nodes = _count_nodes(self.keys)
        if nodes < 0:
            raise InputError("the octree is damaged: one of its keys names no cell")
        if nodes > _MOST_NODES_PER_LEAF * self.leaves + _SPARE_NODES:
            raise InputError(
                f"the octree is damaged: {nodes:,} nodes are too many for {self.leaves:,} leaves"
            )
        self.cells = aligned(self.leaves + nodes)
        # The two jobs write different parts of `cells`.
        jobs: list[Callable[[], Any]] = [self._link_nodes, self._link_corners]
        _, vertices = parallel(lambda job: job(), jobs)
        self.vertices = aligned(vertices)

    @property
    def leaf_cells(self) -> Array:
        """(leaves, 16) the leaves' rows of `cells`."""
        return self.cells[: self.leaves]

    @property
    def corners(self) -> Array:
        """(leaves, 8) the row of `vertices` at each corner of each leaf."""
        return self.leaf_cells.view(np.int32)[:, :8]

    def positions(self) -> Array:
        """Return (V, 3) float32 where each vertex lies."""
        positions = np.empty((len(self.vertices), 3), np.float32)
        box = self.leaf_cells[:, BOX : BOX + 4]
        for corner, signs in enumerate(OCTANT_SIGNS.astype(np.float32)):
            positions[self.corners[:, corner]] = box[:, :3] + signs * box[:, 3:]
        return positions

    def _link_nodes(self) -> None:
        _fill_nodes(self.keys, self.cells, np.zeros(DEPTH + 1, np.int64))

    def _link_corners(self) -> int:
        """Give each leaf its vertices, and return how many there are."""
        corner_keys = np.empty(8 * self.leaves, np.int64)
        slots = 1 << (_SLOTS_PER_LEAF * self.leaves).bit_length()
        while True:
            count = _number_corners(self.keys, self.cells, np.zeros(slots, np.int32), corner_keys)
            if count >= 0:
                return count
            slots *= 2


@kernel
def _count_nodes(keys: Array) -> int:
    """Return the number of inner nodes above the leaves `keys`, or -1 if a key names no leaf.

    In depth-first order, a leaf's ancestors are new from below the lowest that it shares with the
    leaf before it.
    """
    nodes = 1
    for i in range(len(keys)):
        key = keys[i]
        half = key & -key
        if not 0 < half < 1 << (DEPTH - 1) or key & _UNUSED_BITS:
            return -1
        if key & (2 * half - 1) * DIAGONAL != half * DIAGONAL:  # the axes disagree on its size
            return -1
        known_depth = shared_depth(key, keys[i - 1]) if i else 0
        nodes += depth_of(key) - 1 - known_depth
    return nodes


@kernel
def _fill_nodes(keys: Array, cell_table: Array, path: Array) -> None:
    """Write every cell's box, and every inner node's children.

    `path` (DEPTH + 1,) holds the rows of the last leaf's ancestors. Each leaf keeps the part of
    that path which it shares, and adds the next free rows as nodes down to itself.
    """
    cells = address(cell_table)
    links = as_ints(cells)
    for row in range(len(keys), len(cell_table)):
        for child in range(8):
            links[16 * row + child] = -1
    newest_node = len(keys)
    path[0] = newest_node
    _set_box(cells, newest_node, ROOT, 0)
    for i in range(len(keys)):
        key = keys[i]
        leaf_depth = depth_of(key)
        known_depth = shared_depth(key, keys[i - 1]) if i else 0
        for depth in range(known_depth, leaf_depth):
            row = i
            if depth + 1 < leaf_depth:
                newest_node += 1
                row = newest_node
            links[16 * path[depth] + octant_towards(key, depth)] = row
            _set_box(cells, row, key, depth + 1)
            path[depth + 1] = row


@step
def _set_box(cells: Any, row: int, key: int, depth: int) -> None:
    """Write into `row` the box of the cell at `depth` that holds the leaf `key`."""
    half = 1 << (DEPTH - 1 - depth)
    x = key >> 42 & -2 * half
    y = key >> 21 & AXIS_MASK & -2 * half
    z = key & AXIS_MASK & -2 * half
    box = vector((x + half, y + half, z + half, half)) * LATTICE_STEP - vector((1, 1, 1, 0))
    store(cells, 16 * row + BOX, box)


@kernel
def _number_corners(keys: Array, cell_table: Array, hash_table: Array, corner_keys: Array) -> int:
    """Number the leaves' distinct corners in order of first use, and return how many there are.

    Leaves that touch share a vertex wherever their corners coincide. A hash table with linear
    probing finds those. The result is -1 if it gets three quarters full.

    Args:
        keys: (leaves,).
        cell_table: its leaves' first eight columns are written.
        hash_table: int32 zeros, a power of two of them. A slot holds a vertex's number plus one.
        corner_keys: (8 * leaves,) scratch, for each vertex's place on the lattice.
    """
    links = as_ints(address(cell_table))
    slots = address(hash_table)
    corners = address(corner_keys)
    shift = np.uint64(leading_zeros(len(hash_table)) + 1)
    count = 0
    for i in range(len(keys)):
        if 4 * (count + 8) > 3 * len(hash_table):
            return -1
        key = keys[i]
        ahead = keys[min(i + _PREFETCH_LEAVES, len(keys) - 1)]
        for c in range(8):
            prefetch(slots, _hash(ahead + OCTANT_STEPS[c] * (ahead & -ahead), shift))
            corner = key + OCTANT_STEPS[c] * (key & -key)
            slot = _hash(corner, shift)
            while slots[slot] and corners[slots[slot] - 1] != corner:
                slot = (slot + 1) & (len(hash_table) - 1)
            if not slots[slot]:
                corners[count] = corner
                count += 1
                slots[slot] = count
            links[16 * i + c] = slots[slot] - 1
    return count


@step
def _hash(key: int, shift: Any) -> Any:
    """Return a hash of `key` with 64 - `shift` bits."""
    return np.int64(np.uint64(key ^ key >> 31) * np.uint64(_GOLDEN) >> shift)
