"""Instant-NGP (Müller et al., 2022)."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from nerf.neural.hashgrid import HashGrid
from nerf.neural.volume import Occupancy


def _harmonics(directions: Tensor) -> Tensor:
    """(M, 16) real spherical harmonics to degree 3, up to scale."""
    x, y, z = directions.unbind(dim=-1)
    xy, difference, zz = 2 * x * y, x * x - y * y, z * z
    second = [xy, 2 * y * z, 1.5 * zz - 0.5, 2 * x * z, difference]
    third = [y * difference + x * xy, 2 * xy * z, y * (2.5 * zz - 0.5), z * (2.5 * zz - 1.5)]
    third += [x * (2.5 * zz - 0.5), 2 * z * difference, x * difference - y * xy]
    return 0.5 * torch.stack([torch.ones_like(x), y, z, x, *second, *third], dim=-1)


class _Network(nn.Module):
    learning_rate = 1e-2

    def __init__(self, levels: int, table_bits: int, finest: int) -> None:
        super().__init__()
        self.encoding = HashGrid(levels, table_bits, 16, finest)
        self.geometry = nn.Sequential(nn.Linear(2 * levels, 64), nn.ReLU(True), nn.Linear(64, 16))
        self.color = nn.Sequential(
            *(nn.Linear(32, 64), nn.ReLU(True), nn.Linear(64, 64), nn.ReLU(True)),
            *(nn.Linear(64, 3), nn.Sigmoid()),
        )

    def forward(self, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        features = self.geometry(self.encoding((points + 1) / 2))
        color = self.color(torch.cat([features, _harmonics(directions)], dim=-1))
        return color, torch.exp(features[:, 0].float().clamp(max=15))


class NGP(Occupancy):
    """A multiresolution hash grid and two small MLPs, sampled through an occupancy grid.

    Args:
        levels: of the hash grid, from 16 cells a side to `finest`, with two features each.
        table_bits: each level has 2**table_bits entries.
        samples: candidate samples a ray, most of which the occupancy grid skips.
    """

    def __init__(
        self, levels: int = 16, table_bits: int = 19, finest: int = 4096, samples: int = 1024
    ) -> None:
        super().__init__(_Network(levels, table_bits, finest), samples)
        self._settings = dict(levels=levels, table_bits=table_bits, finest=finest, samples=samples)

    @classmethod
    def small(cls) -> NGP:
        """A size that suits the few steps a CPU has time for."""
        return cls(levels=8, table_bits=17, finest=1024, samples=128)

    @property
    def settings(self) -> dict[str, int]:
        return self._settings
