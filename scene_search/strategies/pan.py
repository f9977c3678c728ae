"""The baseline that needs no new viewpoint."""

from scene_search.geometry.cameras import Array
from scene_search.geometry.space import PoseSpace
from scene_search.strategies.paper import EGPS


class Pan(EGPS):
    """Turning and zooming in place: EGPS, with each child standing where a parent does.

    Args:
        space: the cameras that it may ask for.
        seed: for its random draws.
    """

    def __init__(self, space: PoseSpace, *, seed: int | None = None) -> None:
        super().__init__(space, seed=seed, crossover=0)

    def _breed(self, n: int) -> Array:
        children = self.best_points[self._select(n)]
        children[:, 3:] = self._mutated(children)[:, 3:]  # all but x, y and z
        return children
