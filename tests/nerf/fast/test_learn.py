import numpy as np
import pytest
import torch

from nerf.fast import learn, tables
from nerf.fast.trace import CUTOFF
from nerf.fitting.rays import DIRECTION, ORIGIN, SUBJECT, TARGET
from scene_search.geometry.cameras import unit

BACKGROUND = np.array([0.2, 0.5, 0.9])


@pytest.mark.parametrize("density", [-0.5, 2])
def test_gradients_match_autograd(random_tree, oracle, learned_columns, density):
    tree = random_tree(1, density)
    rng = np.random.default_rng(0)
    batch = np.zeros((60, 16), np.float32)
    batch[:, ORIGIN : ORIGIN + 3] = origins = rng.uniform(-1.2, 1.2, (60, 3))
    batch[:, DIRECTION : DIRECTION + 3] = directions = unit(rng.normal(0, 0.3, (60, 3)) - origins)
    batch[:, TARGET : TARGET + 4] = rng.random((60, 4))
    batch[:, SUBJECT] = 0.8
    # Doubt also slows learning near a camera; a tiny one with a large weight shows its loss alone.
    tree.vertices[:, tables.DOUBT] = doubt = 1e-5
    loss = learn.Loss(opacity=0.3, distortion=0.7, agreement=0.2, nearness=0.6 / doubt)

    vertices = torch.tensor(tree.vertices).double().requires_grad_()
    distances, weights, colors = oracle(tree, vertices, origins, directions, CUTOFF)
    color, alpha = torch.tensor(batch[:, TARGET : TARGET + 4]).split([3, 1], dim=1)
    total = weights.sum(1, keepdim=True)
    blend = (weights[..., None] * colors).sum(1)
    target = color + (1 - alpha) * torch.tensor(BACKGROUND)
    ended = total > 1 - CUTOFF
    behind = torch.where(ended, blend / total, torch.tensor(BACKGROUND)).detach()
    depths = distances / (distances + 0.8)
    spread = (depths[:, :, None] - depths[:, None]).abs() * weights[:, :, None] * weights[:, None]
    value = (blend + (1 - total) * behind - target).square().sum() / 2
    value += loss.opacity * (total - alpha).square().sum() / 2 + loss.distortion * spread.sum()
    value += loss.agreement * (weights * (colors - target[:, None]).square().sum(-1)).sum() / 2
    value += loss.nearness * doubt * (weights * (0.5 - depths).clamp(min=0)).sum()
    value.backward()

    # With a huge history of squared gradients, a step is the gradient times a known constant.
    tree.vertices[:, [tables.DENSITY_SQUARES, tables.COLOR_SQUARES]] = 1e12
    before = tree.vertices.copy()
    plain = learn.Steps(1e6, 1e6, 1e6, smoothing=0, forgetting=0)
    learn.learn(tree, batch, BACKGROUND, loss, plain, np.zeros((1, 4), np.float32))
    expected = vertices.grad.numpy()[:, learned_columns]
    assert np.abs(expected).max(axis=0).min() > 0.01
    assert (before - tree.vertices)[:, learned_columns] == pytest.approx(expected, abs=2e-4)
