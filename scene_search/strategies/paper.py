"""The three strategies of "Finding Waldo" (Skartados et al., 2024), from their description."""

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.strategy import BoxStrategy


class GRS(BoxStrategy):
    """Guided random search: uniform over the region and directions that the capture spans."""

    def propose(self, n: int) -> Array:
        return self.rng.random((n, self.space.dimension))


class Elitist(GRS):
    """Keeps the best distinct points so far, best first. Random until it has two."""

    def __init__(self, space: PoseSpace, seed: int | None, keep: int) -> None:
        if keep < 2:
            raise ValueError(f"at least 2 poses must be kept, not {keep}")
        super().__init__(space, seed=seed)
        self._keep = keep
        self.best_points, self.best_scores = np.empty((0, space.dimension)), np.empty(0)

    def learn(self, points: Array, scores: Array, ids: Array | None) -> None:
        # New before old, so that ties drift across a plateau.
        points = np.concatenate([points, self.best_points])
        scores = np.concatenate([scores, self.best_scores])
        order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
        firsts = np.sort(np.unique(points[order], axis=0, return_index=True)[1])
        kept = order[firsts[: self._keep]]
        self.best_points, self.best_scores = points[kept], scores[kept]

    def propose(self, n: int) -> Array:
        return super().propose(n) if len(self.best_points) < 2 else self._breed(n)

    def _breed(self, n: int) -> Array:
        raise NotImplementedError


class PIBS(Elitist):
    """Pose interpolation-based search: between random pairs of the best poses so far.

    Position and zoom are interpolated linearly and rotation by SLERP.

    Args:
        best: how many of the best poses pairs are drawn from (the paper's C).
    """

    def __init__(self, space: PoseSpace, *, seed: int | None = None, best: int = 24) -> None:
        super().__init__(space, seed, best)

    def _breed(self, n: int) -> Array:
        count = len(self.best_points)
        first = self.rng.integers(count, size=n)
        second = (first + self.rng.integers(1, count, size=n)) % count
        a, b, share = self.best_points[first], self.best_points[second], self.rng.random((n, 1))
        between = self.space.cameras(a + share * self.space.difference(b, a))
        start, end = (Rotation.from_matrix(self.space.cameras(p).rotations.copy()) for p in (a, b))
        turned = start * Rotation.from_rotvec(share * (start.inv() * end).as_rotvec())
        poses = between.poses.copy()
        poses[:, :3, :3] = turned.as_matrix()
        return self.space.points(between.replace(poses=poses))


class EGPS(Elitist):
    """Evolution-guided pose search: a genetic algorithm whose genes are the space's dimensions.

    Args:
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
        if not (tournament >= 1 and 0 <= crossover <= 1 and 0 <= mutation <= 1):
            raise ValueError("tournament must be positive; crossover and mutation are 0 to 1")
        if not 0 < step[0] <= step[1]:
            raise ValueError(f"step must be a positive range (low, high), not {step}")
        super().__init__(space, seed, population)
        self.tournament, self.crossover = tournament, crossover
        self.mutation, self.step = mutation, step

    def _breed(self, n: int) -> Array:
        rng, shape = self.rng, (n, self.space.dimension)
        ranks = rng.integers(len(self.best_points), size=(2, n, self.tournament)).min(axis=-1)
        fitter, other = self.best_points[np.sort(ranks, axis=0)]
        blend = rng.uniform(-0.25, 0.75, shape) * (rng.random((n, 1)) < self.crossover)
        return self._mutated(fitter + blend * self.space.difference(other, fitter))

    def _mutated(self, children: Array) -> Array:
        rng, shape, n = self.rng, children.shape, len(children)
        mutated = rng.random(shape) < self.mutation
        mutated[np.arange(n), rng.integers(shape[1], size=n)] = True
        deviation = np.exp(rng.uniform(np.log(self.step[0]), np.log(self.step[1]), (n, 1)))
        children = children + mutated * deviation * rng.standard_normal(shape)
        # Reflect off the walls: clamping would ask for the same edge pose again and again.
        return np.where(self.space.periodic, children, 1 - np.abs(children % 2 - 1))
