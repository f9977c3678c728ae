"""A small Gaussian process."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.spatial.distance import cdist

from scene_search.geometry.cameras import Array

SETTINGS = [(length, noise) for length in (0.8, 1.6, 3.2) for noise in (0.002, 0.08)]


class Surrogate:
    """Predicts at `wanted` (M, F) from `values` (N,) at `known` (N, F).

    Its Matérn kernel takes the likeliest of `settings`, each a length and a noise level.

    Attributes:
        setting: the one that was taken.
        mean, deviation: (M,) of the prediction.
        best: the highest value among the known points, with the noise taken out.
    """

    def __init__(
        self,
        known: Array,
        values: Array,
        wanted: Array,
        settings: Sequence[tuple[float, float]],
    ) -> None:
        apart, count, fits = cdist(known, known), len(known), []
        centre = values.mean()
        for length, noise in settings:
            factor = cho_factor(_matern(apart / length) + noise * np.eye(count), True, True, False)
            weights = cho_solve(factor, values - centre, check_finite=False)
            variance = (weights @ (values - centre) + 0.2) / (count + 1)
            cost = count * np.log(variance) + 2 * np.log(np.diag(factor[0])).sum()
            fits.append((cost, length, noise, variance, factor[0], weights))
        _, self._length, self._noise, self._scale, lower, weights = min(fits, key=lambda f: f[0])
        self.setting = self._length, self._noise
        across = _matern(cdist(known, wanted) / self._length)
        self._wanted = wanted
        self._explained = solve_triangular(lower, across, lower=True, check_finite=False)
        self.mean = centre + weights @ across
        self.best = float((values - self._noise * weights).max())

    @property
    def deviation(self) -> Array:
        return np.sqrt(self._scale * np.maximum(1 - np.square(self._explained).sum(axis=0), 1e-9))

    def expect(self, index: int) -> None:
        """Count a wanted point as about to be known, so that its neighbours lose their appeal."""
        prior = _matern(np.linalg.norm(self._wanted - self._wanted[index], axis=1) / self._length)
        left = prior - self._explained[:, index] @ self._explained
        row = left / np.sqrt(max(left[index], 0) + self._noise)
        self._explained = np.vstack([self._explained, row])


def _matern(distance: Array) -> Array:
    scaled = np.sqrt(3) * distance
    return (1 + scaled) * np.exp(-scaled)
