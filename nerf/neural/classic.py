"""The original NeRF (Mildenhall et al., 2020)."""

import torch
from torch import Tensor, nn

from nerf.neural.samplers import Hierarchical

_PAPER_LEARNING_RATE = 5e-4
_PAPER_WIDTH = 256

# Chosen by hand.
_RATE_EXPONENT = 1.5  # a narrower network's learning rate rises by this power of the ratio
_DENSITY_SCALE = 20  # with the shift, a new network is a haze of density about 1
_DENSITY_SHIFT = 3


def fourier(x: Tensor, octaves: int) -> Tensor:
    """Return (M, 3 + 6 * octaves) the positional encoding of the paper's equation 4.

    Args:
        x: (M, 3), which comes first in the result, before its sines and then its cosines.
        octaves: how many frequencies, doubling from pi.
    """
    frequencies = torch.pi * 2.0 ** torch.arange(octaves, device=x.device)
    angles = (x[..., None] * frequencies).flatten(-2)
    return torch.cat([x, angles.sin(), angles.cos()], dim=-1)


class _Network(nn.Module):
    """Gives density from position alone, and colour from position and direction."""

    def __init__(self, width: int, depth: int, octaves: int, direction_octaves: int) -> None:
        super().__init__()
        self._octaves = octaves
        self._direction_octaves = direction_octaves
        self._skip_layer = depth // 2 + 1  # which is given the encoded position again
        encoded = 3 + 6 * octaves
        self.trunk = nn.ModuleList([nn.Linear(encoded, width)])
        for i in range(1, depth):
            inputs = width + encoded if i == self._skip_layer else width
            self.trunk.append(nn.Linear(inputs, width))
        self.density = nn.Linear(width, 1)
        self.feature = nn.Linear(width, width)
        self.head = nn.Sequential(
            nn.Linear(width + 3 + 6 * direction_octaves, width // 2),
            nn.ReLU(),
            nn.Linear(width // 2, 3),
            nn.Sigmoid(),
        )

    def forward(self, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        encoded_points = fourier(points, self._octaves)
        hidden = encoded_points
        for i, layer in enumerate(self.trunk):
            if i == self._skip_layer:
                hidden = torch.cat([hidden, encoded_points], dim=-1)
            hidden = layer(hidden).relu_()
        encoded_directions = fourier(directions, self._direction_octaves)
        color = self.head(torch.cat([self.feature(hidden), encoded_directions], dim=-1))
        # Softplus, where the paper has ReLU, so that a network cannot start with no gradient.
        density = nn.functional.softplus(self.density(hidden)[:, 0] - _DENSITY_SHIFT)
        return color, _DENSITY_SCALE * density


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
        shape = dict(width=width, depth=depth, octaves=octaves, direction_octaves=direction_octaves)
        super().__init__(_Network(**shape), _Network(**shape) if fine else None, (coarse, fine))
        self._settings = shape | {"coarse": coarse, "fine": fine}
        self.learning_rate = _PAPER_LEARNING_RATE * (_PAPER_WIDTH / width) ** _RATE_EXPONENT

    @classmethod
    def small(cls) -> Classic:
        """Return a model of a size that a CPU can train and render."""
        return cls(width=64, depth=4, octaves=8, direction_octaves=2, coarse=24, fine=24)

    @property
    def settings(self) -> dict[str, int]:
        """The constructor's arguments."""
        return self._settings
