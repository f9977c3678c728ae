import pytest
import torch
from torch import nn


class Ball(nn.Module):
    """An opaque ball of radius 0.25 whose colour is learned."""

    def __init__(self):
        super().__init__()
        self.color = nn.Parameter(torch.zeros(3))

    def forward(self, points, directions):
        color = torch.sigmoid(self.color + 4 * points + 0.5 * directions)
        return color, 1e3 * (points.norm(dim=1) < 0.25)


@pytest.fixture
def ball():
    """The class of a small radiance module."""
    return Ball
