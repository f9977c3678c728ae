import numpy as np
import pytest
import torch

import nerf
from nerf.fitting.budget import decibels
from nerf.neural.hashgrid import HashGrid
from scene_search import search

pytestmark = pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs an accelerator")


@pytest.mark.parametrize(("model", "rays"), [("classic", 300_000), ("ngp", 1_000_000)])
def test_a_model_trained_on_the_accelerator_looks_the_same_on_a_cpu(photos, tmp_path, model, rays):
    scene = nerf.train(photos, model=model, rays=rays, downscale=5, holdout=8)
    assert scene.field.device.type != "cpu"
    test = nerf.read_capture(photos).downscaled(5).read(0)[..., :3] / 255
    assert scene.info["psnr"] > decibels(np.square(test - scene.background).mean()) + 2
    assert search(scene, np.mean, budget=8, size=(8, 8)).evaluations == 8

    scene.save(tmp_path / "a.scene")
    camera = scene.cameras[0].resized((16, 10))
    on_cpu = nerf.load(tmp_path / "a.scene", device="cpu").render(camera)
    assert decibels(np.square(on_cpu.color - scene.render(camera).color).mean()) > 35


def test_the_hash_encoding_and_its_gradient_are_those_of_the_cpu():
    def encode(device):
        torch.manual_seed(0)
        grid = HashGrid(levels=16, table_bits=14, coarsest=16, finest=4096)
        torch.nn.init.normal_(grid.table)
        features = grid.to(device)(torch.rand(500, 3).to(device))
        features.square().sum().backward()
        return features.detach().cpu(), grid.table.grad.cpu()

    on_accelerator = encode(torch.accelerator.current_accelerator())
    torch.testing.assert_close(on_accelerator, encode("cpu"), atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("device", ["cpu", None])
def test_training_leaves_the_accelerators_random_numbers_alone(photos, device):
    def draw():
        return torch.rand(4, device=torch.accelerator.current_accelerator()).tolist()

    torch.manual_seed(7)
    undisturbed = draw()
    torch.manual_seed(7)
    nerf.train(photos, model="ngp", rays=500, downscale=5, device=device)
    assert draw() == undisturbed


def test_a_custom_module_trains_and_bakes_on_the_accelerator(photos, ball):
    scene = nerf.train(photos, model=ball(), rays=50_000, downscale=2)
    slow = scene.render(scene.cameras[:2])
    fast = scene.bake(leaves=200_000).render(scene.cameras[:2])
    assert slow.opacity.max() > 0.99
    assert decibels(np.square(slow.color - fast.color).mean()) > 30
