"""Gaussians as every reader returns them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError

MAX_GAUSSIANS = 30_000_000
BASE = 0.28209479  # the spherical harmonic of degree 0


@dataclass(frozen=True, eq=False)
class Gaussians:
    """N Gaussians, decoded, in their file's own world. Arrays are float32.

    Attributes:
        positions: (N, 3), which may be float64.
        scales: (N, 3) standard deviations.
        rotations: (N, 4) as w, x, y, z, of any length.
        opacities: (N,) from 0 to 1.
        colors: (N, 3) without the part that depends on direction.
        harmonics: (N, K, 3) that part's coefficients, with K one of 0, 3, 8 and 15.
        up: (3,) if the file states it.
        antialiased: whether they were trained to fade as they shrink below a pixel.
    """

    positions: Array
    scales: Array
    rotations: Array
    opacities: Array
    colors: Array
    harmonics: Array
    up: Array | None = None
    antialiased: bool = False

    def __len__(self) -> int:
        return len(self.positions)

    def sound(self) -> Array:
        """(N,) bool: finite, and small enough to square."""
        sound = np.abs(self.rotations).max(axis=1) > 1e-12
        for array in (self.positions, self.scales, self.rotations, self.opacities, self.colors):
            sound &= (np.abs(array) < 1e12).reshape(len(self), -1).all(axis=1)
        return sound & np.isfinite(self.harmonics.sum(axis=(1, 2)))


def check_count(count: int) -> None:
    """Refuse a file by its header."""
    if not 0 < count <= MAX_GAUSSIANS:
        raise InputError(f"it claims {count:,} Gaussians; the limit is 1 to {MAX_GAUSSIANS:,}")


def smallest_three(others: Array, omitted: Array) -> Array:
    """Unit quaternions (N, 4) from three parts (N, 3) and the positive fourth's place (N,)."""
    whole = np.empty((len(others), 4), np.float32)
    missing = np.arange(4) == omitted[:, None]
    whole[missing] = np.sqrt((1 - np.square(others).sum(axis=1)).clip(0))
    whole[~missing] = others.ravel()
    return whole
