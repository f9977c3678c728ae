"""Volume rendering in PyTorch: the quadrature, and the space in which modules are sampled.

A *radiance module* maps points (M, 3) in [-1, 1]^3 and unit directions (M, 3) to colour (M, 3)
and density (M,). The inner half of that cube holds the subject undistorted, and the rest of
space is contracted into the outer half.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nerf.fitting.frame import REACH

# Half the side of the undistorted cube, in the frame: 0.6 of the radius of the cameras and their
# subject. Chosen by hand; more leaves the subject less of a module's detail.
_INNER = 0.6 / REACH


class Pass(NamedTuple):
    """S samples along each of R rays."""

    distances: Tensor  # (R, S)
    weights: Tensor  # (R, S) each sample's share of the pixel
    color: Tensor  # (R, 3) premultiplied

    def over(self, background: Tensor) -> Tensor:
        """Return (R, 3) the rays' colour in front of a `background` (3,) or (R, 3)."""
        return self.color + (1 - self.weights.sum(dim=1, keepdim=True)) * background


def weigh(thickness: Tensor) -> Tensor:
    """Return (R, S) the weights of consecutive intervals with an optical `thickness` (R, S).

    Each is the light that reaches the interval, times the share of it that the interval stops
    (equation 3 of Mildenhall et al., 2020).
    """
    before = nn.functional.pad(thickness[:, :-1].cumsum(dim=1), (1, 0))
    return torch.exp(-before) * -torch.expm1(-thickness)


def composite(distances: Tensor, thickness: Tensor, color: Tensor) -> Pass:
    """Blend samples front to back.

    Args:
        distances: (R, S) along each ray, increasing.
        thickness: (R, S) optical: density times length.
        color: (R, S, 3).
    """
    weights = weigh(thickness)
    return Pass(distances, weights, (weights[..., None] * color).sum(dim=1))


def inverse_cdf(edges: Tensor, weights: Tensor, quantiles: Tensor) -> Tensor:
    """Return (R, Q) the places at some quantiles of R histograms.

    Each quantile is looked up in the cumulative weights, and interpolated within its bin. So even
    quantiles give places that crowd where the weight is.

    Args:
        edges: (R, S + 1) of the bins.
        weights: (R, S) in each bin, on any scale. A histogram of zeros counts as flat.
        quantiles: (R, Q) from 0 to 1.
    """
    mass = (weights + 1e-5).cumsum(dim=1)
    cdf = nn.functional.pad(mass / mass[:, -1:], (1, 0))
    above = torch.searchsorted(cdf, quantiles.contiguous(), right=True).clamp(1, weights.shape[1])
    low = cdf.gather(1, above - 1)
    high = cdf.gather(1, above)
    share = ((quantiles - low) / (high - low).clamp(min=1e-12)).clamp(0, 1)
    return torch.lerp(edges.gather(1, above - 1), edges.gather(1, above), share)


def contract(points: Tensor) -> tuple[Tensor, Tensor]:
    """Return `points` (..., 3) of the frame in a module's cube, and (...) how lengths scale there.

    This is Mip-NeRF 360's contraction, with cubes for its spheres: a point that is r times as far
    out as the undistorted cube reaches moves in to 1 - 1 / 2r.
    """
    radius = (points.abs().amax(dim=-1) / _INNER).clamp(min=1)
    scale = (1 - 0.5 / radius) / (radius * _INNER)
    return points * scale[..., None], scale


def query(module: nn.Module, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """Return a radiance module's colour (M, 3) and density (M,), checked and in float32.

    Args:
        module: the radiance module.
        points, directions: (M, 3) its inputs.
    """
    color, density = module(points, directions)
    count = len(points)
    if color.shape != points.shape:
        raise ValueError(
            f"a radiance module must return colour ({count}, 3) first, not {tuple(color.shape)}"
        )
    if density.numel() != count:
        raise ValueError(
            f"a radiance module must return density ({count},) second, not {tuple(density.shape)}"
        )
    return color.float(), density.float().reshape(-1).clamp(min=0)
