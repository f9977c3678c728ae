"""The private coordinate frame in which fields are trained, derived from the capture alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from scene_search.geometry.cameras import Array, Cameras, unit

REACH = 32  # a field extends this many times the radius of the cameras and their subject


@dataclass(frozen=True)
class Frame:
    """A similarity from the capture's world to a cube of side 2 around the origin.

    Attributes:
        centre: (3,) in the world.
        axes: (3, 3) with the frame's axes as columns; z is up.
        scale: world units per unit of the frame.
    """

    centre: Array
    axes: Array
    scale: float

    @classmethod
    def around(cls, cameras: Cameras, distances: Array, up: Array) -> Frame:
        """The frame for cameras whose subjects lie `distances` (N,) in front of them."""
        subjects = cameras.positions + distances[:, None] * cameras.forward
        centre = subjects.mean(axis=0)
        radius = np.linalg.norm(np.vstack([subjects, cameras.positions]) - centre, axis=1).max()
        # Walls tend to face the cameras, and a wall along an axis needs the fewest cells.
        level = np.vstack([cameras.forward.mean(axis=0), cameras.rotations[0].T * [[0.05]]])
        level = np.cross(up, level)
        x = unit(level[np.linalg.norm(level, axis=1).argmax()])
        return cls(centre, np.stack([x, np.cross(up, x), up], axis=1), float(radius * REACH))

    def points(self, world: Array) -> Array:
        """World points (..., 3) in the frame."""
        return (world - self.centre) @ self.axes / self.scale

    def cameras(self, cameras: Cameras) -> Cameras:
        """World cameras in the frame."""
        position = self.points(cameras.positions)[..., None]
        return cameras.replace(poses=np.concatenate([self.axes.T @ cameras.rotations, position], 2))


def subject_distances(cameras: Cameras, thumbnails: list[Array]) -> Array:
    """(N,) roughly how far each camera is from what it photographed.

    Poses alone do not say: cameras may face inwards, outwards or all one way. So each of a few
    photos is compared with its neighbours at a sweep of depths, and the best match is taken.

    Args:
        thumbnails: small (h, w) grey copies of the photos.
    """
    positions = cameras.positions
    spread = np.linalg.norm(positions - positions.mean(axis=0), axis=1).mean()
    depths = spread * np.geomspace(0.02, 100, 64)
    probes = np.unique(np.linspace(0, len(cameras) - 1, 24).astype(int))
    small = cameras.resized([t.shape[::-1] for t in thumbnails])
    detail = [ndimage.gaussian_filter(t, 0.7) - ndimage.gaussian_filter(t, 4) for t in thumbnails]
    matches = np.stack([_sweep(small, detail, i, depths, spread) for i in probes])
    if not matches.any():
        return np.full(len(cameras), spread)
    # One photo's match can be a fluke, so each is averaged with those of the probes near it.
    apart = np.linalg.norm(positions[:, None] - positions[probes], axis=-1) / spread
    blended = ndimage.gaussian_filter1d(np.exp(-(apart**2)) @ matches + 1e-9 * matches.sum(0), 1)
    return depths[blended.argmax(axis=1)]


def _sweep(cameras: Cameras, detail: list[Array], i: int, depths: Array, spread: float) -> Array:
    """How well photo i agrees with its neighbours if it shows a wall at each depth."""
    apart = np.linalg.norm(cameras.positions - cameras.positions[i], axis=1) / spread
    turned = np.linalg.norm(cameras.forward - cameras.forward[i], axis=1)
    cost = np.where(apart > 1e-3, np.abs(apart - 0.15) + turned, np.inf)
    points = cameras.positions[i] + depths[:, None, None] * cameras[i].rays().reshape(1, -1, 3)
    mine, match = detail[i].reshape(1, -1), np.zeros(len(depths))
    for j in np.argsort(cost)[: min(3, np.isfinite(cost).sum())]:
        pixels = np.nan_to_num(cameras[j].project(points.reshape(-1, 3))[0][0], nan=-9) - 0.5
        theirs = ndimage.map_coordinates(detail[j], pixels.T[::-1], order=1).reshape(
            len(depths), -1
        )
        energy = np.sqrt((mine**2).sum() * (theirs**2).sum(axis=1)) + 1e-12
        match += np.maximum((mine * theirs).sum(axis=1) / energy, 0)
    return match
