"""Lens distortion on the image plane (x right, y down, at unit depth), by OpenCV's formulas.

Radial distortion is a table per lens, from the ideal radius to the distorted one. It serves both
directions, and shows where the polynomial stops being a lens.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Chosen by hand. More of either is more exact, and slower.
_ANGLES = np.linspace(0, np.radians(89), 8192)  # off the axis, at which a lens is tabulated
_TANGENTIAL_ITERATIONS = 4


def distort(
    points: NDArray[Any], coefficients: NDArray[Any], fisheye: NDArray[Any]
) -> NDArray[Any]:
    """Return where N lenses put ideal points: (N, P, 2), NaN past the model's valid field.

    Args:
        points: (N, P, 2) where a pinhole would put them.
        coefficients: (N, 6) k1, k2, k3, k4, p1, p2.
        fisheye: (N,) whether k1..k4 describe an equidistant fisheye.
    """
    out = np.empty_like(points)
    for i, (ideal, lens) in enumerate(zip(points, coefficients, strict=True)):
        ideal_radii, distorted_radii = _radial_table(tuple(lens[:4]), bool(fisheye[i]))
        radial = _map_radii(ideal, ideal_radii, distorted_radii, beyond=np.nan)
        out[i] = radial + _tangential_shift(ideal, lens[4], lens[5])
    return out


def undistort(
    points: NDArray[Any], coefficients: NDArray[Any], fisheye: NDArray[Any]
) -> NDArray[Any]:
    """Return the (N, P, 2) ideal points that `distort` moves to `points`, within the valid field.

    The radial table is read backwards. The tangential shift is small and depends on the answer, so
    it is removed by fixed-point iteration.

    Args:
        points: (N, P, 2) where the lenses put them.
        coefficients: (N, 6) k1, k2, k3, k4, p1, p2.
        fisheye: (N,) whether k1..k4 describe an equidistant fisheye.
    """
    out = np.empty_like(points)
    for i, (distorted, lens) in enumerate(zip(points, coefficients, strict=True)):
        ideal_radii, distorted_radii = _radial_table(tuple(lens[:4]), bool(fisheye[i]))
        ideal = _map_radii(distorted, distorted_radii, ideal_radii)
        if lens[4:].any():
            for _ in range(_TANGENTIAL_ITERATIONS):
                radial = distorted - _tangential_shift(ideal, lens[4], lens[5])
                ideal = _map_radii(radial, distorted_radii, ideal_radii)
        out[i] = ideal
    return out


@lru_cache(maxsize=256)
def _radial_table(radial: tuple[float, ...], fisheye: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return ideal and distorted radii, as far as the second grows with the first."""
    ideal = np.tan(_ANGLES)
    base = _ANGLES if fisheye else ideal
    distorted = base * np.polynomial.polynomial.polyval(base**2, (1.0, *radial))
    folds_next = np.append(np.diff(distorted) <= 0, True)
    end = 1 + np.argmax(folds_next)
    return ideal[:end], distorted[:end]


def _tangential_shift(points: NDArray[Any], p1: float, p2: float) -> NDArray[Any]:
    x, y = points.T
    r2 = x * x + y * y
    twice_xy = 2 * x * y
    shift_x = p1 * twice_xy + p2 * (r2 + 2 * x * x)
    shift_y = p2 * twice_xy + p1 * (r2 + 2 * y * y)
    return np.stack([shift_x, shift_y], axis=-1)


def _map_radii(
    points: NDArray[Any], before: NDArray[Any], after: NDArray[Any], beyond: float | None = None
) -> NDArray[Any]:
    """Move points (P, 2) along their radii by a table. Past it they get `beyond`, or its end."""
    radius = np.maximum(np.sqrt(np.einsum("pi,pi->p", points, points)), 1e-12)
    new_radius = np.interp(radius, before, after, right=beyond)
    return points * (new_radius / radius)[:, None]
