"""From boxes in many photos to places in 3D on which those photos agree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torchvision.ops import nms

from scene_search.geometry.cameras import Array, unit
from scene_search.protocols.coverage import solid_depth
from scene_search.protocols.survey import Survey
from scene_search.protocols.views import render
from scorers.imaging.cropping import facing
from scorers.things.index import Index

_KEPT = 16  # boxes from each photo
_SEEDS = 200  # of all those, how many are lifted to 3D
_WITNESSES = 5  # a candidate's strength is the mean over this many photos


@dataclass(frozen=True, eq=False)
class Candidate:
    """A sphere that may hold the thing.

    Attributes:
        strength: the detector's mean score in the photos that show it best.
        evidence: (N,) the detector's score for it in each indexed photo.
    """

    centre: Array
    radius: float
    strength: float
    evidence: Array

    def overlaps(self, other: Candidate) -> bool:
        """Whether the two are one thing, or a thing and a part of it."""
        smaller, larger = sorted([self.radius, other.radius])
        reach = 0.9 * larger if smaller > 0.75 * larger else larger + smaller
        return bool(np.linalg.norm(self.centre - other.centre) < reach)


class _Sightings:
    """The best K boxes in each of N photos. Places in a photo are tangents from its axis."""

    def __init__(self, index: Index, scores: Sequence[Array]) -> None:
        self.cameras = cameras = index.cameras
        self.scores, corners = np.zeros((len(scores), _KEPT)), np.zeros((len(scores), _KEPT, 4))
        for i, (boxes, score) in enumerate(zip(index.boxes, scores, strict=True)):
            kept = nms(torch.tensor(boxes.corners), torch.tensor(score).float(), 0.5).numpy()
            kept = kept[:_KEPT]
            self.scores[i, : len(kept)], corners[i, : len(kept)] = score[kept], boxes.corners[kept]
        self.cut = ((corners < 0.012) | (corners > 0.988)).any(axis=-1)
        low, high = np.moveaxis(corners.reshape(-1, _KEPT, 2, 2), 2, 0) * cameras.size[:, None]
        self.rays = cameras.directions((low + high) / 2)  # (N, K, 3)
        focal, principal = cameras.focal[:, None], cameras.principal[:, None]
        self.frames = (np.stack([0 * cameras.size, cameras.size], axis=1) - principal) / focal
        self.low, self.high = (low - principal) / focal, (high - principal) / focal
        self.halves = np.maximum((self.high - self.low).max(axis=-1) / 2, 1e-6)

    def lift(self, survey: Survey) -> Array:
        """Spheres (H, 4) as centre and radius: the best boxes, each at a few likely depths."""
        best = np.argsort(-self.scores, axis=None, kind="stable")[:_SEEDS]
        at = np.unravel_index(best, self.scores.shape)
        origins, rays = self.cameras.positions[at[0]], unit(self.rays[at])
        angles = self.halves[at] / np.linalg.norm(self.rays[at], axis=1) ** 1.5
        scale = 1 + np.abs(origins).max()
        probes = facing(origins, origins + scale * rays, 0.6 * scale * angles, survey.space.up, 8)
        depth = np.sort(solid_depth(render(survey.scene, probes)).reshape(len(best), -1))
        # A thin thing is in front of most of its box, and a half-hidden one behind most of it.
        ranks = (np.isfinite(depth).sum(axis=1) * [[0.1], [0.45], [0.8]]).astype(int)
        distances = depth[np.arange(len(best)), ranks] * (1 + 0.2 * angles)
        kind, seed = np.nonzero(np.isfinite(distances))
        reach = distances[kind, seed, None]
        return np.hstack([origins[seed] + reach * rays[seed], reach * angles[seed, None]])

    def fit(self, spheres: Array, photos: Array, boxes: Array) -> Array:
        """(H, M) from 0 to 1: how well each sphere fits each of M boxes.

        A box is compared with the part of the sphere that its frame holds, so one that the frame
        cuts does not drag a large thing to the side or shrink it.
        """
        cameras = self.cameras
        local = ((spheres[:, :3] - cameras.positions[:, None]) @ cameras.rotations)[photos]
        x, y, back = local.astype(np.float32).T
        depth, radius = np.maximum(-back, np.float32(1e-20)), spheres[:, 3:].astype(np.float32)
        half, aside = np.minimum(radius / depth, 10) * (back < 0), np.zeros_like(x)
        larger = np.zeros_like(x)
        for axis, middle in enumerate((x / depth, -y / depth)):
            first, last = self.frames[photos, :, axis].T.astype(np.float32)
            low, high = np.clip(middle - half, first, last), np.clip(middle + half, first, last)
            left, right = (
                side[photos, boxes, axis].astype(np.float32) for side in (self.low, self.high)
            )
            # Where the box is whole on this axis, its middle is the sphere's.
            whole = np.minimum(left - first, last - right) > 0.012 * (last - first)
            expected = np.where(whole, middle.clip(-99, 99), (low + high) / 2)
            aside += np.square(expected - (left + right) / 2)
            larger = np.maximum(larger, np.where(whole, half, (high - low) / 2) * (high > low))
        halves = self.halves[photos, boxes].astype(np.float32)
        return np.exp(-aside / (0.3 * halves**2) - np.log(larger / halves + 1e-9) ** 2 / 0.25)

    def support(self, spheres: Array, scores: Array) -> Array:
        """(H,) the sum over photos of the best fit times score, for these `scores` (N, K)."""
        photos, boxes = np.nonzero(scores > 0)
        if not len(photos):
            return np.zeros(len(spheres))
        weights = (scores * np.where(self.cut, 0.6, 1))[photos, boxes].astype(np.float32)
        firsts = np.unique(photos, return_index=True)[1]
        return np.maximum.reduceat(self.fit(spheres, photos, boxes) * weights, firsts, 1).sum(
            axis=1
        )

    def fits(self, sphere: Array) -> Array:
        """(N, K) `fit` of one sphere with every box."""
        return self.fit(sphere[None], *np.indices(self.scores.shape).reshape(2, -1)).reshape(
            -1, _KEPT
        )

    def refine(self, sphere: Array, scores: Array) -> Array:
        """The sphere nearby that fits its boxes best. Without parallax, it keeps its depth."""
        rng, best = np.random.default_rng(0), sphere
        for spread in np.geomspace(0.4, 0.03, 8):
            steps = spread * rng.standard_normal((48, 4)) * (np.arange(48) > 0)[:, None]
            tried = best + best[3] * np.hstack([steps[:, :3], np.expm1(steps[:, 3:] / 2)])
            moved = np.square((tried - sphere)[:, :3] / sphere[3]).sum(axis=1)
            support = self.support(tried, scores * (self.fits(best) > 0.02))
            best = tried[(support / (1 + 0.02 * moved)).argmax()]
        return best

    def ground(self, sphere: Array, scores: Array, survey: Survey) -> Array:
        """Slide a sphere along the photos' line of sight, to where they also see a surface.

        Boxes fix a direction well, but fix a distance only as well as their parallax allows.
        """
        agreed = scores * (self.fits(sphere) > 0.05)
        votes = (self.fits(sphere) * scores).max(axis=1) + 1e-30
        origins = self.cameras.positions[
            np.argsort(-votes)[: max(1, min(8, (votes > 1e-20).sum()))]
        ]
        probes = facing(origins, sphere[:3], 0.7 * sphere[3], survey.space.up, 8)
        depth = solid_depth(render(survey.scene, probes))
        hit = np.isfinite(depth)
        points = (origins[:, None, None] + np.where(hit, depth, 0)[..., None] * probes.rays())[hit]
        eye = np.append(np.average(self.cameras.positions, axis=0, weights=votes), 0)
        tried = eye + np.geomspace(0.6, 1 / 0.6, 41)[:, None] * (sphere - eye)
        tried[:, 3] = sphere[3] * np.prod(
            [
                np.linalg.norm(tried[:, :3] - o, axis=1) / np.linalg.norm(sphere[:3] - o)
                for o in origins
            ],
            axis=0,
        ) ** (1 / len(origins))
        apart = np.linalg.norm(points - tried[:, None, :3], axis=-1) / tried[:, 3:]
        held = np.exp(-np.square(apart)).sum(axis=1) / hit.size
        return tried[(self.support(tried, agreed) ** 2 * (held + 0.02)).argmax()]


def locate(survey: Survey, index: Index, scores: Sequence[Array], count: int) -> list[Candidate]:
    """Up to `count` separate candidates, the strongest first, from each box's score (0 to 1)."""
    seen = _Sightings(index, scores)
    spheres, free, found = seen.lift(survey), seen.scores.copy(), list[Candidate]()
    witnesses = min(_WITNESSES, max(len(scores) // 4, 2))
    ranking = np.square(free) * (free >= np.sort(free, axis=None)[-3 * _SEEDS :][0])
    support, stale = seen.support(spheres, ranking), np.zeros(len(spheres), bool)
    while len(found) < count and support.max(initial=0) > 0:
        # Taking boxes away only lowers support, so just the front runners need counting again.
        if stale[best := support.argmax()]:
            again = np.argsort(-support * stale)[: min(stale.sum(), 32)]
            support[again], stale[again] = seen.support(spheres[again], ranking * (free > 0)), False
            continue
        sphere = seen.ground(seen.refine(spheres[best], free), free, survey)
        fits = seen.fits(sphere)
        evidence = (np.minimum(2 * fits, 1) * free).max(axis=1)
        free[fits > 0.3] = 0
        support[_same(sphere, spheres)] = support[best] = 0
        stale = support > 0
        if not any(_same(sphere, np.append(other.centre, other.radius)) for other in found):
            strength = float(np.sort(evidence)[-witnesses:].mean())
            found.append(Candidate(sphere[:3], float(sphere[3]), strength, evidence))
    return sorted(found, key=lambda candidate: -candidate.strength)


def _same(sphere: Array, others: Array) -> Array:
    """Whether spheres are in much the same place, and of much the same size."""
    larger, smaller = np.maximum(sphere[3], others[..., 3]), np.minimum(sphere[3], others[..., 3])
    apart = np.linalg.norm(others[..., :3] - sphere[:3], axis=-1)
    return (apart < 0.7 * larger) & (larger < 2.2 * smaller)
