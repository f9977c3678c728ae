"""The original NeRF (Mildenhall et al., 2020)."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from nerf.neural.volume import Hierarchical


def fourier(x: Tensor, octaves: int) -> Tensor:
    """(M, 3 + 6 * octaves): x with its sines and cosines at doubling frequencies (equation 4)."""
    angles = (x[..., None] * (torch.pi * 2.0 ** torch.arange(octaves, device=x.device))).flatten(-2)
    return torch.cat([x, angles.sin(), angles.cos()], dim=-1)


class _Network(nn.Module):
    """Density from position alone, and colour from position and direction."""

    def __init__(self, width: int, depth: int, octaves: int, direction_octaves: int) -> None:
        super().__init__()
        self.octaves, self.direction_octaves, self.skip = octaves, direction_octaves, depth // 2 + 1
        encoded = 3 + 6 * octaves
        inputs = [encoded] + [width + encoded * (i == self.skip) for i in range(1, depth)]
        self.trunk = nn.ModuleList(nn.Linear(size, width) for size in inputs)
        self.density, self.feature = nn.Linear(width, 1), nn.Linear(width, width)
        self.head = nn.Sequential(
            nn.Linear(width + 3 + 6 * direction_octaves, width // 2),
            nn.ReLU(),
            nn.Linear(width // 2, 3),
            nn.Sigmoid(),
        )

    def forward(self, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        hidden = encoded = fourier(points, self.octaves)
        for i, layer in enumerate(self.trunk):
            hidden = layer(
                torch.cat([hidden, encoded], dim=-1) if i == self.skip else hidden
            ).relu_()
        seen_from = fourier(directions, self.direction_octaves)
        color = self.head(torch.cat([self.feature(hidden), seen_from], dim=-1))
        # Softplus, where the paper has ReLU, so that a network cannot start with no gradient.
        return color, 20 * nn.functional.softplus(self.density(hidden)[:, 0] - 3)


class Classic(Hierarchical):
    """Coarse and fine MLPs with hierarchical sampling. The defaults are the paper's.

    Args:
        width, depth: of each network's trunk.
        octaves, direction_octaves: of the positional encodings; 0 turns one off.
        coarse, fine: samples a ray. With no fine samples there is one network.
    """

    def __init__(
        self,
        width: int = 256,
        depth: int = 8,
        octaves: int = 10,
        direction_octaves: int = 4,
        coarse: int = 64,
        fine: int = 128,
    ) -> None:
        shape = width, depth, octaves, direction_octaves
        super().__init__(_Network(*shape), _Network(*shape) if fine else None, (coarse, fine))
        self._shape = shape
        self.learning_rate = 5e-4 * (256 / width) ** 1.5

    @classmethod
    def small(cls) -> Classic:
        """A size that a CPU can train and render."""
        return cls(width=64, depth=4, octaves=8, direction_octaves=2, coarse=24, fine=24)

    @property
    def settings(self) -> dict[str, int]:
        names = "width", "depth", "octaves", "direction_octaves", "coarse", "fine"
        return dict(zip(names, (*self._shape, *self.counts), strict=True))
