"""Guessing which way is up among splats, when nothing states it."""

from typing import NamedTuple

import numpy as np

from nerf.splats.raster import Rasteriser, Sample
from scene_search.geometry.cameras import Array, unit

_CUSTOMARY_UP = (0.0, -1.0, 0.0)  # in a PLY, and in whatever the usual tools make of one
_Z_UP = (0.0, 0.0, 1.0)

# All of these were chosen by hand. Lengths are in the rasteriser's units.
_SAMPLE_SIZE = 50_000
_AREA_QUANTILE = 0.9  # larger Gaussians, which tend to be sky or haze, count as this one does

# A floor leans from the customary up, or else is exactly level in a z-up world.
_TRIALS = 200  # random directions around the customary up
_TRIAL_SPREAD = 0.6
_MOST_LEAN = 45  # degrees, of those that are tried
_TRIAL_COSINE = 0.98  # a Gaussian votes for a trial whose cosine with its normal is over this
_LEANING_COSINE = 0.9  # a floor must be this near the best trial,
_LEVEL_COSINE = 0.999  # or this near z
_CUSTOMARY_BONUS = 1.3  # how much the first kind is preferred

_REFINEMENTS = 6
_PARALLEL_COSINE = 0.96  # a Gaussian lies in a plane if their normals agree this well
_HEIGHT_RANGE = (-3, 3)
_HEIGHT_BINS = 60
_HALF_BIN = 0.05
_LEAST_FLOOR_SHARE = 0.06  # of all flat area; more misses small floors, and less finds false ones
_CLEARANCE = 0.15  # from a floor, for a Gaussian to be above or below it
_CEILING_GAP = 0.5
_LOPSIDED = 6  # a floor is turned over if it has this many times as much below as above

# An object stands on the origin if it starts there on one axis, and is centred on the others.
_STANDING_TOLERANCE = 0.06
_MOST_OFF_CENTRE = 0.5


class _Discs(NamedTuple):
    """M Gaussians as pieces of surface."""

    normals: Array  # (M, 3) each one's shortest axis, with either sign
    weights: Array  # (M,) its share of the visible area; zero if it is not flat


class _Floor(NamedTuple):
    up: Array  # (3,)
    score: float


def guess_up(splats: Rasteriser) -> Array:
    """Return (3,) the likely up of `splats`.

    That is away from a floor, or else away from the origin that an object stands on, or else -y.
    """
    sample = splats.sample(_SAMPLE_SIZE)
    discs = _discs(sample)
    candidates = [
        _floor_near(_commonest_normal(discs), _LEANING_COSINE, _CUSTOMARY_BONUS, sample, discs),
        _floor_near(np.array(_Z_UP), _LEVEL_COSINE, 1, sample, discs),
    ]
    floors = [floor for floor in candidates if floor is not None]
    if floors:
        return max(floors, key=lambda floor: floor.score).up
    return _up_of_object(sample.positions, origin=-splats.centre / splats.radius)


def _discs(sample: Sample) -> _Discs:
    variances, axes = np.linalg.eigh(sample.covariances)
    thickness, width, length = np.sqrt(variances.clip(1e-20)).T
    area = width * length
    visible_area = sample.opacities * np.minimum(area, np.quantile(area, _AREA_QUANTILE))
    weights = np.where(thickness < width / 2, visible_area, 0)
    return _Discs(axes[..., 0], weights / (weights.sum() + 1e-30))


def _commonest_normal(discs: _Discs) -> Array:
    """Return (3,) the direction that most area faces, among random ones near the customary up."""
    customary = np.array(_CUSTOMARY_UP)
    noise = np.random.default_rng(0).standard_normal((_TRIALS, 3))
    trials = unit(customary + _TRIAL_SPREAD * noise)
    trials = trials[trials @ customary > np.cos(np.radians(_MOST_LEAN))]
    votes = discs.weights @ (np.abs(discs.normals @ trials.T) > _TRIAL_COSINE)
    return trials[votes.argmax()]


def _floor_near(
    guess: Array, least_cosine: float, bonus: float, sample: Sample, discs: _Discs
) -> _Floor | None:
    """Return the floor whose normal is within `least_cosine` of `guess` (3,), if there is one.

    A floor is a peak in the histogram of the heights of the discs that are parallel to it. Things
    stand on it, so up is the side with far more of them, unless a ceiling makes that unclear. Its
    score is its share of the area, times `bonus`.
    """
    normal = _refined_normal(guess, discs)
    heights = sample.positions @ normal
    parallel = np.abs(discs.normals @ normal) > _PARALLEL_COSINE
    weights = np.where(parallel, discs.weights, 0)
    shares, edges = np.histogram(heights, _HEIGHT_BINS, _HEIGHT_RANGE, weights=weights)
    peak = int(np.convolve(shares, np.ones(3), "same").argmax())
    share = shares[max(peak - 1, 0) : peak + 2].sum()
    if not (share > _LEAST_FLOOR_SHARE and normal @ guess > least_cosine):
        return None

    heights = heights - edges[peak] - _HALF_BIN
    above = sample.opacities @ (heights > _CLEARANCE)
    below = sample.opacities @ (heights < -_CLEARANCE)
    has_ceiling = shares[np.abs(edges[:-1] - edges[peak]) > _CEILING_GAP].sum() > share / 2
    upside_down = below > _LOPSIDED * above and not has_ceiling
    return _Floor(-normal if upside_down else normal, bonus * share)


def _refined_normal(normal: Array, discs: _Discs) -> Array:
    """Return `normal` (3,) moved by mean shift to the middle of the discs' normals near it."""
    for _ in range(_REFINEMENTS):
        cosines = discs.normals @ normal
        signed_weights = discs.weights * cosines * (np.abs(cosines) > _PARALLEL_COSINE)
        normal = unit(signed_weights @ discs.normals + 1e-9 * normal)
    return normal


def _up_of_object(points: Array, origin: Array) -> Array:
    """Return (3,) the axis along which `points` (M, 3) rise from `origin` (3,), or else -y."""
    low, high = np.quantile(points, [0.001, 0.999], axis=0) - origin
    off_centre = (low + high) / (high - low + 1e-30)  # ±1 if it starts at the origin; 0 if centred
    axis = int(np.abs(off_centre).argmax())
    _, second, most = np.sort(np.abs(off_centre))
    if abs(most - 1) < _STANDING_TOLERANCE and second < _MOST_OFF_CENTRE:
        return np.eye(3)[axis] * np.sign(off_centre[axis])
    return np.array(_CUSTOMARY_UP)
