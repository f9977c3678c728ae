"""The private coordinate frame in which fields are trained, derived from the capture alone."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.support.progress import check_cancelled

# All of these were chosen by hand.
REACH = 32  # a field extends this many times the radius of the cameras and their subject
_LEAST_HEADING = 0.05  # a shorter mean viewing direction, when level, does not set the axes

# The plane sweep. Lengths are in spreads: the cameras' mean distance from their centroid.
_DEPTHS = np.geomspace(0.02, 100, 64)
_PROBES = 24  # photos that are swept; more follow a varied capture better, and take longer
_NEIGHBOURS = 3  # photos that each is compared with
_BEST_BASELINE = 0.15  # wider tells depths apart better, but matches less
_LEAST_BASELINE = 1e-3  # a nearer camera is at the same place, and shows no depth
_FINE_BLUR = 0.7  # photos are compared by their detail between this blur, in pixels,
_COARSE_BLUR = 4  # and this one

_OFF_IMAGE = -9  # a pixel coordinate at which sampling gives zero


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
        """Return the frame that is centred on what a capture shows.

        Args:
            cameras: the capture's, in its world.
            distances: (N,) how far in front of each its subject lies.
            up: (3,) the world's up, of unit length.
        """
        subjects = cameras.positions + distances[:, None] * cameras.forward
        centre = subjects.mean(axis=0)
        radius = np.linalg.norm(np.vstack([subjects, cameras.positions]) - centre, axis=1).max()
        x = _level_axis(cameras, up)
        axes = np.stack([x, np.cross(up, x), up], axis=1)
        return cls(centre, axes, float(radius * REACH))

    def points(self, world: Array) -> Array:
        """Return `world` points (..., 3) in the frame."""
        return (world - self.centre) @ self.axes / self.scale

    def cameras(self, cameras: Cameras) -> Cameras:
        """Return the world's `cameras` in the frame."""
        rotations = self.axes.T @ cameras.rotations
        positions = self.points(cameras.positions)
        return cameras.replace(poses=np.concatenate([rotations, positions[..., None]], axis=2))


def _level_axis(cameras: Cameras, up: Array) -> Array:
    """Return a level unit vector across the cameras' mean viewing direction.

    Walls tend to face the cameras, and a wall along an axis needs the fewest cells. Where the
    cameras face every way, one of the first camera's own axes stands in for that direction.
    """
    headings = np.vstack([cameras.forward.mean(axis=0), cameras.rotations[0].T * _LEAST_HEADING])
    across = np.cross(up, headings)
    return unit(across[np.linalg.norm(across, axis=1).argmax()])


def subject_distances(cameras: Cameras, thumbnails: list[Array]) -> Array:
    """Return (N,) roughly how far each camera is from what it photographed.

    Poses alone do not say: cameras may face inwards, outwards or all one way. So each of a few
    photos, the probes, is compared with its neighbours at a sweep of depths. One photo's best
    match can be a fluke, so each camera takes the depth that suits the probes near it together.

    Args:
        cameras: the photos' cameras.
        thumbnails: small (h, w) grey copies of the photos.
    """
    positions = cameras.positions
    spread = np.linalg.norm(positions - positions.mean(axis=0), axis=1).mean()
    depths = spread * _DEPTHS
    probes = np.unique(np.linspace(0, len(cameras) - 1, _PROBES).astype(int))
    small = cameras.resized([thumbnail.shape[::-1] for thumbnail in thumbnails])
    details = [_detail(thumbnail) for thumbnail in thumbnails]
    matches = np.stack([_sweep(small, details, probe, depths, spread) for probe in probes])
    if not matches.any():
        return np.full(len(cameras), spread)
    apart = np.linalg.norm(positions[:, None] - positions[probes], axis=-1) / spread
    nearby = np.exp(-(apart**2)) @ matches
    nearby += 1e-9 * matches.sum(axis=0)  # decides for a camera that is far from every probe
    smoothed = ndimage.gaussian_filter1d(nearby, sigma=1)
    return depths[smoothed.argmax(axis=1)]


def _detail(image: Array) -> Array:
    """Return an image band-passed, so that neither noise nor exposure decides a match."""
    return ndimage.gaussian_filter(image, _FINE_BLUR) - ndimage.gaussian_filter(image, _COARSE_BLUR)


def _sweep(
    cameras: Cameras, details: list[Array], probe: int, depths: Array, spread: float
) -> Array:
    """Return (D,) how well photo `probe` agrees with its neighbours if it shows a wall at `depths`.

    Each neighbour is warped into the photo through that wall. Agreement is their normalised
    cross-correlation where that is positive, summed over the neighbours.
    """
    check_cancelled()
    rays = cameras[probe].rays().reshape(1, -1, 3)
    points = cameras.positions[probe] + depths[:, None, None] * rays
    own = details[probe].reshape(1, -1)
    agreement = np.zeros(len(depths))
    for neighbour in _neighbours(cameras, probe, spread):
        pixels, _ = cameras[neighbour].project(points.reshape(-1, 3))
        x, y = np.nan_to_num(pixels[0], nan=_OFF_IMAGE).T - 0.5
        warped = ndimage.map_coordinates(details[neighbour], (y, x), order=1)
        warped = warped.reshape(len(depths), -1)
        energy = np.sqrt((own**2).sum() * (warped**2).sum(axis=1)) + 1e-12
        agreement += np.maximum((own * warped).sum(axis=1) / energy, 0)
    return agreement


def _neighbours(cameras: Cameras, probe: int, spread: float) -> Array:
    """Return the indices of the cameras that make the best stereo pairs with camera `probe`."""
    baseline = np.linalg.norm(cameras.positions - cameras.positions[probe], axis=1) / spread
    turn = np.linalg.norm(cameras.forward - cameras.forward[probe], axis=1)
    usable = baseline > _LEAST_BASELINE
    cost = np.where(usable, np.abs(baseline - _BEST_BASELINE) + turn, np.inf)
    return np.argsort(cost)[: min(_NEIGHBOURS, usable.sum())]
