"""Coverage: how much of a view the photos vouch for, from 0 to 1.

A point in view earns credit from a photo that saw it unobstructed, from a similar direction and
with enough pixels, and a little more if others did too. Unseen space, holes, and the insides and
backs of things earn none, and count three times over. Around a lone object, empty pixels are left
out, so long as the view shows a fair part of the object. A view of nothing has no coverage.
"""

import math

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.visibility import Visibility

# These were chosen by hand, on the captures in docs/performance.md. benchmarks/coverage.py
# measures how well they rank views by their true error.
TRUST = 0.8  # the least coverage at which a view is scored, by default
PROBE_SIDE = 16  # pixels, of the depth render that stands for a view
_HALF_CREDIT_TURN = math.radians(60)  # a photo from this far round gives half the credit
_HALF_CREDIT_PIXELS = 25  # so does one with this many pixels across the view
_HALF_CREDIT_FRACTION = 10  # or, if that is fewer, with one in this many of its own
_SHARP_MULTIPLE = 3.5  # of those pixels, which a view needs to be trusted
_ONE_WITNESS_LOSS = 0.4  # the most credit that is lost for want of further photos
_WITNESS_POWER = 1.5  # how quickly further photos restore it
_UNSEEN_CREDIT = 0.1  # a point with less was not seen at all
_GLIMPSE = 0.25  # a view of a lone object must be this full of it, beside a typical photo
_IN_AIR_MAJORITY = 0.7  # of the photos' weight, which must have seen through a point
_HAZY_SHARES = (0.55, 0.8)  # of a view in the air, between which its credit falls
_HAZY_CREDITS = (1, 0.5)  # from the first of these to the second


def coverage(visibility: Visibility, cameras: Cameras, depths: Array) -> Array:
    """Return the coverage (N,) of some views.

    Args:
        visibility: what the scene's photos saw.
        cameras: the views' cameras.
        depths: (N, PROBE_SIDE, PROBE_SIDE) their solid depth.
    """
    positions = cameras.positions - visibility.origin
    rays = cameras.resized((PROBE_SIDE, PROBE_SIDE)).rays()
    angles = (cameras.size / cameras.focal).min(axis=1)
    judge = _Judge(visibility)
    views = zip(positions, rays, depths, angles, strict=True)
    return np.array([judge.coverage(*view) for view in views])


def narrowest_angle(visibility: Visibility) -> float:
    """Return about the least angle, in radians, that a trusted view from among the photos spans."""
    judge = _Judge(visibility)
    return float(_SHARP_MULTIPLE * judge.half_credit_pixels / np.median(judge.focal))


class _Judge:
    """Works out one view's coverage at a time. Positions are about the visibility's origin."""

    def __init__(self, visibility: Visibility) -> None:
        cameras = visibility.cameras
        self.visibility = visibility
        self.positions = (cameras.positions - visibility.origin).astype(np.float32)
        self.focal = cameras.focal[:, 1].astype(np.float32)
        photo_pixels = np.median(cameras.size.min(axis=1))
        self.half_credit_pixels = float(
            min(_HALF_CREDIT_PIXELS, photo_pixels / _HALF_CREDIT_FRACTION)
        )
        glimpse = _GLIMPSE * visibility.typical_solid if visibility.lone_object else 0
        self.least_solid = max(glimpse, 1 / PROBE_SIDE**2)

    def coverage(self, position: Array, rays: Array, depth: Array, angle: float) -> float:
        """For a view with `rays` (H, W, 3) and `depth` (H, W), `angle` radians across."""
        solid = np.isfinite(depth)
        if not solid.any():
            return 0.0
        credit = self._credit(position, rays[solid], depth[solid], angle)
        if not self.visibility.lone_object:
            credit = np.append(credit, self._is_sky(rays[~solid]))
        seen = (credit > _UNSEEN_CREDIT).mean()
        fullness = min(solid.mean() / self.least_solid, 1)
        return float(credit.mean() * seen**2 * fullness)

    def _is_sky(self, rays: Array) -> Array:
        """(P,) whether most of the photos that looked along each ray saw nothing either."""
        reach = self.visibility.sight(rays, directions=True).reach
        return np.isinf(reach).sum(axis=0) > np.count_nonzero(reach, axis=0) / 2

    def _credit(self, position: Array, rays: Array, depth: Array, angle: float) -> Array:
        """(P,) for the points at `depth` (P,) along `rays` (P, 3)."""
        points = (position + depth[:, None] * rays).astype(np.float32)
        sight = self.visibility.sight(points)
        photo, point = np.nonzero(sight.depth < sight.reach)  # each time that a photo saw a point
        photo_depth = sight.depth[photo, point]
        turn = _angles(points[point] - self.positions[photo], _unit32(rays)[point])
        pixels = self.focal[photo] / photo_depth * depth[point] * angle
        weight = 1 / (1 + np.square(turn / _HALF_CREDIT_TURN))
        weight *= np.square(pixels) / (np.square(pixels) + self.half_credit_pixels**2)
        credit = np.zeros(len(points), weight.dtype)
        np.maximum.at(credit, point, weight)

        # A veil of haze before the lens puts the whole view where photos saw clear air.
        seen_through = photo_depth < self.visibility.clear_depth(sight.cells[photo, point])
        votes = np.bincount(point, weight * (seen_through - _IN_AIR_MAJORITY), len(points))
        credit *= np.interp((votes > 0).sum() / PROBE_SIDE**2, _HAZY_SHARES, _HAZY_CREDITS)

        witnesses = np.bincount(point, weight, len(points))
        return credit * (1 - _ONE_WITNESS_LOSS / (1 + witnesses) ** _WITNESS_POWER)


def _unit32(vectors: Array) -> Array:
    single = vectors.astype(np.float32)
    return single / np.linalg.norm(single, axis=1, keepdims=True)


def _angles(vectors: Array, units: Array) -> Array:
    """(P,) radians between `vectors` (P, 3) and unit vectors (P, 3)."""
    cosine = np.einsum("ij,ij->i", vectors, units)
    cosine /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.arccos(cosine.clip(-1, 1))
