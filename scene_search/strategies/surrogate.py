"""A small Gaussian process, and the expected improvement of its predictions.

The formulas are those of Rasmussen and Williams, "Gaussian Processes for Machine Learning",
algorithm 2.1, with a constant mean.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.spatial.distance import cdist

from scene_search.geometry.cameras import Array

# The variance is estimated as if one more point had had this squared residual, so that equal
# values do not make the process certain. Chosen by hand.
_PRIOR_VARIANCE = 0.2
_LEAST_UNEXPLAINED = 1e-9  # keeps deviations above zero


class Kernel(NamedTuple):
    """The hyperparameters of a Matérn 3/2 kernel.

    Attributes:
        length: the distance between features over which values stay alike.
        noise: the variance of an observation's noise, as a share of the signal's.
    """

    length: float
    noise: float

    def correlation(self, distance: Array) -> Array:
        """Return the correlation between the values at points that are `distance` apart."""
        scaled = np.sqrt(3) * (distance / self.length)
        return (1 + scaled) * np.exp(-scaled)


class Surrogate:
    """A Gaussian process's predictions at a fixed set of query points.

    Args:
        features: (N, F) the points whose values are known.
        values: (N,) those values.
        queries: (M, F) the points at which to predict.
        kernels: those to try. The one under which `values` are likeliest is used.

    Attributes:
        kernel: the one that is used.
        mean: (M,) the predicted values.
        best: the highest value among the known points, with the noise taken out.
    """

    def __init__(
        self, features: Array, values: Array, queries: Array, kernels: Sequence[Kernel]
    ) -> None:
        prior_mean = values.mean()
        residuals = values - prior_mean
        distances = cdist(features, features)
        fits = [_fit(kernel, distances, residuals) for kernel in kernels]
        fit = min(fits, key=lambda each: each.cost)
        to_queries = fit.kernel.correlation(cdist(features, queries))

        self.kernel = fit.kernel
        self.mean = prior_mean + fit.weights @ to_queries
        self.best = float((values - fit.kernel.noise * fit.weights).max())
        self._queries = queries
        self._variance = fit.variance
        # (N, M). A column's sum of squares is the share of that query's variance that is explained.
        self._explained = solve_triangular(fit.cholesky, to_queries, lower=True, check_finite=False)

    @property
    def deviation(self) -> Array:
        """The (M,) standard deviations of the predictions."""
        unexplained = 1 - np.square(self._explained).sum(axis=0)
        return np.sqrt(self._variance * np.maximum(unexplained, _LEAST_UNEXPLAINED))

    def assume_observed(self, index: int) -> None:
        """Narrow the deviations as if the query at `index` had been found to have its mean.

        This spreads a batch out, since the neighbours of a chosen point lose their appeal. It
        amounts to one more row of the Cholesky factor, and leaves the means as they are.
        """
        distances = np.linalg.norm(self._queries - self._queries[index], axis=1)
        prior = self.kernel.correlation(distances)
        posterior = prior - self._explained[:, index] @ self._explained
        row = posterior / np.sqrt(max(posterior[index], 0) + self.kernel.noise)
        self._explained = np.vstack([self._explained, row])


def expected_improvement(lead: Array, deviation: Array) -> Array:
    """Return the expected excess over zero of normal variables.

    Args:
        lead: (M,) their means: how far each prediction lies above the value to beat.
        deviation: (M,) their standard deviations.
    """
    z = lead / deviation
    return lead * special.ndtr(z) + deviation * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


class _Fit(NamedTuple):
    kernel: Kernel
    cholesky: Array  # (N, N): its lower triangle factors the correlations, noise included
    weights: Array  # (N,): the residuals, times the inverse of those correlations
    variance: float  # of the signal
    cost: float  # minus twice the log likelihood, less a constant


def _fit(kernel: Kernel, distances: Array, residuals: Array) -> _Fit:
    """Fit one kernel. The likeliest variance has a closed form, so it needs no search."""
    count = len(residuals)
    correlations = kernel.correlation(distances) + kernel.noise * np.eye(count)
    cholesky, _ = cho_factor(correlations, lower=True, overwrite_a=True, check_finite=False)
    weights = cho_solve((cholesky, True), residuals, check_finite=False)
    variance = (weights @ residuals + _PRIOR_VARIANCE) / (count + 1)
    log_determinant = 2 * np.log(np.diag(cholesky)).sum()
    return _Fit(kernel, cholesky, weights, variance, count * np.log(variance) + log_determinant)
