"""Lens distortion on the image plane (x right, y down, at unit depth).

Points are (N, P, 2), coefficients (N, 6) as k1, k2, k3, k4, p1, p2, and `fisheye` is (N,).
Radial distortion is a table per lens, from the angle off the axis to the distorted radius,
which serves both directions and shows where the polynomial stops being a lens.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ANGLES = np.linspace(0, np.radians(89), 8192)


@lru_cache(maxsize=256)
def _table(radial: tuple[float, ...], fisheye: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """Undistorted and distorted radii, as far as the second grows with the first."""
    ideal = np.tan(_ANGLES)
    base = _ANGLES if fisheye else ideal
    seen = base * np.polynomial.polynomial.polyval(base**2, (1.0, *radial))
    end = 1 + np.argmax(np.append(np.diff(seen) <= 0, True))
    return ideal[:end], seen[:end]


def _tangential(points: NDArray[Any], p1: float, p2: float) -> NDArray[Any]:
    x, y = points.T
    r2, xy = x * x + y * y, 2 * x * y
    return np.stack([p1 * xy + p2 * (r2 + 2 * x * x), p2 * xy + p1 * (r2 + 2 * y * y)], axis=-1)


def _rescale(
    points: NDArray[Any], before: NDArray[Any], after: NDArray[Any], beyond: float | None
) -> NDArray[Any]:
    radius = np.maximum(np.sqrt(np.einsum("pi,pi->p", points, points)), 1e-12)
    return points * (np.interp(radius, before, after, right=beyond) / radius)[:, None]


def distort(
    points: NDArray[Any], coefficients: NDArray[Any], fisheye: NDArray[Any]
) -> NDArray[Any]:
    """Where the lens puts ideal `points`; NaN past the model's valid field."""
    out = np.empty_like(points)
    for i, (ideal, k) in enumerate(zip(points, coefficients, strict=True)):
        table = _table(tuple(k[:4]), bool(fisheye[i]))
        out[i] = _rescale(ideal, *table, np.nan) + _tangential(ideal, k[4], k[5])
    return out


def undistort(
    points: NDArray[Any], coefficients: NDArray[Any], fisheye: NDArray[Any]
) -> NDArray[Any]:
    """The ideal points that the lens puts at `points`, clamped to the model's valid field."""
    out = np.empty_like(points)
    for i, (seen, k) in enumerate(zip(points, coefficients, strict=True)):
        after, before = _table(tuple(k[:4]), bool(fisheye[i]))
        ideal = _rescale(seen, before, after, None)
        for _ in range(4 if k[4:].any() else 0):
            ideal = _rescale(seen - _tangential(ideal, k[4], k[5]), before, after, None)
        out[i] = ideal
    return out
