from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import nerf
from nerf.splats import Splats, reference


@pytest.mark.parametrize("terms", [0, 3, 8, 15])
def test_a_ply_of_any_degree_renders_as_the_reference_does(cloud, ply, camera, tmp_path, terms):
    gaussians = cloud(terms=terms)
    (tmp_path / "a.ply").write_bytes(ply(gaussians))
    view = nerf.load(tmp_path / "a.ply").render(camera)
    color, depth, opacity = reference.render(gaussians, camera)
    assert np.abs(view.color[0] - color).max() < 0.005 and color.std() > 0.1
    assert np.abs(view.opacity[0] - opacity).max() < 0.005
    assert np.abs(view.depth[0] - depth)[opacity > 0.5].max() < 0.03


def test_rendering_is_the_same_in_any_batch_and_at_any_scale(cloud, camera):
    small = cloud()
    large = replace(small, positions=1000 * small.positions + 5000, scales=1000 * small.scales)
    poses = camera.poses * (1, 1, 1, 1000) + (0, 0, 0, 5000)
    views = Splats(large).render(camera.replace(poses=poses)[[0, 0, 0]])
    assert np.abs(views.color - Splats(small).render(camera).color).max() < 0.005


@pytest.mark.parametrize("cores", [1, 3])
def test_threads_render_one_scene_as_one_thread_does(cloud, ring, monkeypatch, cores):
    scene = Splats(cloud(3000))
    cameras = ring.resized((160, 120))

    def render(camera):
        view = scene.render(camera)
        return np.concatenate([view.color, view.depth, view.opacity], axis=None)

    serial = [render(camera) for camera in cameras]
    # Several cores share out the chunks and the bands of one view.
    monkeypatch.setattr("nerf.splats.raster.cores", lambda: cores)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(render, cameras)), serial)
