from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import nerf
from nerf import explain
from nerf.fitting.budget import decibels
from nerf.neural import NGP
from nerf.neural.field import NeuralField
from scene_search import InputError, search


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


def test_a_custom_module_is_trained_saved_and_baked(photos, ball, tmp_path):
    module = ball()
    scene = nerf.train(photos, model=module, rays=5000, downscale=2, device="cpu")
    assert module.color.abs().min() > 0
    scene.save(tmp_path / "ball.scene")
    with pytest.raises(InputError, match="model=YourModule"):
        nerf.load(tmp_path / "ball.scene")
    scene = nerf.load(tmp_path / "ball.scene", model=ball(), device="cpu")
    scene.bake(leaves=200_000).save(tmp_path / "baked.scene")
    slow, fast = (s.render(scene.cameras[:2]) for s in (scene, nerf.load(tmp_path / "baked.scene")))
    solid = (slow.opacity > 0.99) & (fast.opacity > 0.99)
    assert 0.05 < solid.mean() < 0.9
    assert decibels(np.square(slow.color - fast.color).mean()) > 30
    assert np.median(fast.depth[solid] / slow.depth[solid]) == pytest.approx(1, abs=0.02)


def test_bad_modules_and_devices_are_explained(photos, ball):
    class Swapped(ball):
        def forward(self, points, directions):
            return super().forward(points, directions)[::-1]

    with pytest.raises(ValueError, match="must return colour"):
        nerf.train(photos, model=Swapped(), rays=100, device="cpu")
    with pytest.raises(InputError, match="cannot use device cuda:99"):
        nerf.train(photos, model="ngp", device="cuda:99")


@pytest.mark.parametrize("model", ["classic", "ngp"])
def test_threads_render_one_field_as_one_thread_does(ring, model):
    field = NeuralField(model, "cpu")
    cameras = ring.replace(poses=ring.poses * (1, 1, 1, 0.01))

    def render(camera):
        return np.concatenate([layer.ravel() for layer in field.render(camera, np.ones(3))])

    serial = np.array([render(camera) for camera in cameras])
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(render, cameras)), serial)
    assert len(np.unique(serial, axis=0)) == len(cameras)


def test_a_state_that_does_not_fit_its_model_is_explained():
    settings, arrays = NeuralField("classic", "cpu").state()
    with pytest.raises(InputError, match="classic has no 'levels'"):
        NeuralField.restore("classic", settings | {"levels": 2}, arrays, "cpu", None)
    with pytest.raises(InputError, match=r"is \(64, 51\), and should be \(32, 51\)"):
        NeuralField.restore("classic", settings | {"width": 32}, arrays, "cpu", None)
