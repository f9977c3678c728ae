"""Linear layers in 8-bit integers, for x86 processors that have no bfloat16."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scene_search.geometry.cameras import Array
from scene_search.support.jit import compiled

_SMALLEST = 256  # narrower layers gain nothing
_SPREAD = 8.0  # an input over this many times its token's root mean square is not encoded


def available() -> bool:
    return torch.backends.mkldnn.is_available() and bool(torch.cpu.get_capabilities().get("avx2"))


def quantise(network: nn.Module) -> None:
    """Make a network's large linear layers multiply in integers, in place."""
    for module in network.modules():
        name = "weight" if isinstance(module, nn.Linear) else "in_proj_weight"
        weight = getattr(module, name, None)
        if weight is not None and min(weight.shape) >= _SMALLEST:
            setattr(module, name, _Weight(weight.data, requires_grad=False))


class _Weight(nn.Parameter):
    """A weight that `linear` applies in integers. To anything else it is an ordinary one."""

    @cached_property
    def product(self) -> _Product:
        return _Product(self.data)

    @cached_property
    def thirds(self) -> list[_Weight]:
        """Attention keeps its three projections in one weight."""
        return [_Weight(part, requires_grad=False) for part in self.data.chunk(3)]

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function is functional.linear and not kwargs and isinstance(args[1], cls):
                return args[1].product(args[0], *args[2:])
            if function is Tensor.chunk and (args[1:], kwargs) == ((3,), {"dim": 0}):
                return args[0].thirds
            return function(*args, **(kwargs or {}))


class _Product:
    """Weights have a scale for each output, and inputs one for each token.

    A token's result therefore does not depend on what else is in the batch.
    """

    def __init__(self, weight: Tensor) -> None:
        # Seven bits, because AVX2 adds pairs of products in sixteen.
        self._scales = (weight.abs().amax(dim=1) / 63).clamp(min=1e-12)
        self._packed = torch.ops.onednn.qlinear_prepack(
            (weight / self._scales[:, None]).round().to(torch.int8), None
        )
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._columns, self._none = weight.T.contiguous().numpy(), np.zeros(len(weight), np.float32)

    def __call__(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        rows = x.reshape(-1, x.shape[-1]).contiguous().numpy()
        codes, steps = np.empty(rows.shape, np.uint8), np.empty(len(rows), np.float32)
        large = np.empty(rows.shape, bool)
        _encode(rows, codes, large, steps)
        y = torch.ops.onednn.qlinear_pointwise(
            *(torch.from_numpy(codes), 1.0, 128, self._packed, self._scales, self._zeros),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        )
        offsets = self._none if bias is None else bias.numpy()
        _decode(y.numpy(), rows, np.flatnonzero(large), steps, self._columns, offsets)
        return y.view(*x.shape[:-1], -1)


@compiled(fastmath=True)
def _encode(rows: Array, codes: Array, large: Array, steps: Array) -> None:
    """Fill `codes` (T, C), `large` (T, C) with the inputs left out of them, and `steps` (T,)."""
    for t in range(len(rows)):
        energy = np.float32(1e-20)
        for c in range(rows.shape[1]):
            energy += rows[t, c] * rows[t, c]
        limit = np.float32(_SPREAD) * np.sqrt(energy / np.float32(rows.shape[1]))
        steps[t], scale = limit / 127, np.float32(127) / limit
        for c in range(rows.shape[1]):
            large[t, c] = over = abs(rows[t, c]) > limit
            codes[t, c] = np.int32(
                (np.float32(0) if over else rows[t, c]) * scale + np.float32(128.5)
            )


@compiled(fastmath=True)
def _decode(y: Array, rows: Array, large: Array, steps: Array, columns: Array, bias: Array) -> None:
    """Scale `y` (T, O) back, and add in floating point the inputs at flat indices `large`."""
    for t in range(len(y)):
        out, step = y[t], steps[t]
        for o in range(len(out)):
            out[o] = out[o] * step + bias[o]
    for index in large:
        t, c = divmod(index, rows.shape[1])
        out, value, column = y[t], rows[t, c], columns[c]
        for o in range(len(out)):
            out[o] += value * column[o]
