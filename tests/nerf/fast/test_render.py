from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from nerf.fast.render import ray_samples, render
from nerf.fast.trace import CUTOFF
from scene_search import Cameras
from scene_search.geometry.cameras import unit

BACKGROUND = np.array([0.2, 0.5, 0.9])


@pytest.mark.parametrize("density", [-1.5, 0.5, 3])
@pytest.mark.parametrize("position", [(0.1, -0.2, 0.3), (2.5, 1.1, 0.7)])
@pytest.mark.parametrize("k1", [0, 0.1])
def test_rendering_matches_the_oracle(random_tree, oracle, density, position, k1):
    tree = random_tree(0, density)
    camera = Cameras.look_at(position, (0, 0.1, 0), fov=60, size=(19, 11))
    camera = camera.replace(distortion=(k1, 0, 0, 0, 0, 0), focal=camera.focal * 1.5)
    color, depth, opacity = render(tree, camera, BACKGROUND)

    rays = unit(camera.rays().reshape(-1, 3))
    parts = oracle(tree, torch.tensor(tree.vertices).double(), camera.positions, rays, CUTOFF)
    distances, weights, colors = (part.numpy() for part in parts)
    total = weights.sum(axis=1, keepdims=True)
    blend = (weights[..., None] * colors).sum(axis=1)
    expected = np.where(
        total > 1 - CUTOFF, blend / total.clip(1e-9), blend + (1 - total) * BACKGROUND
    )
    tolerance = 0.02 if k1 else 2e-4  # a lens is interpolated, and cell edges magnify that
    assert color.reshape(-1, 3) == pytest.approx(expected.clip(0, 1), abs=tolerance)
    assert opacity.ravel() == pytest.approx(total.ravel(), abs=CUTOFF + tolerance)

    middle = np.diff(weights.cumsum(axis=1).clip(0.25, 0.75), prepend=0.25)
    solid = total.ravel() > 0.51
    z = (middle * distances).sum(axis=1)[solid] / middle.sum(axis=1)[solid]
    assert depth.ravel()[solid] == pytest.approx(
        z * (rays @ camera.forward[0])[solid], abs=tolerance
    )


def test_rays_along_cell_faces_and_from_far_away_render(random_tree):
    tree = random_tree(0, 3)
    cameras = Cameras.look_at([(3, 0, 0), (1e30, 0, 0), (0, 0, 0)], (-1, 0, 0), size=(3, 3))
    color, _, opacity = render(tree, cameras, BACKGROUND)
    assert np.isfinite(color).all() and opacity[0, 1, 1] > 0.5


def test_threads_trace_one_tree_as_one_thread_does(random_tree):
    tree = random_tree(0, 0.5)
    directions = unit(np.random.default_rng(0).normal(size=(2000, 3)))

    def trace(direction):
        return np.concatenate(ray_samples(tree, np.zeros(3), direction)).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(trace, directions)) == [trace(each) for each in directions]
