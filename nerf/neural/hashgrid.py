"""The multiresolution hash encoding of Instant-NGP (Müller et al., 2022)."""

from typing import Any

import numpy as np
import torch
from numpy import float32
from torch import Tensor, nn

from nerf.kernels.compiling import kernel, step
from scene_search.geometry.cameras import Array
from scene_search.support.threads import cores, parallel

# From the paper.
_PRIMES = (1, 2654435761, 805459861)  # of its spatial hash
_INITIAL_RANGE = 1e-4  # features start within ± this


class HashGrid(nn.Module):
    """Learned features of points in the unit cube, from grids of rising resolution.

    At each level a point takes the trilinear blend of its cell's eight corners. A corner's two
    features are a row of that level's table, found by a hash of its coordinates. Collisions are
    left for training to sort out.

    Args:
        levels: how many grids.
        table_bits: each level's table has 2**table_bits rows.
        coarsest, finest: the cells a side of the first level and the last.

    Attributes:
        sides: (levels,) cells a side.
        factors: (levels, 3) a corner's row is the exclusive or of its coordinates times these.
        table: (levels, rows, 2).
    """

    sides: Tensor
    factors: Tensor

    def __init__(self, levels: int, table_bits: int, coarsest: int, finest: int) -> None:
        super().__init__()
        sides = np.geomspace(coarsest, finest, levels).round().astype(int).tolist()
        factors = [_hash_factors(side, table_bits) for side in sides]
        self.register_buffer("sides", torch.tensor(sides, dtype=torch.float32), persistent=False)
        self.register_buffer("factors", torch.tensor(factors), persistent=False)
        table = torch.empty(levels, 1 << table_bits, 2).uniform_(-_INITIAL_RANGE, _INITIAL_RANGE)
        self.table = nn.Parameter(table)

    def forward(self, points: Tensor) -> Tensor:
        """Return (M, 2 * levels) the features of `points` (M, 3)."""
        if points.device.type == "cpu":
            return _Compiled.apply(self.table, points, self)
        return self.portable(points)

    def portable(self, points: Tensor) -> Tensor:
        """Return the same features of `points` as `forward`, in plain PyTorch for any device."""
        levels, size, _ = self.table.shape
        scaled = points[:, None] * self.sides[:, None]  # (M, levels, 3)
        low = scaled.floor()
        fraction = scaled - low
        # Each of these six is (M, levels, 2), for the low and the high corner along one axis.
        x, y, z = (torch.stack([low, low + 1], -1).long() * self.factors[..., None]).unbind(2)
        u, v, w = torch.stack([1 - fraction, fraction], -1).unbind(2)
        rows = (x[..., None, None] ^ y[..., None, :, None] ^ z[..., None, None, :]) & (size - 1)
        weights = u[..., None, None] * v[..., None, :, None] * w[..., None, None, :]
        rows = rows.flatten(2) + size * torch.arange(levels, device=points.device)[:, None]
        corners = self.table.view(-1, 2).index_select(0, rows.flatten()).view(*rows.shape, 2)
        return (corners * weights.flatten(2)[..., None]).sum(dim=2).flatten(1)


def _hash_factors(side: int, table_bits: int) -> tuple[int, int, int]:
    """Return a level's `factors`. If its corners all fit in the table, each gets its own row."""
    bits = (side + 1).bit_length()
    return (1, 1 << bits, 1 << 2 * bits) if 3 * bits <= table_bits else _PRIMES


class _Compiled(torch.autograd.Function):
    """The same encoding as one loop, which on a CPU avoids PyTorch's large temporaries."""

    @staticmethod
    def forward(context: Any, table: Tensor, points: Tensor, grid: HashGrid) -> Tensor:
        context.grid = grid
        context.points = points.detach().float().contiguous()
        features = torch.zeros(len(table), len(points), 2)
        _on_every_core(grid, context.points, table.detach(), features, backward=False)
        return features.permute(1, 0, 2).flatten(1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        by_table = torch.zeros_like(context.grid.table)
        by_features = gradients[0].float().unflatten(1, (-1, 2)).permute(1, 0, 2).contiguous()
        _on_every_core(context.grid, context.points, by_table, by_features, backward=True)
        return by_table, None, None


def _on_every_core(
    grid: HashGrid, points: Tensor, table: Tensor, features: Tensor, backward: bool
) -> None:
    arrays = [tensor.numpy() for tensor in (grid.sides, grid.factors, points, table, features)]
    parallel(lambda part: _gather_or_scatter(*arrays, backward, part, cores()), range(cores()))


@kernel
def _gather_or_scatter(
    sides: Array,
    factors: Array,
    points: Array,
    table: Array,
    features: Array,
    backward: bool,
    part: int,
    parts: int,
) -> None:
    """Add the table's rows into the points' features or, if `backward`, the other way about.

    The encoding is linear in the table, so its gradient visits the same rows with the same
    weights. Threads take whole levels: each one's table stays in cache, and no two write one row.

    Args:
        sides, factors: the grid's.
        points: (M, 3).
        table: (levels, rows, 2) the grid's, or zeros for its gradient.
        features: (levels, M, 2) zeros, or their gradient.
        part, parts: do level `part`, and every `parts`-th after it.
    """
    one = float32(1)
    for level in range(part, len(sides), parts):
        a, b, c = factors[level, 0], factors[level, 1], factors[level, 2]
        for m in range(len(points)):
            x, u = _whole_and_fraction(points[m, 0] * sides[level])
            y, v = _whole_and_fraction(points[m, 1] * sides[level])
            z, w = _whole_and_fraction(points[m, 2] * sides[level])
            first, second = features[level, m, 0], features[level, m, 1]
            for corner in range(8):
                i, j, k = corner & 1, corner >> 1 & 1, corner >> 2
                row = np.uint64(((x + i) * a ^ (y + j) * b ^ (z + k) * c) & (table.shape[1] - 1))
                weight = (u if i else one - u) * (v if j else one - v) * (w if k else one - w)
                if backward:
                    table[level, row, 0] += weight * first
                    table[level, row, 1] += weight * second
                else:
                    first += weight * table[level, row, 0]
                    second += weight * table[level, row, 1]
            if not backward:
                features[level, m, 0] = first
                features[level, m, 1] = second


@step
def _whole_and_fraction(value: Any) -> tuple[int, Any]:
    whole = int(value)
    return whole, value - float32(whole)
