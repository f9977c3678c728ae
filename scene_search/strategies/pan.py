"""The baseline that needs no new viewpoint."""

from __future__ import annotations

from scene_search.geometry.cameras import Array
from scene_search.geometry.space import PoseSpace
from scene_search.strategies.paper import EGPS


class Pan(EGPS):
    """Turning and zooming in place: EGPS, with each child standing where a parent does."""

    def __init__(self, space: PoseSpace, *, seed: int | None = None) -> None:
        super().__init__(space, seed=seed, crossover=0)

    def _breed(self, n: int) -> Array:
        ranks = self.rng.integers(len(self.best_points), size=(n, self.tournament)).min(axis=1)
        children = self.best_points[ranks]
        children[:, 3:] = self._mutated(children)[:, 3:]
        return children
