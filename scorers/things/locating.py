"""From boxes in many photos to places in 3D on which those photos agree.

The best boxes are lifted to spheres through the scene's depth. Then, greedily: the sphere with the
most support is refined, slid onto a surface and kept, and the boxes that it explains are removed.
A sphere is an array (4,) of its centre and radius.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scene_search.geometry.cameras import Array, unit
from scene_search.protocols.survey import Survey
from scene_search.protocols.views import solid_depth
from scene_search.support.progress import check_cancelled
from scorers.imaging.cropping import facing
from scorers.things.index import Index
from scorers.things.sightings import Sightings

# These were chosen by hand, on the captures in docs/performance.md.
_SEEDS = 200  # boxes that are lifted to spheres
_RANKING_BOXES = 600  # boxes whose votes rank those spheres
_RECOUNTED = 32  # spheres whose support is counted again at a time
_WITNESSES = 5  # a candidate's strength is the mean over this many photos, or a quarter of them
_PHOTOS_PER_WITNESS = 4  # a small capture has fewer witnesses,
_LEAST_WITNESSES = 2  # down to this
_EXPLAINED_FIT = 0.3  # a box that fits a kept sphere this well is removed
_FULL_FIT = 0.5  # and one that fits this well gives it its whole score as evidence
_SAME_PLACE = 0.7  # of the larger radius: nearer spheres are one, if their sizes are alike too
_SAME_SIZE = 2.2
_PEER_SIZE = 0.75  # of the larger radius: above it, two candidates are not a whole and a part
_PEER_REACH = 0.9  # and they are one thing only if their centres are within this much of it
_ALIKE_STRENGTH = 0.65  # of another candidate's, at the least, for one that resembles it
_ALIKE_SIZES = (0.6, 1.6)  # times its radius

_PROBE_SIDE = 8  # pixels, of the depth renders
_LIFT_PROBE = 0.6  # the share of a box that is probed for its depth
# A thin thing is in front of most of its box, and a half-hidden one behind most of it.
_LIFT_QUANTILES = np.array([[0.1], [0.45], [0.8]])
_LIFT_BEHIND = 0.2  # of a radius, by which a centre lies behind the surface

_REFINE_SPREADS = np.geomspace(0.4, 0.03, 8)  # in radii, of each round of a random search
_REFINE_TRIES = 48
_REFINE_FIT = 0.02  # a box that fits worse has no say
_REFINE_STIFFNESS = 0.02  # the support that is lost for each squared radius moved

_GROUND_FIT = 0.05  # a box that fits worse has no say
_GROUND_PHOTOS = 8  # from which the surface is probed
_GROUND_PROBE = 0.7  # the share of the sphere that is probed
_GROUND_SLIDES = np.geomspace(0.6, 1 / 0.6, 41)  # factors on the distance that are tried
_GROUND_FLOOR = 0.02  # added to the share of the surface that a sphere holds


@dataclass(frozen=True, eq=False)
class Candidate:
    """A sphere that may hold the thing.

    Attributes:
        centre: (3,) in the world.
        radius: in world units.
        strength: the detector's mean score in the photos that show it best.
        evidence: (N,) the detector's score for it in each indexed photo.
    """

    centre: Array
    radius: float
    strength: float
    evidence: Array

    def overlaps(self, other: Candidate) -> bool:
        """Tell whether this and an `other` are one thing, or a thing and a part of it."""
        smaller, larger = sorted([self.radius, other.radius])
        reach = _PEER_REACH * larger if smaller > _PEER_SIZE * larger else larger + smaller
        return bool(np.linalg.norm(self.centre - other.centre) < reach)

    def resembles(self, other: Candidate) -> bool:
        """Tell whether the detector rates this nearly as high as an `other` of much its size."""
        strong = self.strength > _ALIKE_STRENGTH * other.strength
        smallest, largest = _ALIKE_SIZES
        return strong and smallest < self.radius / other.radius < largest


def locate(survey: Survey, index: Index, scores: Sequence[Array], count: int) -> list[Candidate]:
    """Find separate places that many photos' boxes point to, and return the strongest first.

    Args:
        survey: gives the scene's depth.
        index: the photos and their boxes.
        scores: (B,) from 0 to 1 for each photo's boxes.
        count: the most to return.
    """
    sightings = Sightings(index, scores)
    seeds = _lifted(sightings, survey)
    unexplained = sightings.scores.copy()
    witnesses = min(_WITNESSES, max(len(scores) // _PHOTOS_PER_WITNESS, _LEAST_WITNESSES))
    least_voting = np.sort(unexplained, axis=None)[-_RANKING_BOXES:][0]
    votes = np.where(unexplained >= least_voting, np.square(unexplained), 0)
    support = sightings.support(seeds, votes)
    stale = np.zeros(len(seeds), bool)
    spheres = np.empty((0, 4))
    candidates = list[Candidate]()
    while len(candidates) < count and support.max(initial=0) > 0:
        check_cancelled()
        best = support.argmax()
        if stale[best]:  # removing boxes only lowers support, so just the front runners are counted
            front = np.argsort(-support * stale)[: min(stale.sum(), _RECOUNTED)]
            support[front] = sightings.support(seeds[front], np.where(unexplained > 0, votes, 0))
            stale[front] = False
            continue
        sphere = _refined(sightings, seeds[best], unexplained)
        sphere = _grounded(sightings, sphere, unexplained, survey)
        fits = sightings.fits(sphere)
        evidence = (np.minimum(fits / _FULL_FIT, 1) * unexplained).max(axis=1)
        unexplained[fits > _EXPLAINED_FIT] = 0
        support[_same(sphere, seeds)] = 0
        support[best] = 0
        stale = support > 0
        if not _same(sphere, spheres).any():
            spheres = np.vstack([spheres, sphere])
            strength = float(np.sort(evidence)[-witnesses:].mean())
            candidates.append(Candidate(sphere[:3], float(sphere[3]), strength, evidence))
    return sorted(candidates, key=lambda candidate: -candidate.strength)


def _lifted(sightings: Sightings, survey: Survey) -> Array:
    """Spheres (H, 4) for the best boxes, each at a few likely depths."""
    best = np.argsort(-sightings.scores, axis=None, kind="stable")[:_SEEDS]
    photos, boxes = np.unravel_index(best, sightings.scores.shape)
    origins = sightings.cameras.positions[photos]
    rays = sightings.rays[photos, boxes]
    directions = unit(rays)
    # Off the axis, a box spans a smaller angle than its tangents say.
    angles = sightings.halves[photos, boxes] / np.linalg.norm(rays, axis=1) ** 1.5
    far = 1 + np.abs(origins).max()  # enough that rounding does not matter
    targets = origins + far * directions
    probes = facing(origins, targets, _LIFT_PROBE * far * angles, survey.space.up, _PROBE_SIDE)
    depths = np.sort(solid_depth(survey.scene.render(probes)).reshape(len(best), -1))
    ranks = (np.isfinite(depths).sum(axis=1) * _LIFT_QUANTILES).astype(int)
    distances = depths[np.arange(len(best)), ranks] * (1 + _LIFT_BEHIND * angles)
    quantile, seed = np.nonzero(np.isfinite(distances))
    distance = distances[quantile, seed, None]
    return np.hstack([origins[seed] + distance * directions[seed], distance * angles[seed, None]])


def _refined(sightings: Sightings, sphere: Array, scores: Array) -> Array:
    """The sphere nearby that fits its boxes best. Without parallax, it keeps its depth."""
    rng = np.random.default_rng(0)
    best = sphere
    for spread in _REFINE_SPREADS:
        steps = spread * rng.standard_normal((_REFINE_TRIES, 4))
        steps[0] = 0  # staying is one of the tries
        tried = best + best[3] * np.hstack([steps[:, :3], np.expm1(steps[:, 3:] / 2)])
        moved = np.square((tried - sphere)[:, :3] / sphere[3]).sum(axis=1)
        support = sightings.support(tried, np.where(sightings.fits(best) > _REFINE_FIT, scores, 0))
        best = tried[(support / (1 + _REFINE_STIFFNESS * moved)).argmax()]
    return best


def _grounded(sightings: Sightings, sphere: Array, scores: Array, survey: Survey) -> Array:
    """A sphere slid along the photos' line of sight, to where they also see a surface.

    Boxes fix a direction well, but fix a distance only as well as their parallax allows.
    """
    fits = sightings.fits(sphere)
    votes = (fits * scores).max(axis=1) + 1e-30
    voters = np.clip((votes > 1e-20).sum(), 1, _GROUND_PHOTOS)
    origins = sightings.cameras.positions[np.argsort(-votes)[:voters]]
    probes = facing(origins, sphere[:3], _GROUND_PROBE * sphere[3], survey.space.up, _PROBE_SIDE)
    depth = solid_depth(survey.scene.render(probes))
    hit = np.isfinite(depth)
    surface = (origins[:, None, None] + np.where(hit, depth, 0)[..., None] * probes.rays())[hit]

    eye = np.average(sightings.cameras.positions, axis=0, weights=votes)
    centres = eye + _GROUND_SLIDES[:, None] * (sphere[:3] - eye)
    # Each keeps the size that it appears to have, on the geometric mean over the photos.
    growths = [
        np.linalg.norm(centres - o, axis=1) / np.linalg.norm(sphere[:3] - o) for o in origins
    ]
    radii = sphere[3] * np.prod(growths, axis=0) ** (1 / len(origins))
    tried = np.column_stack([centres, radii])

    apart = np.linalg.norm(surface - centres[:, None], axis=-1) / radii[:, None]
    held = np.exp(-np.square(apart)).sum(axis=1) / hit.size
    support = sightings.support(tried, np.where(fits > _GROUND_FIT, scores, 0))
    return tried[(support**2 * (held + _GROUND_FLOOR)).argmax()]


def _same(sphere: Array, others: Array) -> Array:
    """(H,) whether each of `others` (H, 4) is in much the same place, and of much the same size."""
    larger = np.maximum(sphere[3], others[:, 3])
    smaller = np.minimum(sphere[3], others[:, 3])
    apart = np.linalg.norm(others[:, :3] - sphere[:3], axis=-1)
    return (apart < _SAME_PLACE * larger) & (larger < _SAME_SIZE * smaller)
