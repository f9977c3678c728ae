import torch
from torch import nn

from nerf.neural.hashgrid import HashGrid


def test_the_compiled_hash_grid_matches_the_portable_one():
    torch.manual_seed(0)
    grid = HashGrid(5, 12, 4, 200)
    points = torch.rand(300, 3)
    nn.init.normal_(grid.table)
    weights = torch.randn(300, 10)
    ours = grid(points)
    plain = grid.portable(points)
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad((out * weights).sum(), grid.table) for out in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
