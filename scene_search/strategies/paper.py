"""The three strategies of "Finding Waldo" (Skartados et al., 2024), from their description.

The operators and defaults are this project's. EGPS's were tuned on the bench, as
docs/performance.md describes.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.strategy import BoxStrategy
from scene_search.strategies.steps import check_step, draw_steps

# Where a blended gene may lie, from the fitter parent at 0 to the other at 1. Chosen by hand.
_BLEND_RANGE = (-0.25, 0.75)


class GRS(BoxStrategy):
    """Guided random search: uniform over the region and directions that the capture spans."""

    def propose(self, n: int) -> Array:
        """Return `n` uniformly random points."""
        return self.rng.random((n, self.space.dimension))


class Elitist(GRS):
    """A strategy that breeds from the best distinct points so far. Subclasses write `_breed`.

    Args:
        space: the cameras that it may ask for.
        seed: for its random draws.
        keep: how many of the best points it keeps.

    Attributes:
        best_points: (K, D), best first.
        best_scores: (K,) their scores.
    """

    def __init__(self, space: PoseSpace, seed: int | None, keep: int) -> None:
        if keep < 2:
            raise ValueError(f"at least 2 poses must be kept, not {keep}")
        super().__init__(space, seed=seed)
        self._keep = keep
        self.best_points = np.empty((0, space.dimension))
        self.best_scores = np.empty(0)

    def learn(self, points: Array, scores: Array, ids: Array | None) -> None:
        """Keep the best of these points and the earlier ones, without failures or repeats."""
        # New before old, so that ties drift across a plateau.
        points = np.concatenate([points, self.best_points])
        scores = np.concatenate([scores, self.best_scores])
        ranking = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
        _, first_of_each = np.unique(points[ranking], axis=0, return_index=True)
        kept = ranking[np.sort(first_of_each)[: self._keep]]
        self.best_points = points[kept]
        self.best_scores = scores[kept]

    def propose(self, n: int) -> Array:
        """Return `n` children of the best points, or random points until there are two parents."""
        if len(self.best_points) < 2:
            return super().propose(n)
        return self._breed(n)

    def _breed(self, n: int) -> Array:
        """Return (n, D) new points made from `best_points`."""
        raise NotImplementedError


class PIBS(Elitist):
    """Pose interpolation-based search: between random pairs of the best poses so far.

    Position and zoom are interpolated linearly and rotation by SLERP.

    Args:
        space: the cameras that it may ask for.
        seed: for its random draws.
        best: how many of the best poses pairs are drawn from (the paper's C).
    """

    def __init__(self, space: PoseSpace, *, seed: int | None = None, best: int = 24) -> None:
        super().__init__(space, seed, best)

    def _breed(self, n: int) -> Array:
        count = len(self.best_points)
        first = self.rng.integers(count, size=n)
        second = (first + self.rng.integers(1, count, size=n)) % count  # any but the first
        share = self.rng.random((n, 1))
        start = self.best_points[first]
        end = self.best_points[second]

        between = self.space.cameras(start + share * self.space.difference(end, start))
        poses = between.poses.copy()
        poses[:, :3, :3] = _slerp(
            self.space.cameras(start).rotations, self.space.cameras(end).rotations, share
        )
        return self.space.points(between.replace(poses=poses))


class EGPS(Elitist):
    """Evolution-guided pose search: a genetic algorithm whose genes are the space's dimensions.

    Args:
        space: the cameras that it may ask for.
        seed: for its random draws.
        population: how many of the best poses so far survive (elitism).
        tournament: each parent is the best of this many drawn from the population.
        crossover: the chance that a child blends two parents, gene by gene.
        mutation: the chance that each gene mutates. At least one always does.
        step: the range of a mutation's standard deviation, as a share of each dimension. Every
            child draws its own, so large and small moves are both tried throughout.
    """

    def __init__(
        self,
        space: PoseSpace,
        *,
        seed: int | None = None,
        population: int = 8,
        tournament: int = 2,
        crossover: float = 0.5,
        mutation: float = 0.6,
        step: tuple[float, float] = (0.02, 0.25),
    ) -> None:
        if not tournament >= 1:
            raise ValueError(f"tournament must be at least 1, not {tournament}")
        if not 0 <= crossover <= 1:
            raise ValueError(f"crossover is a chance from 0 to 1, not {crossover}")
        if not 0 <= mutation <= 1:
            raise ValueError(f"mutation is a chance from 0 to 1, not {mutation}")
        check_step(step)
        super().__init__(space, seed, population)
        self.tournament = tournament
        self.crossover = crossover
        self.mutation = mutation
        self.step = step

    def _breed(self, n: int) -> Array:
        parents = self._select(2 * n).reshape(2, n)
        fitter, other = self.best_points[np.sort(parents, axis=0)]
        blend = self.rng.uniform(*_BLEND_RANGE, fitter.shape)
        crossed = self.rng.random((n, 1)) < self.crossover
        children = fitter + blend * crossed * self.space.difference(other, fitter)
        return self._mutated(children)

    def _select(self, count: int) -> Array:
        """Return the (count,) places in `best_points` of the winners of as many tournaments."""
        entrants = self.rng.integers(len(self.best_points), size=(count, self.tournament))
        return entrants.min(axis=1)

    def _mutated(self, children: Array) -> Array:
        """Return `children` (N, D) with Gaussian noise on at least one gene of each."""
        n, dimension = children.shape
        mutates = self.rng.random(children.shape) < self.mutation
        mutates[np.arange(n), self.rng.integers(dimension, size=n)] = True
        deviation = draw_steps(self.rng, self.step, n)
        children = children + mutates * deviation * self.rng.standard_normal(children.shape)
        # Reflect off the walls: clamping would ask for the same edge pose again and again.
        reflected = 1 - np.abs(children % 2 - 1)
        return np.where(self.space.periodic, children, reflected)


def _slerp(start: Array, end: Array, share: Array) -> Array:
    """Return rotations a `share` (N, 1) of the shortest way from `start` to `end` (N, 3, 3)."""
    first = Rotation.from_matrix(start.copy())  # SciPy refuses read-only arrays
    last = Rotation.from_matrix(end.copy())
    whole_turn = (first.inv() * last).as_rotvec()
    return (first * Rotation.from_rotvec(share * whole_turn)).as_matrix()
