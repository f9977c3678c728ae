"""Lists of an octree's leaves, as keys in depth-first order. `kernels.morton` defines a key."""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from nerf.kernels.compiling import step
from nerf.kernels.morton import AXIS_MASK, DEPTH, DIAGONAL, LATTICE_STEP, first_codes
from scene_search.geometry.cameras import Array

ROOT = DIAGONAL << (DEPTH - 1)  # the key of the whole cube

# (8, 3) each octant's side of a centre along x, y and z: -1 or 1.
OCTANT_SIGNS = 2 * (np.arange(8)[:, None] >> np.arange(3) & 1) - 1
# (8,) what to add to a key to move it one lattice step into each octant.
OCTANT_STEPS = OCTANT_SIGNS @ np.array([1 << 42, 1 << 21, 1])


def first_keys() -> Array:
    """Return (8,) the keys of the root's children."""
    return _children(np.array([ROOT]))


def boxes(keys: Array) -> tuple[Array, Array]:
    """Return the centres (N, 3) and half sides (N,) of the leaves with `keys` (N,)."""
    lattice = (keys[:, None] >> np.array([42, 21, 0])) & AXIS_MASK
    return lattice * LATTICE_STEP - 1, (keys & -keys) * LATTICE_STEP


def subdivide(keys: Array, keep: Array, split: Array) -> tuple[Array, Array]:
    """Drop and split leaves. Return the new keys (M,), and (M,) the old leaf that each lies in.

    Args:
        keys: (N,) the old leaves.
        keep: (N,) bool, those that stay.
        split: (N,) bool, those to cut in eight, if they stay and are not of the smallest size.
    """
    split = split & keep & (keys & 1 == 0)
    sources = np.repeat(np.arange(len(keys), dtype=np.int32), np.where(split, 8, keep))
    new = keys[sources]
    new[split[sources]] = _children(keys[split])
    return new, sources


def insert(keys: Array, sources: Array, added: Array, added_sources: Array) -> tuple[Array, Array]:
    """Put leaves into empty space. Return all the keys in depth-first order, and their sources.

    Each leaf covers a run of Morton codes, and two runs are either nested or apart. So when the
    added leaves are sorted by their first code, larger first, one that starts before an earlier
    one ends lies inside it, and is left out.

    Args:
        keys, sources: (N,) as `subdivide` returns them.
        added: (A,) the keys to add, which may overlap each other but none of `keys`.
        added_sources: (A,) the old leaf that each takes its values from.
    """
    half: Array = added & -added
    starts = first_codes(added)
    order = np.lexsort((-half, starts))
    covered = np.maximum.accumulate((starts + (2 * half) ** 3)[order])
    order = order[starts[order] >= np.append(0, covered[:-1])]
    places = np.searchsorted(first_codes(keys), starts[order])
    return np.insert(keys, places, added[order]), np.insert(sources, places, added_sources[order])


def _children(keys: Array) -> Array:
    """Return (8N,) the keys of each cell's eight children."""
    parents = keys[:, None]
    return (parents + OCTANT_STEPS * ((parents & -parents) >> 1)).ravel()


@step
def depth_of(key: int) -> int:
    """Return how many levels below the root the cell `key` is."""
    return int(leading_zeros(key & -key)) - 64 + DEPTH


@step
def shared_depth(key: int, other: int) -> int:
    """Return the depth of the lowest node above two leaves: that where their keys first differ."""
    differing = key ^ other
    differing = (differing | differing >> 21 | differing >> 42) & AXIS_MASK
    return min(int(leading_zeros(differing)) - 64 + DEPTH, depth_of(key) - 1, depth_of(other) - 1)
