import math

import numpy as np
import pytest
import torch
from torch import nn

import nerf
from nerf import explain
from nerf.fitting.budget import decibels
from nerf.neural import NGP, Classic
from nerf.neural.classic import fourier
from nerf.neural.hashgrid import HashGrid
from nerf.neural.volume import Hierarchical, Occupancy, composite, contract, inverse_cdf
from scene_search import InputError, search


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


def test_fourier_features():
    features = fourier(torch.tensor([[0.25]]), 2)[0]
    assert features.tolist() == pytest.approx([0.25, 0.5**0.5, 1, 0.5**0.5, 0], abs=1e-6)


def test_all_of_space_fits_in_the_cube():
    x = contract(torch.logspace(-4, 3, 50)[:, None] * torch.tensor([1, 0.5, 0]))[0][:, 0]
    assert (x.diff() > 0).all() and 0.99 < x[-1] <= 1


class Ball(nn.Module):
    """An opaque ball of radius 0.25 whose colour is learned."""

    def __init__(self):
        super().__init__()
        self.color = nn.Parameter(torch.zeros(3))

    def forward(self, points, directions):
        color = torch.sigmoid(self.color + 4 * points + 0.5 * directions)
        return color, 1e3 * (points.norm(dim=1) < 0.25)


@pytest.mark.parametrize(
    "sampler", [Hierarchical(Ball(), Ball(), (32, 32)), Occupancy(Ball(), 1024)]
)
def test_samplers_find_a_surface(sampler):
    radius = 0.25 / contract(torch.zeros(3))[1].item()
    last = sampler.eval()(torch.tensor([[-0.03, 0, 0]]), torch.tensor([[1.0, 0, 0]]))[-1]
    assert last.weights.sum().item() == pytest.approx(1)
    assert (last.weights * last.distances).sum().item() == pytest.approx(0.03 - radius, rel=0.015)


def test_the_compiled_hash_grid_matches_the_portable_one():
    torch.manual_seed(0)
    grid, points = HashGrid(5, 12, 4, 200), torch.rand(300, 3)
    nn.init.normal_(grid.table)
    weights = torch.randn(300, 10)
    ours, plain = grid(points), grid.portable(points)
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad((out * weights).sum(), grid.table) for out in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


def test_models_make_no_tensors_off_their_device():
    rays = torch.zeros(4, 3, device="meta")
    assert Classic.small().to("meta")(rays, rays)[-1].color.device.type == "meta"
    assert NGP.small().to("meta").radiance(rays, rays)[0].device.type == "meta"


@pytest.mark.parametrize(("model", "rays"), [("classic", 60_000), ("ngp", 60_000)])
def test_published_models_learn_and_can_be_saved_and_searched(photos, tmp_path, model, rays):
    scene = nerf.train(photos, model=model, rays=rays, downscale=5, holdout=8, device="cpu")
    test = nerf.read_capture(photos).downscaled(5).read(0)[..., :3] / 255
    assert scene.info["psnr"] > decibels(np.square(test - scene.background).mean()) + 1
    scene.save(tmp_path / "a.scene")
    loaded, camera = nerf.load(tmp_path / "a.scene", device="cpu"), scene.cameras[0]
    assert np.array_equal(loaded.render(camera).color, scene.render(camera).color)
    assert search(loaded, np.mean, budget=8, size=(8, 8)).evaluations == 8
    assert len(explain.ray_samples(loaded, camera, (5, 5))) == (2 if model == "classic" else 1)


def test_every_weight_learns_in_reduced_precision(photos, monkeypatch):
    monkeypatch.setattr("nerf.neural.field.fast_dtype", lambda device: torch.bfloat16)
    model = NGP(levels=2, table_bits=10, finest=32, samples=16)
    before = [weights.clone() for weights in model.parameters()]
    nerf.train(photos, model=model, rays=200, downscale=5, device="cpu")
    assert all((a != b).any() for a, b in zip(before, model.parameters(), strict=True))


def test_a_custom_module_is_trained_saved_and_baked(photos, tmp_path):
    module = Ball()
    scene = nerf.train(photos, model=module, rays=5000, downscale=2, device="cpu")
    assert module.color.abs().min() > 0
    scene.save(tmp_path / "ball.scene")
    with pytest.raises(InputError, match="model=YourModule"):
        nerf.load(tmp_path / "ball.scene")
    scene = nerf.load(tmp_path / "ball.scene", model=Ball(), device="cpu")
    scene.bake(leaves=200_000).save(tmp_path / "baked.scene")
    slow, fast = (s.render(scene.cameras[:2]) for s in (scene, nerf.load(tmp_path / "baked.scene")))
    solid = (slow.opacity > 0.99) & (fast.opacity > 0.99)
    assert 0.05 < solid.mean() < 0.9
    assert decibels(np.square(slow.color - fast.color).mean()) > 30
    assert np.median(fast.depth[solid] / slow.depth[solid]) == pytest.approx(1, abs=0.02)


def test_bad_modules_and_devices_are_explained(photos):
    class Swapped(Ball):
        def forward(self, points, directions):
            return super().forward(points, directions)[::-1]

    with pytest.raises(ValueError, match="must return colour"):
        nerf.train(photos, model=Swapped(), rays=100, device="cpu")
    with pytest.raises(InputError, match="cannot use device cuda:99"):
        nerf.train(photos, model="ngp", device="cuda:99")
