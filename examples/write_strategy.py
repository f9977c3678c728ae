"""Write a strategy, and benchmark it against the built-in ones. Needs no data and no model."""

import numpy as np

from scene_search import BoxStrategy
from scene_search.bench import bench, quick_suite


class HillClimb(BoxStrategy):
    """Gaussian steps around the best pose so far."""

    def __init__(self, space, *, seed=None, step=0.08):
        super().__init__(space, seed=seed)
        self.step, self.best, self.score = step, np.full(space.dimension, 0.5), -np.inf

    def propose(self, n):
        return self.best + self.step * self.rng.standard_normal((n, self.space.dimension))

    def learn(self, points, scores, ids):
        if scores.max() > self.score:
            self.best, self.score = points[scores.argmax()], scores.max()


if __name__ == "__main__":
    # From a shell: scene-search bench --strategy write_strategy:HillClimb
    print(bench(quick_suite([0]), [HillClimb, "egps", "grs"], seeds=2, budgets=[50]))
