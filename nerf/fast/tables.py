"""The layout of an octree's two tables, and interpolation within a leaf.

`cells` has a row for each leaf and then each inner node, root first. `vertices` has one for each
distinct corner of a leaf. A row of either is 16 floats, which is one cache line. Children and
corners are numbered by octant: bits 0, 1 and 2 mean +x, +y and +z.
"""

from typing import Any

import numpy as np

from nerf.kernels.compiling import step
from nerf.kernels.simd import lane, load16, vector
from scene_search.geometry.cameras import Array

# Columns of `cells`. 0 to 7 are int32: a leaf's vertices, or a node's children (-1 if empty).
BOX = 8  # a vector: the centre's x, y and z, then HALF_SIDE
HALF_SIDE = 11
# The rest are a leaf's statistics, which `learn` gathers over the samples taken in it.
PEAK_WEIGHT = 12  # the largest share of any ray's light
TOTAL_WEIGHT = 13  # the sum of those shares
STRAIN = 14  # the summed size of the loss's gradient by log density
FOOTPRINT = 15  # the sum of weight times a pixel's width there

# Columns of `vertices`: four groups of (r, g, b, extra). Raw colour is the first group plus the
# others times the ray's x, y and z. These are the extras.
DENSITY = 3  # its logarithm
DENSITY_SQUARES = 7  # the optimiser's sums of squared gradients
COLOR_SQUARES = 11
DOUBT = 15  # 1 where no photo looks, and 0 where as many do as at a typical subject


def aligned(rows: int) -> Array:
    """Return (rows, 16) float32 zeros whose rows are cache lines."""
    spare = np.zeros(16 * rows + 16, np.float32)
    skip = -spare.ctypes.data % 64 // 4
    return spare[skip : skip + 16 * rows].reshape(rows, 16)


@step
def corner_weights(point: Any) -> Any:
    """Return the eight trilinear weights of a `point` of the unit cube, as a vector."""
    x = vector((1, 0, 1, 0, 1, 0, 1, 0)) + lane(point, 0) * vector((-1, 1, -1, 1, -1, 1, -1, 1))
    y = vector((1, 1, 0, 0, 1, 1, 0, 0)) + lane(point, 1) * vector((-1, -1, 1, 1, -1, -1, 1, 1))
    z = vector((1, 1, 1, 1, 0, 0, 0, 0)) + lane(point, 2) * vector((-1, -1, -1, -1, 1, 1, 1, 1))
    return x * y * z


@step
def interpolate(vertices: Any, corners: Any, weights: Any) -> Any:
    """Return the weighted sum of a leaf's eight vertices, as a vector of 16.

    There are two running sums, so that each addition need not wait for the one before.

    Args:
        vertices: a pointer to the table.
        corners: a pointer to the leaf's eight row numbers.
        weights: from `corner_weights`.
    """
    low = load16(vertices, 16 * corners[0]) * lane(weights, 0)
    high = load16(vertices, 16 * corners[4]) * lane(weights, 4)
    for i in range(1, 4):
        low = low + load16(vertices, 16 * corners[i]) * lane(weights, i)
        high = high + load16(vertices, 16 * corners[4 + i]) * lane(weights, 4 + i)
    return low + high
