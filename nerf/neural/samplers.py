"""The two ways of placing samples along rays: hierarchically, and through an occupancy grid."""

import math

import torch
from torch import Tensor, nn

from nerf.fitting.frame import REACH
from nerf.neural.volume import Pass, composite, contract, inverse_cdf, query, weigh

# Chosen by hand. Together these three spread samples from 0.06 to 24 subject distances.
_NEAR = 0.01
_FAR = 0.995
_SPREAD = 0.6  # more reaches further both ways, with fewer samples near the subject

# The occupancy grid. These too were chosen by hand.
_MARCH_SAMPLES = 32  # taken along each ray at once; more waste more behind a surface
_OPAQUE_THICKNESS = 6  # a ray ends here, with a quarter of a percent of its light left
_LEAST_WEIGHT = 1e-4  # for a sample to be trained on
_FORWARD_ONLY_DISCOUNT = 8  # so many samples without gradients count as one with them
_EMPTY_DENSITY = 0.01  # times the grid's side: a cell is empty under this, and under the mean
_STEPS_PER_PROBE = 8
_PROBED_CELLS = 1 << 17  # at most, each time
_GRID_DECAY = 0.5  # of a cell's density, each time that it is probed; more empties cells later


class Sampler(nn.Module):
    """Radiance modules with a way to place samples.

    Calling one with origins (R, 3) and unit directions (R, 3) in the frame gives a list of passes,
    the finest last. Outside training, that changes nothing in it.

    Attributes:
        subject: the usual distance from a camera to its subject, in the frame.
        cost: of the last training step, in samples with gradients. Batches are sized by it.
        learning_rate: Adam's, at the start of training.
    """

    subject: Tensor
    cost = 0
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
        """Return (...) bool: whether a sample at each of `points` (..., 3) would be taken."""
        return torch.ones_like(points[..., 0], dtype=torch.bool)

    def _strata(self, rays: int, count: int) -> Tensor:
        """Return (rays, count) numbers in 0..1, one in each equal part; random while training."""
        device = self.subject.device
        jitter = torch.rand(rays, count, device=device) if self.training else 0.5
        return ((torch.arange(count, device=device) + jitter) / count).expand(rays, count)

    def _place(
        self, origins: Tensor, directions: Tensor, edges: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return distances (R, S), and points (R, S, 3) and lengths (R, S) in the module's cube.

        There is a sample between each two `edges` (R, S + 1), which run from 0 to 1. An edge's
        distance is a power of its odds, so that one half lands on the subject and the ends reach
        far to either side.
        """
        odds = 1 / (1 - (_NEAR + (_FAR - _NEAR) * edges)) - 1
        ends = self.subject * odds**_SPREAD
        distances = (ends[:, 1:] + ends[:, :-1]) / 2
        points, scale = contract(origins[:, None] + distances[..., None] * directions[:, None])
        return distances, points, ends.diff(dim=1) * scale


class Hierarchical(Sampler):
    """Takes stratified samples of a coarse module, then more of a fine one where those had weight.

    Args:
        coarse, fine: radiance modules. Without a fine one there is one pass.
        counts: the samples a ray of the coarse pass, and how many the fine pass adds.
    """

    def __init__(self, coarse: nn.Module, fine: nn.Module | None, counts: tuple[int, int]) -> None:
        super().__init__()
        self.coarse = coarse
        self.fine = fine
        self._coarse_samples, self._fine_samples = counts

    @property
    def radiance(self) -> nn.Module:
        """The fine module, if there is one."""
        return self.coarse if self.fine is None else self.fine

    def forward(self, origins: Tensor, directions: Tensor) -> list[Pass]:
        """Return the coarse pass and any fine one, for `origins` and `directions` (R, 3)."""
        edges = self._strata(len(origins), self._coarse_samples + 1)
        passes = [self._pass(self.coarse, origins, directions, edges)]
        if self.fine is not None:
            quantiles = self._strata(len(origins), self._fine_samples)
            extra = inverse_cdf(edges, passes[0].weights.detach(), quantiles)
            edges = torch.cat([edges, extra], dim=1).sort(dim=1).values
            passes.append(self._pass(self.fine, origins, directions, edges))
        if self.training:
            self.cost = sum(each.weights.numel() for each in passes)
        return passes

    def _pass(self, module: nn.Module, origins: Tensor, directions: Tensor, edges: Tensor) -> Pass:
        distances, points, lengths = self._place(origins, directions, edges)
        directions = directions[:, None].expand_as(points)
        color, density = query(module, points.reshape(-1, 3), directions.reshape(-1, 3))
        return composite(distances, density.view_as(lengths) * lengths, color.view_as(points))


class Occupancy(Sampler):
    """Takes many even samples, less those in empty cells of a grid or behind something opaque.

    Args:
        module: a radiance module. Its `learning_rate` is used, if it has one.
        samples: candidates along each ray.
        side: cells along each edge of the grid.

    Attributes:
        grid: (side**3,) a decaying maximum of each cell's density; -1 until it is probed.
    """

    grid: Tensor

    def __init__(self, module: nn.Module, samples: int = 256, side: int = 96) -> None:
        super().__init__()
        self.module = module
        self.learning_rate = getattr(module, "learning_rate", self.learning_rate)
        self._samples = samples
        self._side = side
        self._steps = 0
        self.register_buffer("grid", torch.full((side**3,), -1.0))

    @property
    def radiance(self) -> nn.Module:
        """The one module."""
        return self.module

    def occupied(self, points: Tensor) -> Tensor:
        """Return (...) bool: whether each of `points` (..., 3) is in a dense or unprobed cell."""
        density = self.grid[self._cells(points)]
        return (density < 0) | (density >= self.grid.mean().clamp(max=_EMPTY_DENSITY * self._side))

    def forward(self, origins: Tensor, directions: Tensor) -> list[Pass]:
        """Return one pass for `origins` and `directions` (R, 3).

        Rays are marched without gradients. In training, the few samples that turn out to show are
        then taken again with them, and the grid is kept up to date.
        """
        if self.training:
            self._steps += 1
            if self._steps % _STEPS_PER_PROBE == 0:
                self._probe()
        edges = self._strata(len(origins), self._samples + 1)
        distances, points, lengths = self._place(origins, directions, edges)
        directions = directions[:, None].expand_as(points)
        occupied = self.occupied(points)
        color, density = self._march(points, directions, lengths, occupied)
        if self.training:
            visible = (weigh(density * lengths) > _LEAST_WEIGHT).nonzero(as_tuple=True)
            self.cost = len(visible[0]) + int(occupied.sum()) // _FORWARD_ONLY_DISCOUNT
            self.grid.scatter_reduce_(0, self._cells(points[visible]), density[visible], "amax")
            color[visible], density[visible] = query(
                self.module, points[visible], directions[visible]
            )
        return [composite(distances, density * lengths, color)]

    @torch.no_grad()
    def _march(
        self, points: Tensor, directions: Tensor, lengths: Tensor, occupied: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return colour (R, S, 3) and density (R, S), with zeros for the samples it skips."""
        color = torch.zeros_like(points)
        density = torch.zeros_like(lengths)
        for first in range(0, self._samples, _MARCH_SAMPLES):
            thickness = (density[:, :first] * lengths[:, :first]).sum(dim=1, keepdim=True)
            wanted = occupied[:, first : first + _MARCH_SAMPLES] & (thickness < _OPAQUE_THICKNESS)
            rays, steps = wanted.nonzero(as_tuple=True)
            if len(rays):
                at = rays, steps + first
                color[at], density[at] = query(self.module, points[at], directions[at])
        return color, density

    def _cells(self, points: Tensor) -> Tensor:
        """Return (...) the place in `grid` of each of `points` (..., 3)."""
        side = self._side
        x, y, z = ((points + 1) * (side / 2)).long().clamp(0, side - 1).unbind(dim=-1)
        return (x * side + y) * side + z

    @torch.no_grad()
    def _probe(self) -> None:
        """Refresh the next stripe of cells from a random point in each."""
        stripes = math.ceil(len(self.grid) / _PROBED_CELLS)
        stripe = self._steps // _STEPS_PER_PROBE % stripes
        cells = torch.arange(stripe, len(self.grid), stripes, device=self.grid.device)
        corners = torch.stack(torch.unravel_index(cells, (self._side,) * 3), dim=1)
        points = (corners + torch.rand(corners.shape, device=cells.device)) * (2 / self._side) - 1
        _, density = query(self.module, points, nn.functional.normalize(points, dim=1))
        self.grid[cells] = torch.maximum(_GRID_DECAY * self.grid[cells], density)
