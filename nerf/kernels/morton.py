"""Keys for the cells of the cube [-1, 1]^3, and their Morton order.

A cell's *key* packs its centre on a lattice of 2**20 steps as `x << 42 | y << 21 | z`. The lowest
set bit is then half its side. Bits 0, 1 and 2 of an *octant* mean +x, +y and +z.
"""

import numpy as np

from nerf.kernels.compiling import kernel, step
from scene_search.geometry.cameras import Array

DEPTH = 20  # halvings of the cube: the most for which three coordinates fit in an int64
LATTICE_STEP = 2.0 ** (1 - DEPTH)  # in the cube's units; half the side of the smallest cell
AXIS_MASK = (1 << 21) - 1  # the bits of one coordinate
DIAGONAL = 1 << 42 | 1 << 21 | 1  # one step along every axis


def morton(points: Array) -> Array:
    """Return (N,) codes whose order puts neighbours among `points` (N, 3) of the cube together."""
    lattice = ((points.astype(float) + 1) / LATTICE_STEP).astype(np.int64) | 1
    return first_codes(lattice[:, 0] << 42 | lattice[:, 1] << 21 | lattice[:, 2])


def first_codes(keys: Array) -> Array:
    """Return (N,) the Morton code of the low corner of each cell in `keys` (N,).

    Cells that are sorted by these codes are in an octree's depth-first order. One with a side of
    s lattice steps covers the s**3 codes from its first.
    """
    codes = np.empty_like(keys)
    _interleave(keys, codes)
    return codes


@step
def octant_towards(key: int, depth: int) -> int:
    """Return the octant that holds the cell `key`, within its ancestor at `depth`."""
    bits = key >> (DEPTH - 1 - depth)
    return bits >> 42 & 1 | bits >> 20 & 2 | bits << 2 & 4


@kernel
def _interleave(keys: Array, codes: Array) -> None:
    """Fill `codes` with the octants that lead from the root to each low corner, 3 bits each."""
    for i in range(len(keys)):
        half = keys[i] & -keys[i]
        low_corner = keys[i] - half * DIAGONAL
        code = 0
        for depth in range(DEPTH):
            code = code << 3 | octant_towards(low_corner, depth)
        codes[i] = code
