"""The multiresolution hash encoding of Instant-NGP."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nerf.kernels.compiling import kernel
from scene_search.geometry.cameras import Array
from scene_search.support.threads import cores, parallel

_PRIMES = (1, 2654435761, 805459861)


class HashGrid(nn.Module):
    """Points (M, 3) in the unit cube to (M, 2 * levels) learned features."""

    sides: Tensor  # (levels,) cells a side
    factors: Tensor  # (levels, 3) that turn a corner's coordinates into its row

    def __init__(self, levels: int, table_bits: int, coarsest: int, finest: int) -> None:
        super().__init__()
        sides = np.geomspace(coarsest, finest, levels).round().astype(int).tolist()
        # A level that fits in its table gets a row for each corner: its bits do not overlap.
        bits = [(side + 1).bit_length() for side in sides]
        factors = [(1, 1 << b, 1 << 2 * b) if 3 * b <= table_bits else _PRIMES for b in bits]
        self.register_buffer("sides", torch.tensor(sides, dtype=torch.float32), persistent=False)
        self.register_buffer("factors", torch.tensor(factors), persistent=False)
        self.table = nn.Parameter(torch.empty(levels, 1 << table_bits, 2).uniform_(-1e-4, 1e-4))

    def forward(self, points: Tensor) -> Tensor:
        if points.device.type == "cpu":
            return _Compiled.apply(self.table, points, self)
        return self.portable(points)

    def portable(self, points: Tensor) -> Tensor:
        """The encoding in plain PyTorch, for any device."""
        levels, size, _ = self.table.shape
        scaled = points[:, None] * self.sides[:, None]  # (M, levels, 3)
        low = scaled.floor()
        x, y, z = (torch.stack([low, low + 1], -1).long() * self.factors[..., None]).unbind(2)
        u, v, w = torch.stack([1 - (scaled - low), scaled - low], -1).unbind(2)
        rows = (x[..., None, None] ^ y[..., None, :, None] ^ z[..., None, None, :]) & (size - 1)
        weights = u[..., None, None] * v[..., None, :, None] * w[..., None, None, :]
        rows = rows.flatten(2) + size * torch.arange(levels, device=points.device)[:, None]
        corners = self.table.view(-1, 2).index_select(0, rows.flatten()).view(*rows.shape, 2)
        return (corners * weights.flatten(2)[..., None]).sum(dim=2).flatten(1)


class _Compiled(torch.autograd.Function):
    """The same encoding as one loop, which on a CPU avoids PyTorch's large temporaries."""

    @staticmethod
    def forward(context: Any, table: Tensor, points: Tensor, grid: HashGrid) -> Tensor:
        context.grid, context.points = grid, points.detach().float().contiguous()
        features = torch.zeros(len(table), len(points), 2)
        _run(grid, context.points, table.detach(), features, False)
        return features.permute(1, 0, 2).flatten(1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        table = torch.zeros_like(context.grid.table)
        by_level = gradients[0].float().unflatten(1, (-1, 2)).permute(1, 0, 2).contiguous()
        _run(context.grid, context.points, table, by_level, True)
        return table, None, None


def _run(grid: HashGrid, points: Tensor, table: Tensor, features: Tensor, backward: bool) -> None:
    arrays = [t.numpy() for t in (grid.sides, grid.factors, points, table, features)]
    parallel(lambda part: _levels(*arrays, backward, part, cores()), range(cores()))


@kernel
def _levels(
    sides: Array,
    factors: Array,
    points: Array,
    table: Array,
    features: Array,
    backward: bool,
    part: int,
    parts: int,
) -> None:
    """Gather every `parts`-th level's `features` (levels, M, 2), or scatter them if `backward`."""
    one = np.float32(1)
    for level in range(part, len(sides), parts):
        a, b, c = factors[level, 0], factors[level, 1], factors[level, 2]
        for m in range(len(points)):
            u, v, w = (
                points[m, 0] * sides[level],
                points[m, 1] * sides[level],
                points[m, 2] * sides[level],
            )
            x, y, z = int(u), int(v), int(w)
            u, v, w = u - np.float32(x), v - np.float32(y), w - np.float32(z)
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
                features[level, m, 0], features[level, m, 1] = first, second
