import math

import pytest
import torch

from nerf.neural.volume import composite, contract, inverse_cdf


def integrate(density, color, samples=2000):
    """Along 0..2, for functions of distance."""
    t = (torch.arange(samples, dtype=torch.float64)[None] + 0.5) * 2 / samples
    return composite(t, density(t) * 2 / samples, color(t)[..., None].expand(1, samples, 3))


@pytest.mark.parametrize("samples", [1, 7])
def test_uniform_fog_is_exact_with_any_number_of_samples(samples):
    result = integrate(lambda t: 0 * t + 0.8, lambda t: 0 * t + 0.5, samples)
    assert result.color[0, 0].item() == pytest.approx(0.5 * (1 - math.exp(-1.6)))


def test_closed_forms_for_varying_density_and_colour():
    assert integrate(lambda t: t, torch.ones_like).weights.sum() == pytest.approx(1 - math.exp(-2))
    expected = (1 - 7 * math.exp(-6)) / 3  # the integral of 3 t exp(-3t)
    assert integrate(lambda t: 0 * t + 3, lambda t: t).color[0, 0] == pytest.approx(expected, 1e-5)
    slabs = integrate(lambda t: torch.where(t < 1, math.log(2), 1e4), lambda t: 1.0 * (t < 1))
    assert slabs.color[0, 0] == pytest.approx(0.5)


def test_inverse_cdf_puts_samples_where_the_weight_is():
    edges, weights = torch.tensor([[0.0, 1, 2, 4]]), torch.tensor([[0.25, 0, 0.75]])
    places = inverse_cdf(edges, weights, torch.tensor([[0, 0.125, 0.5, 1]]))
    assert places[0].tolist() == pytest.approx([0, 0.5, 2 + 2 / 3, 4], abs=1e-3)


def test_all_of_space_fits_in_the_cube():
    x = contract(torch.logspace(-4, 3, 50)[:, None] * torch.tensor([1, 0.5, 0]))[0][:, 0]
    assert (x.diff() > 0).all() and 0.99 < x[-1] <= 1
