"""Random octrees, and a slow, plain PyTorch version of the kernels' mathematics."""

import numpy as np
import pytest
import torch

from nerf.fast.keys import boxes, first_keys, subdivide
from nerf.fast.octree import Octree
from nerf.fast.tables import DENSITY
from nerf.neural.volume import weigh


@pytest.fixture(scope="session")
def learned_columns():
    """The columns of a vertex that hold colour and density."""
    return [0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 12, 13, 14]


@pytest.fixture(scope="session")
def random_tree(learned_columns):
    """Makes a tree with holes and leaves of several sizes, from a seed and a mean log density."""

    def make(seed, density=0.0):
        rng = np.random.default_rng(seed)
        keys = first_keys()
        for _ in range(3):
            keys, _ = subdivide(keys, rng.random(len(keys)) < 0.9, rng.random(len(keys)) < 0.55)
        tree = Octree(keys)
        tree.vertices[:, learned_columns] = rng.normal(0, 0.7, (len(tree.vertices), 13))
        tree.vertices[:, DENSITY] += density
        return tree

    return make


@pytest.fixture(scope="session")
def oracle():
    """Gives distances (R, L), weights (R, L) and colours (R, L, 3), of every ray in every leaf."""
    is_high = torch.tensor([[c & 1, c >> 1 & 1, c >> 2] for c in range(8)]) == 1

    def trace(tree, vertices, origins, directions, cutoff):
        centres, halves = map(torch.tensor, boxes(tree.keys))
        o, d = (torch.tensor(a, dtype=torch.float64)[:, None] for a in (origins, directions))
        planes = torch.stack([(centres + s * halves[:, None] - o) / d for s in (-1, 1)])
        enter = planes.amin(0).amax(-1).clamp(min=0)
        leave = planes.amax(0).amin(-1)
        distance = torch.where(leave > enter, (enter + leave) / 2, 9)
        length = (leave - enter).clamp(min=0)
        inside = ((o + distance[..., None] * d - centres) / (2 * halves[:, None]) + 0.5).clamp(0, 1)
        share = torch.where(is_high, inside[:, :, None], 1 - inside[:, :, None]).prod(-1)
        value = torch.einsum("rlc,lcv->rlv", share, vertices[tree.corners.astype(int)])
        by_direction = sum(value[..., 4 * k + 4 : 4 * k + 7] * d[..., k, None] for k in range(3))
        raw = value[..., :3] + by_direction
        color = 0.5 + 0.55 * raw / (1 + raw**2).sqrt()
        distance, order = distance.sort(dim=1)
        weights = weigh((value[..., 3].exp() * length).gather(1, order))
        lit = 1 - (weights.cumsum(1) - weights) >= cutoff
        return distance, weights * lit, color.gather(1, order[..., None].expand_as(color))

    return trace
