"""A strategy that moves in terms of what a view looks at."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from scene_search.cameras import Array
from scene_search.space import PoseSpace
from scene_search.strategies.paper import Elitist

if TYPE_CHECKING:
    from scene_search.evaluate import Record


class Orbit(Elitist):
    """Evolution by a photographer's moves: walk around the subject, reframe, and close in.

    A walk keeps the point that the parent looks at in its place in the frame, and at its size if
    zoom is searched. Turns are shares of the field of view, so it works with a long lens too.

    Args:
        population: how many of the best poses so far survive.
        step: the range of a move's standard deviation, as a share of the space or of the frame.
    """

    wants_records = True

    def __init__(
        self,
        space: PoseSpace,
        *,
        seed: int | None = None,
        population: int = 12,
        step: tuple[float, float] = (0.02, 0.25),
    ) -> None:
        super().__init__(space, seed, population)
        self.step, self._foci = step, dict[bytes, Sequence[float]]()

    def study(self, points: Array, records: Sequence[Record | None]) -> None:
        told = {p.tobytes(): r.focus for p, r in zip(points, records, strict=True) if r and r.focus}
        known = self._foci | told
        self._foci = {k: known[k] for p in self.best_points if (k := p.tobytes()) in known}

    def _breed(self, n: int) -> Array:
        rng, space = self.rng, self.space
        points = self.best_points[rng.integers(len(self.best_points), size=(n, 3)).min(axis=1)]
        parents = space.cameras(points)
        sides = np.array([np.ptp(space.ranges[axis]) for axis in "xyz"])
        guesses = parents.positions + parents.forward * (np.linalg.norm(sides) / 2 or 1)
        pairs = zip(points, guesses, strict=True)
        foci = np.array([self._foci.get(point.tobytes(), guess) for point, guess in pairs])
        pixels = parents.project(foci[:, None])[0][:, 0]

        moves = rng.random((3, n, 1)) < 0.4
        moves[rng.integers(3, size=n), np.arange(n)] = True
        walk, turn, zoom = moves * np.exp(rng.uniform(*np.log(self.step), (n, 1)))
        children = points + rng.standard_normal(points.shape) * walk
        children = np.where(space.periodic, children, 1 - np.abs(children % 2 - 1))
        positions = space.cameras(children).positions
        distances = np.linalg.norm(foci - np.stack([positions, parents.positions]), axis=-1)
        zooms = space.zoom(parents)
        if "zoom" in space.names:
            zooms *= distances[0] / np.maximum(distances[1], 1e-300)
            zooms = np.clip(
                zooms * np.exp(2 * zoom[:, 0] * rng.normal(size=n)), *space.ranges["zoom"]
            )
        place = np.nan_to_num(pixels / parents.size, nan=0.5) + turn * rng.normal(size=(n, 2))
        aimed = space.points(space.aim(positions, foci, zooms, place))
        if "roll" in space.names:
            aimed[:, -1] = children[:, -1]
        return aimed
