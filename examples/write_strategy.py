"""Write a strategy, and benchmark it against the built-in ones. Needs no data and no model."""

import numpy as np

from scene_search import BoxStrategy, search
from scene_search.synthetic import Fair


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


def greenness(image):
    return (image[..., 1] - image[..., [0, 2]].max(axis=-1)).clip(0).mean()


if __name__ == "__main__":
    scenes = [Fair(seed, photos=24, size=(48, 32)) for seed in range(5)]
    for strategy in ("grs", "pibs", "egps", HillClimb):
        results = [search(s, greenness, strategy=strategy, progress=False) for s in scenes]
        cvir, mcvir = np.median([(result.cvir, result.mcvir) for result in results], axis=0)
        print(f"{results[0].settings['strategy']:10} CVIR {cvir:+6.0f}%  mCVIR {mcvir:+6.0f}%")
