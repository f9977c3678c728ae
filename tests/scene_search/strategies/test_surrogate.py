import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from scene_search.strategies.surrogate import Kernel, Surrogate, expected_improvement

KERNEL = Kernel(length=1.5, noise=0.05)


def textbook(features, values, queries):
    """Return the posterior mean, and the share of the variance that is left, by plain inversion."""

    def matern(a, b):
        scaled = np.sqrt(3) * cdist(a, b) / KERNEL.length
        return (1 + scaled) * np.exp(-scaled)

    inverse = np.linalg.inv(matern(features, features) + KERNEL.noise * np.eye(len(features)))
    across = matern(queries, features)
    mean = values.mean() + across @ inverse @ (values - values.mean())
    return mean, 1 - np.diag(across @ inverse @ across.T)


def test_predictions_follow_the_textbook_also_after_assuming_a_point():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(12, 3))
    values = rng.normal(size=12)
    queries = rng.normal(size=(7, 3))
    model = Surrogate(features, values, queries, [KERNEL])
    mean, left = textbook(features, values, queries)
    assert model.mean == pytest.approx(mean)
    assert model.best == pytest.approx(textbook(features, values, features)[0].max())
    variance = model.deviation[0] ** 2 / left[0]
    assert model.deviation**2 == pytest.approx(variance * left)

    model.assume_observed(2)
    _, left = textbook(np.vstack([features, queries[2]]), np.append(values, 0), queries)
    assert model.deviation**2 == pytest.approx(variance * left)


def test_the_kernel_that_suits_the_values_is_chosen():
    rough = Kernel(length=0.1, noise=0.05)
    x = np.linspace(0, 4, 30)[:, None]
    assert Surrogate(x, np.sin(x[:, 0]), x, [rough, KERNEL]).kernel == KERNEL
    assert Surrogate(x, np.sin(15 * x[:, 0]), x, [KERNEL, rough]).kernel == rough


@pytest.mark.parametrize(("lead", "deviation"), [(0, 1), (-1, 0.5), (2, 3)])
def test_expected_improvement_is_the_integral(lead, deviation):
    integral = stats.norm(lead, deviation).expect(lambda x: x, lb=0)
    assert expected_improvement(lead, deviation) == pytest.approx(integral)
