"""The compiled kernels against a slow, plain PyTorch version of the same mathematics."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nerf.fast import learn, octree
from nerf.fast.render import render
from nerf.fast.trace import CUTOFF
from nerf.fitting.rays import DIRECTION, ORIGIN, SUBJECT, TARGET
from nerf.neural.volume import weigh
from scene_search import Cameras, InputError
from scene_search.geometry.cameras import unit

BACKGROUND = np.array([0.2, 0.5, 0.9])
SIGNS = np.array([[c & 1, c >> 1 & 1, c >> 2] for c in range(8)])
PARAMETERS = [0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 12, 13, 14]


def random_tree(seed, density=0.0):
    rng, keys = np.random.default_rng(seed), octree.first_keys()
    for _ in range(3):
        keys, _ = octree.subdivide(keys, rng.random(len(keys)) < 0.9, rng.random(len(keys)) < 0.55)
    tree = octree.Octree(keys)
    tree.vertices[:, PARAMETERS] = rng.normal(0, 0.7, (len(tree.vertices), 13))
    tree.vertices[:, octree.DENSITY] += density
    return tree


def oracle(tree, vertices, origins, directions, cutoff):
    """Distances (R, L), weights (R, L) and colours (R, L, 3), testing every ray on every leaf."""
    centres, halves = map(torch.tensor, octree.boxes(tree.keys))
    o, d = (torch.tensor(a, dtype=torch.float64)[:, None] for a in (origins, directions))
    planes = torch.stack([(centres + s * halves[:, None] - o) / d for s in (-1, 1)])
    enter, leave = planes.amin(0).amax(-1).clamp(min=0), planes.amax(0).amin(-1)
    hit = leave > enter
    distance, length = torch.where(hit, (enter + leave) / 2, 9), torch.where(hit, leave - enter, 0)
    inside = ((o + distance[..., None] * d - centres) / (2 * halves[:, None]) + 0.5).clamp(0, 1)
    share = torch.where(torch.tensor(SIGNS == 1), inside[:, :, None], 1 - inside[:, :, None]).prod(
        -1
    )
    value = torch.einsum("rlc,lcv->rlv", share, vertices[tree.corners.astype(int)])
    raw = value[..., :3] + sum(
        value[..., 4 * k + 4 : 4 * k + 7] * d[..., k, None] for k in range(3)
    )
    color = 0.5 + 0.55 * raw / (1 + raw**2).sqrt()
    distance, order = distance.sort(dim=1)
    weights = weigh((value[..., 3].exp() * length).gather(1, order))
    lit = 1 - (weights.cumsum(1) - weights) >= cutoff
    return distance, weights * lit, color.gather(1, order[..., None].expand_as(color))


@pytest.mark.parametrize("density", [-1.5, 0.5, 3])
@pytest.mark.parametrize("position", [(0.1, -0.2, 0.3), (2.5, 1.1, 0.7)])
@pytest.mark.parametrize("k1", [0, 0.1])
def test_rendering_matches_the_oracle(density, position, k1):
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


@pytest.mark.parametrize("density", [-0.5, 2])
def test_gradients_match_autograd(density):
    tree, rng = random_tree(1, density), np.random.default_rng(0)
    batch = np.zeros((60, 16), np.float32)
    batch[:, ORIGIN : ORIGIN + 3] = origins = rng.uniform(-1.2, 1.2, (60, 3))
    batch[:, DIRECTION : DIRECTION + 3] = directions = unit(rng.normal(0, 0.3, (60, 3)) - origins)
    batch[:, TARGET : TARGET + 4], batch[:, SUBJECT] = rng.random((60, 4)), 0.8
    # Doubt also slows learning near a camera; a tiny one with a large weight shows its loss alone.
    tree.vertices[:, octree.DOUBT] = doubt = 1e-5
    loss = learn.Loss(opacity=0.3, distortion=0.7, agreement=0.2, nearness=0.6 / doubt)

    vertices = torch.tensor(tree.vertices).double().requires_grad_()
    distances, weights, colors = oracle(tree, vertices, origins, directions, CUTOFF)
    color, alpha = torch.tensor(batch[:, TARGET : TARGET + 4]).split([3, 1], dim=1)
    total, blend = weights.sum(1, keepdim=True), (weights[..., None] * colors).sum(1)
    target, ended = color + (1 - alpha) * torch.tensor(BACKGROUND), total > 1 - CUTOFF
    behind = torch.where(ended, blend / total, torch.tensor(BACKGROUND)).detach()
    depths = distances / (distances + 0.8)
    spread = (depths[:, :, None] - depths[:, None]).abs() * weights[:, :, None] * weights[:, None]
    value = (blend + (1 - total) * behind - target).square().sum() / 2
    value += loss.opacity * (total - alpha).square().sum() / 2 + loss.distortion * spread.sum()
    value += loss.agreement * (weights * (colors - target[:, None]).square().sum(-1)).sum() / 2
    value += loss.nearness * doubt * (weights * (0.5 - depths).clamp(min=0)).sum()
    value.backward()

    # With a huge history of squared gradients, a step is the gradient times a known constant.
    tree.vertices[:, [octree.DENSITY_SQUARES, octree.COLOR_SQUARES]] = 1e12
    before = tree.vertices.copy()
    plain = learn.Steps(1e6, 1e6, 1e6, smoothing=0, forgetting=0)
    learn.learn(tree, batch, BACKGROUND, loss, plain, np.zeros((1, 4), np.float32))
    expected = vertices.grad.numpy()[:, PARAMETERS]
    assert np.abs(expected).max(axis=0).min() > 0.01
    assert (before - tree.vertices)[:, PARAMETERS] == pytest.approx(expected, abs=2e-4)


@given(st.integers(0, 1000))
def test_refining_keeps_a_linear_field_and_a_sound_tree(seed):
    tree, rng = random_tree(seed), np.random.default_rng(seed)
    tree.vertices[:, :3] = tree.positions()
    keep, split, grow = rng.random((3, tree.leaves)) < [[0.8], [0.3], [0.3]]
    finer = tree.refined(keep, split)
    assert finer.leaves == keep.sum() + 7 * (keep & split).sum()
    assert finer.vertices[:, :3] == pytest.approx(finer.positions(), abs=1e-6)
    assert len(np.unique(finer.positions(), axis=0)) == len(finer.vertices)

    grown = tree.refined(keep, split, grow)
    assert set(grown.keys) >= set(finer.keys)
    centres, halves = octree.boxes(grown.keys)
    overlaps = np.abs(centres[:, None] - centres).max(axis=-1) < halves[:, None] + halves
    assert overlaps.sum() == grown.leaves
    links = grown.cells.view(np.int32)[grown.leaves :, :8]
    assert sorted(links[links >= 0]) == [i for i in range(len(grown.cells)) if i != grown.leaves]


def test_a_lone_leaf_grows_on_every_face_inside_the_cube():
    keys = octree.subdivide(octree.first_keys(), np.arange(8) == 0, np.ones(8, bool))[0]
    one = np.ones(1, bool)
    assert [octree.Octree(keys[[i]]).refined(one, ~one, one).leaves for i in (0, 7)] == [4, 7]


@given(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3), st.integers(0, 99))
def test_damaged_keys_are_refused_or_harmless(junk, seed):
    keys = np.random.default_rng(seed).choice(random_tree(0).keys, 40)
    try:
        tree = octree.Octree(np.append(keys, np.array(junk, np.int64)))
    except InputError:
        assert junk
    else:
        camera = Cameras.look_at((2, 2, 2), (0, 0, 0), size=(8, 8))
        assert np.isfinite(render(tree, camera, BACKGROUND)[0]).all()


def test_rays_along_cell_faces_and_from_far_away_render():
    tree = random_tree(0, 3)
    cameras = Cameras.look_at([(3, 0, 0), (1e30, 0, 0), (0, 0, 0)], (-1, 0, 0), size=(3, 3))
    color, _, opacity = render(tree, cameras, BACKGROUND)
    assert np.isfinite(color).all() and opacity[0, 1, 1] > 0.5
