"""Instant-NGP (Müller et al., 2022)."""

import torch
from torch import Tensor, nn

from nerf.neural.hashgrid import HashGrid
from nerf.neural.samplers import Occupancy

# From the paper.
_COARSEST = 16  # cells a side
_WIDTH = 64  # of the hidden layers
_FEATURES = 16  # that the density network passes to the colour network; the first is log density
_HARMONICS = 16  # that encode a direction
_LEARNING_RATE = 1e-2

_MOST_LOG_DENSITY = 15  # chosen by hand, to keep density and its gradient finite


def _harmonics(directions: Tensor) -> Tensor:
    """Return (M, 16) the real spherical harmonics of `directions` (M, 3) to degree 3.

    They are not normalised, since a network that reads them can learn any scale.
    """
    x, y, z = directions.unbind(dim=-1)
    xy = 2 * x * y
    xx_less_yy = x * x - y * y
    zz = z * z
    second = [xy, 2 * y * z, 1.5 * zz - 0.5, 2 * x * z, xx_less_yy]
    third = [
        y * xx_less_yy + x * xy,
        2 * xy * z,
        y * (2.5 * zz - 0.5),
        z * (2.5 * zz - 1.5),
        x * (2.5 * zz - 0.5),
        2 * z * xx_less_yy,
        x * xx_less_yy - y * xy,
    ]
    return 0.5 * torch.stack([torch.ones_like(x), y, z, x, *second, *third], dim=-1)


class _Network(nn.Module):
    """Gives density and features from a point's hash encoding, and colour from those."""

    learning_rate = _LEARNING_RATE

    def __init__(self, levels: int, table_bits: int, finest: int) -> None:
        super().__init__()
        self.encoding = HashGrid(levels, table_bits, _COARSEST, finest)
        self.geometry = nn.Sequential(
            nn.Linear(2 * levels, _WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(_WIDTH, _FEATURES),
        )
        self.color = nn.Sequential(
            nn.Linear(_FEATURES + _HARMONICS, _WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(_WIDTH, 3),
            nn.Sigmoid(),
        )

    def forward(self, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        features = self.geometry(self.encoding((points + 1) / 2))
        color = self.color(torch.cat([features, _harmonics(directions)], dim=-1))
        return color, torch.exp(features[:, 0].float().clamp(max=_MOST_LOG_DENSITY))


class NGP(Occupancy):
    """A multiresolution hash grid and two small MLPs, sampled through an occupancy grid.

    Args:
        levels: of the hash grid, with two features each.
        table_bits: each level has 2**table_bits entries.
        finest: the cells a side of the last level. The first has 16.
        samples: candidate samples a ray, most of which the occupancy grid skips.
    """

    def __init__(
        self, levels: int = 16, table_bits: int = 19, finest: int = 4096, samples: int = 1024
    ) -> None:
        super().__init__(_Network(levels, table_bits, finest), samples)
        self._settings = dict(levels=levels, table_bits=table_bits, finest=finest, samples=samples)

    @classmethod
    def small(cls) -> NGP:
        """Return a model of a size that suits the few steps a CPU has time for."""
        return cls(levels=8, table_bits=17, finest=1024, samples=128)

    @property
    def settings(self) -> dict[str, int]:
        """The constructor's arguments."""
        return self._settings
