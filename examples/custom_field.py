"""Train a torch module of your own as a radiance field, bake it, and search the baked scene.

Usage: python custom_field.py CAPTURE RAYS
"""

import sys

import numpy as np
import torch
from torch import nn

import nerf
from scene_search import search


class Voxels(nn.Module):
    learning_rate = 0.2

    def __init__(self, side=64):
        super().__init__()
        self.grid = nn.Parameter(torch.zeros(1, 4, side, side, side))

    def forward(self, points, directions):  # both (M, 3); points lie within -1..1
        where = points.view(1, 1, 1, -1, 3)
        values = nn.functional.grid_sample(self.grid, where, align_corners=True).view(4, -1).T
        return values[:, :3].sigmoid(), values[:, 3].clamp(max=10).exp()


scene = nerf.train(sys.argv[1], model=Voxels(), rays=int(sys.argv[2]))
print(search(scene.bake(leaves=200_000), np.std, budget=40, size=(96, 96)).summary())
