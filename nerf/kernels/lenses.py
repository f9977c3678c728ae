"""Lenses as small grids of directions, so that kernels need no lens model."""

from typing import Any

import numpy as np

from nerf.kernels.compiling import step
from nerf.kernels.simd import load4, offset, sum3
from scene_search.geometry.cameras import Array, Cameras

_KNOTS = 33  # each way, for a lens with distortion. Chosen by hand: more follow it more closely.


def unit_grid(knots: int) -> Array:
    """Return (knots**2, 2) evenly spaced points (x, y) from 0 to 1, row by row."""
    y, x = np.mgrid[0 : 1 : knots * 1j, 0 : 1 : knots * 1j]
    return np.stack([x.ravel(), y.ravel()]).T


def lens_grids(cameras: Cameras) -> Array:
    """Return (N, K, K, 4) float32 world directions that span the image of each of N `cameras`.

    The fourth lane is zero. A pinhole's directions are linear in the image, so its four corners
    describe it exactly.
    """
    knots = 2 if cameras.pinhole else _KNOTS
    directions = cameras.directions(unit_grid(knots) * cameras.size[:, None])
    if cameras.fisheye.any():  # even steps in angle interpolate well; those on a plane do not
        lengths = np.linalg.norm(directions[cameras.fisheye], axis=-1, keepdims=True)
        directions[cameras.fisheye] /= lengths
    padded = np.pad(directions, [(0, 0), (0, 0), (0, 1)]).astype(np.float32)
    return padded.reshape(len(cameras), knots, knots, 4)


@step
def bilinear(grid: Any, knots: int, x: float, y: float) -> Any:
    """Return the vector interpolated at (x, y), each from 0 to 1, in a (knots, knots, 4) `grid`."""
    x = x * (knots - 1)
    y = y * (knots - 1)
    column = min(int(x), knots - 2)
    row = min(int(y), knots - 2)
    above = offset(grid, 4 * (row * knots + column))
    below = offset(above, 4 * knots)
    top = load4(above, 0) + (load4(above, 4) - load4(above, 0)) * (x - column)
    bottom = load4(below, 0) + (load4(below, 4) - load4(below, 0)) * (x - column)
    return top + (bottom - top) * (y - row)


@step
def direction_at(grid: Any, knots: int, x: float, y: float) -> Any:
    """Return the unit direction of the ray through a point of an image.

    Args:
        grid: a pointer to one camera's `lens_grids`.
        knots: that grid's size each way.
        x, y: the point, as fractions of the image's width and height.
    """
    direction = bilinear(grid, knots, x, y)
    return direction * (np.float32(1) / np.sqrt(sum3(direction * direction)))
