"""Volume rendering in PyTorch: the quadrature, and the two ways of placing samples.

A *radiance module* maps points (M, 3) in [-1, 1]^3 and unit directions (M, 3) to colour (M, 3)
and density (M,). The inner half of that cube holds the subject undistorted, and the rest of
space is contracted into the outer half.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nerf.fitting.frame import REACH

_INNER = 0.6 / REACH  # half the side of the undistorted cube, in the frame
_NEAR, _FAR = 0.01, 0.995  # the part of the unit interval that `place` maps to a ray


class Pass(NamedTuple):
    """S samples along each of R rays."""

    distances: Tensor  # (R, S)
    weights: Tensor  # (R, S) each sample's share of the pixel
    color: Tensor  # (R, 3) premultiplied


def weigh(thickness: Tensor) -> Tensor:
    """(R, S) weights of consecutive intervals with these optical thicknesses."""
    before = nn.functional.pad(thickness[:, :-1].cumsum(dim=1), (1, 0))
    return torch.exp(-before) * -torch.expm1(-thickness)


def composite(distances: Tensor, thickness: Tensor, color: Tensor) -> Pass:
    """Blend samples' colours (R, S, 3) front to back."""
    weights = weigh(thickness)
    return Pass(distances, weights, (weights[..., None] * color).sum(dim=1))


def inverse_cdf(edges: Tensor, weights: Tensor, quantiles: Tensor) -> Tensor:
    """(R, Q) places at `quantiles` (R, Q) of histograms with `edges` (R, S + 1)."""
    mass = (weights + 1e-5).cumsum(dim=1)
    cdf = nn.functional.pad(mass / mass[:, -1:], (1, 0))
    above = torch.searchsorted(cdf, quantiles.contiguous(), right=True).clamp(1, weights.shape[1])
    low, high = cdf.gather(1, above - 1), cdf.gather(1, above)
    share = ((quantiles - low) / (high - low).clamp(min=1e-12)).clamp(0, 1)
    return torch.lerp(edges.gather(1, above - 1), edges.gather(1, above), share)


def contract(points: Tensor) -> tuple[Tensor, Tensor]:
    """Points (..., 3) of the frame in a module's cube, and how much lengths (...) scale there."""
    radius = (points.abs().amax(dim=-1) / _INNER).clamp(min=1)
    scale = (1 - 0.5 / radius) / (radius * _INNER)
    return points * scale[..., None], scale


class Sampler(nn.Module):
    """Radiance modules with a way to place samples. `forward` gives passes, the finest last."""

    subject: Tensor  # the usual distance from a camera to its subject
    evaluated = 0  # samples with gradients in the last call, by which batches are sized
    learning_rate = 5e-3

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("subject", torch.tensor(1 / REACH))

    @property
    def radiance(self) -> nn.Module:
        """The module that gives the final picture."""
        raise NotImplementedError

    @property
    def settings(self) -> dict[str, int]:
        """The constructor's arguments, to be saved with the weights."""
        return {}

    def occupied(self, points: Tensor) -> Tensor:
        """(...) bool: whether a sample at each of `points` (..., 3) would be taken."""
        return torch.ones_like(points[..., 0], dtype=torch.bool)

    def strata(self, rays: int, count: int) -> Tensor:
        """(rays, count) increasing numbers in 0..1, one per stratum; random while training."""
        device = self.subject.device
        jitter = torch.rand(rays, count, device=device) if self.training else 0.5
        return ((torch.arange(count, device=device) + jitter) / count).expand(rays, count)

    def place(self, origins: Tensor, directions: Tensor, edges: Tensor) -> tuple[Tensor, ...]:
        """Distances (R, S), points (R, S, 3) and lengths (R, S) between `edges` in 0..1.

        The unit interval covers 0.06 to 24 subject distances, most densely near one.
        """
        odds = 1 / (1 - (_NEAR + (_FAR - _NEAR) * edges)) - 1
        ends = self.subject * odds**0.6
        distances = (ends[:, 1:] + ends[:, :-1]) / 2
        points, scale = contract(origins[:, None] + distances[..., None] * directions[:, None])
        return distances, points, ends.diff(dim=1) * scale


def query(module: nn.Module, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """A radiance module's colour (M, 3) and density (M,), checked and in float32."""
    color, density = module(points, directions)
    if color.shape != points.shape or density.numel() != len(points):
        raise ValueError(
            f"a radiance module must return colour ({len(points)}, 3) and density "
            f"({len(points)},), not {tuple(color.shape)} and {tuple(density.shape)}"
        )
    return color.float(), density.float().reshape(-1).clamp(min=0)


class Hierarchical(Sampler):
    """Stratified samples of a coarse module, then more of a fine one where those found matter."""

    def __init__(self, coarse: nn.Module, fine: nn.Module | None, counts: tuple[int, int]) -> None:
        super().__init__()
        self.coarse, self.fine, self.counts = coarse, fine, counts

    @property
    def radiance(self) -> nn.Module:
        return self.coarse if self.fine is None else self.fine

    def forward(self, origins: Tensor, directions: Tensor) -> list[Pass]:
        edges = self.strata(len(origins), self.counts[0] + 1)
        passes = [self._pass(self.coarse, origins, directions, edges)]
        if self.fine is not None:
            quantiles = self.strata(len(origins), self.counts[1])
            extra = inverse_cdf(edges, passes[0].weights.detach(), quantiles)
            edges = torch.cat([edges, extra], dim=1).sort(dim=1).values
            passes.append(self._pass(self.fine, origins, directions, edges))
        self.evaluated = sum(p.weights.numel() for p in passes)
        return passes

    def _pass(self, module: nn.Module, origins: Tensor, directions: Tensor, edges: Tensor) -> Pass:
        distances, points, lengths = self.place(origins, directions, edges)
        looks = directions[:, None].expand_as(points)
        color, density = query(module, points.reshape(-1, 3), looks.reshape(-1, 3))
        return composite(distances, density.view_as(lengths) * lengths, color.view_as(points))


class Occupancy(Sampler):
    """Many even samples, less those in empty cells of a grid or behind something opaque."""

    grid: Tensor  # (side**3,) a decaying maximum of each cell's density; -1 until probed
    _CHUNK, _PROBES = 32, 1 << 17

    def __init__(self, module: nn.Module, samples: int = 256, side: int = 96) -> None:
        super().__init__()
        self.module, self.samples, self.side, self._steps = module, samples, side, 0
        self.learning_rate = getattr(module, "learning_rate", self.learning_rate)
        self.register_buffer("grid", torch.full((side**3,), -1.0))

    @property
    def radiance(self) -> nn.Module:
        return self.module

    def forward(self, origins: Tensor, directions: Tensor) -> list[Pass]:
        if self.training:
            self._steps += 1
            if self._steps % 8 == 0:
                self._probe()
        edges = self.strata(len(origins), self.samples + 1)
        distances, points, lengths = self.place(origins, directions, edges)
        looks = directions[:, None].expand_as(points)
        wanted = self.occupied(points)

        color, density = torch.zeros_like(points), torch.zeros_like(lengths)
        with torch.no_grad():
            for first in range(0, self.samples, self._CHUNK):
                part = slice(first, first + self._CHUNK)
                lit = (density[:, :first] * lengths[:, :first]).sum(dim=1, keepdim=True) < 6
                rays, steps = (wanted[:, part] & lit).nonzero(as_tuple=True)
                if len(rays):
                    at = rays, steps + first
                    color[at], density[at] = query(self.module, points[at], looks[at])
        if self.training:  # again with gradients, for the samples that show
            shown = (weigh(density * lengths) > 1e-4).nonzero(as_tuple=True)
            self.evaluated = len(shown[0]) + int(wanted.sum()) // 8
            self.grid.scatter_reduce_(0, self._cells(points[shown]), density[shown], "amax")
            color[shown], density[shown] = query(self.module, points[shown], looks[shown])
        return [composite(distances, density * lengths, color)]

    def occupied(self, points: Tensor) -> Tensor:
        known = self.grid[self._cells(points)]
        return (known < 0) | (known >= self.grid.mean().clamp(max=0.01 * self.side))

    def _cells(self, points: Tensor) -> Tensor:
        x, y, z = ((points + 1) * (self.side / 2)).long().clamp(0, self.side - 1).unbind(dim=-1)
        return (x * self.side + y) * self.side + z

    @torch.no_grad()
    def _probe(self) -> None:
        """Refresh the next stripe of cells from a random point in each."""
        stride = -(-len(self.grid) // self._PROBES)
        cells = torch.arange(
            self._steps // 8 % stride, len(self.grid), stride, device=self.grid.device
        )
        corner = torch.stack(torch.unravel_index(cells, (self.side,) * 3), dim=1)
        points = (corner + torch.rand(corner.shape, device=cells.device)) * (2 / self.side) - 1
        density = query(self.module, points, nn.functional.normalize(points, dim=1))[1]
        self.grid[cells] = torch.maximum(0.5 * self.grid[cells], density)
