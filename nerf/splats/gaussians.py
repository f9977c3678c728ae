"""Gaussians as every reader returns them."""

from dataclasses import dataclass

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError

HARMONIC_0 = 0.28209479  # the spherical harmonic of degree 0: 1 / (2 sqrt(pi))
MOST_HARMONICS = 15  # those of degrees 1 to 3; a file's higher ones are dropped

_MOST_GAUSSIANS = 30_000_000  # chosen by hand, to bound what a file's header can make us allocate
LARGEST_VALUE = 1e12  # three such factors still fit in float32


@dataclass(frozen=True, eq=False)
class Gaussians:
    """N Gaussians, decoded, in their file's own world. Arrays are float32.

    Attributes:
        positions: (N, 3), which may be float64.
        scales: (N, 3) standard deviations.
        rotations: (N, 4) quaternions as w, x, y, z, of any length.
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

    def valid(self) -> Array:
        """Return (N,) bool: which have a rotation, and values finite and small enough to square."""
        valid = np.abs(self.rotations).max(axis=1) > 1e-12
        for array in (self.positions, self.scales, self.rotations, self.opacities, self.colors):
            valid &= (np.abs(array) < LARGEST_VALUE).reshape(len(self), -1).all(axis=1)
        return valid & np.isfinite(self.harmonics.sum(axis=(1, 2)))


def check_count(count: int) -> None:
    """Raise InputError if the `count` of Gaussians that a file claims is none, or too many."""
    if not 0 < count <= _MOST_GAUSSIANS:
        raise InputError(f"it claims {count:,} Gaussians; the limit is 1 to {_MOST_GAUSSIANS:,}")


def no_harmonics(count: int) -> Array:
    """Return (count, 0, 3) the harmonics of Gaussians that look the same from everywhere."""
    return np.empty((count, 0, 3), np.float32)


def from_smallest_three(stored: Array, omitted: Array) -> Array:
    """Return unit quaternions (N, 4), from files that leave out one positive part of each.

    Args:
        stored: (N, 3) the other parts, in order.
        omitted: (N,) the place of the one left out, from 0 to 3.
    """
    quaternions = np.empty((len(stored), 4), np.float32)
    missing = np.arange(4) == omitted[:, None]
    quaternions[missing] = np.sqrt((1 - np.square(stored).sum(axis=1)).clip(0))
    quaternions[~missing] = stored.ravel()
    return quaternions
