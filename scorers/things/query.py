"""What a description and an example picture have in common: both propose, then verify."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.protocols.coverage import solid_depth
from scene_search.protocols.survey import Survey
from scene_search.protocols.views import render
from scorers.imaging.cropping import crop, facing
from scorers.imaging.pictures import resized
from scorers.things.framing import clarity
from scorers.things.index import Index
from scorers.things.locate import Candidate

_WITNESSES = 40


class Judgement(NamedTuple):
    """Of one candidate.

    Attributes:
        odds: the log odds that it is the thing.
        evidence: (N,) how well each indexed photo shows it.
    """

    candidate: Candidate
    odds: float
    evidence: Array


class Crops:
    """Close-ups of candidates, cut from the photos, and counted."""

    def __init__(self, survey: Survey, index: Index) -> None:
        self.index, self._survey, self.made = index, survey, 0
        self._photo = lru_cache(40)(survey.photo)

    @property
    def left(self) -> int:
        return self._survey.allowance - self.made

    def witnesses(self, candidate: Candidate) -> Array:
        """The indexed photos that show a candidate, best first.

        Whole, near and unobstructed count for more, and so does a side not yet seen.
        """
        cameras = self.index.cameras
        pixels, depth = (part[:, 0] for part in cameras.project(candidate.centre[None]))
        radius = cameras.focal * candidate.radius / depth[:, None]
        held = np.minimum(pixels + radius, cameras.size) - np.maximum(pixels - radius, 0)
        share = np.nan_to_num((held / (2 * radius)).clip(0).prod(axis=1))
        worth = (candidate.evidence + 1e-3 * candidate.strength) * share
        worth *= np.minimum(np.abs(radius[:, 0]), 60) ** 0.5
        photos = np.argsort(-worth, kind="stable")[: min(np.count_nonzero(worth), _WITNESSES)]
        if not len(photos):
            return photos
        positions, sphere = cameras.positions[photos], (candidate.centre, candidate.radius)
        probes = render(self._survey.scene, facing(positions, *sphere, self._survey.space.up, 10))
        worth, order = worth[photos] * (0.02 + clarity(probes, *sphere)) ** 0.5, []
        sides = unit(positions - candidate.centre)
        for _ in photos:
            order.append(int(worth.argmax()))
            worth *= 1 - 0.5 * np.exp(4 * (sides @ sides[order[-1]] - 1))
            worth[order] = -1
        return photos[order]

    def cut(self, candidate: Candidate, photo: int, size: tuple[int, int], margin: float) -> Array:
        """(H, W, 3), level, with the candidate and a `margin` around it along the longer side."""
        position, up = self.index.cameras.positions[[photo]], self._survey.space.up
        camera = facing(position, candidate.centre, candidate.radius * margin, up, max(size))
        return self._take(photo, camera.replace(size=size, principal=np.divide(size, 2)))

    def square(self, candidate: Candidate, photo: int, side: int, margin: float) -> Array:
        """(side, side, 3) of as much of a candidate as the photo holds, filling the frame."""
        camera = self.index.cameras[photo]
        pixel, depth = (part[0, 0] for part in camera.project(candidate.centre[None]))
        reach = camera.focal[0] * candidate.radius * margin / depth
        low, high = np.maximum(pixel - reach, 0), np.minimum(pixel + reach, camera.size[0])
        scale = side / (high - low).max()
        principal = (camera.principal - (low + high) / 2) * scale + side / 2
        window = camera.replace(size=(side, side), focal=camera.focal * scale, principal=principal)
        # Whatever stands in front would draw a model's attention, so it is greyed out.
        probe = solid_depth(render(self._survey.scene, window.resized((32, 32))))[0]
        nearer = probe < max(depth - 1.15 * candidate.radius, 0.7 * depth)
        cover = resized(nearer, side, side)[..., None] * (nearer.mean() < 0.5)
        return (1 - cover) * self._take(photo, window) + 0.5 * cover

    def _take(self, photo: int, camera: Cameras) -> Array:
        self.made += 1
        return crop(self._photo(self.index.photos[photo]), camera)


class Query(Protocol):
    def propose(self, index: Index) -> list[Array]:
        """For each photo, a score (B,) from 0 to 1 for each of its boxes."""

    def verify(self, candidates: list[Candidate], crops: Crops) -> list[Judgement]:
        """Judge as many candidates as `crops` allows. They come strongest first."""
