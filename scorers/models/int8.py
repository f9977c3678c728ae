"""Linear layers in 8-bit integers, for x86 processors that have no bfloat16.

A transformer's tokens have a few very large channels, and a scale that holds those rounds the rest
away. So, as in LLM.int8() (Dettmers et al., 2022), such outliers are multiplied in floating point
and everything else in integers. `benchmarks/libraries.py` compares this with the libraries' own
quantisers.

The integer product is `torch.ops.onednn.qlinear_pointwise`, which torch does not document.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scene_search.geometry.cameras import Array
from scene_search.support.jit import compiled
from scene_search.support.memo import Memo

# These two were chosen by hand.
_LEAST_WIDTH = 256  # narrower layers stay in float32, since they gain nothing
_OUTLIER_RATIO = 8.0  # to its token's root mean square; higher gives fewer, and coarser steps

_MOST_WEIGHT = 63  # seven bits, since AVX2 adds pairs of products in sixteen: 2 * 255 * 63 < 2**15
_MOST_INPUT = 127
_ZERO_POINT = 128  # inputs are unsigned bytes


def available() -> bool:
    """Return whether this processor and this build of torch can run int8 layers."""
    return torch.backends.mkldnn.is_available() and bool(torch.cpu.get_capabilities().get("avx2"))


def quantise(network: nn.Module) -> None:
    """Make the large linear layers of `network` multiply in integers, in place."""
    for module in network.modules():
        # open_clip's attention holds its projections as a bare weight, with no Linear around it.
        name = "weight" if isinstance(module, nn.Linear) else "in_proj_weight"
        weight = getattr(module, name, None)
        if weight is not None and min(weight.shape) >= _LEAST_WIDTH:
            setattr(module, name, _Weight(weight.data, requires_grad=False))


class _Weight(nn.Parameter):
    """A weight that `linear` applies in integers. To anything else it is an ordinary one."""

    def __init__(self, data: Tensor, requires_grad: bool) -> None:
        self._derived = Memo()

    def _product(self) -> _Product:
        return self._derived.get("product", lambda: _Product(self.data))

    def _projections(self) -> list[_Weight]:
        """Return the query, key and value weights, which attention keeps stacked in one."""

        def split() -> list[_Weight]:
            return [_Weight(part, requires_grad=False) for part in self.data.chunk(3)]

        return self._derived.get("projections", split)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function is functional.linear and not kwargs and isinstance(args[1], cls):
                inputs, weight, *bias = args
                return weight._product()(inputs, *bias)
            if function is Tensor.chunk and args[1:] == (3,) and kwargs == {"dim": 0}:
                return args[0]._projections()
            return function(*args, **(kwargs or {}))


class _Product:
    """The integer form of `linear` with one `weight` (O, C).

    Weights have a scale for each output, and inputs one for each token. A token's result
    therefore does not depend on what else is in the batch.
    """

    def __init__(self, weight: Tensor) -> None:
        self._scales = (weight.abs().amax(dim=1) / _MOST_WEIGHT).clamp(min=1e-12)
        codes = (weight / self._scales[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(codes, None)
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self._columns = weight.T.contiguous().numpy()
        self._no_bias = np.zeros(len(weight), np.float32)

    def __call__(self, inputs: Tensor, bias: Tensor | None = None) -> Tensor:
        """Return the outputs (..., O) for `inputs` (..., C), plus any `bias` (O,)."""
        tokens = inputs.reshape(-1, inputs.shape[-1]).contiguous().numpy()
        codes = np.empty(tokens.shape, np.uint8)
        is_outlier = np.empty(tokens.shape, bool)
        steps = np.empty(len(tokens), np.float32)
        _encode(tokens, codes, is_outlier, steps)
        outputs = self._multiply(torch.from_numpy(codes))
        offsets = self._no_bias if bias is None else bias.numpy()
        _decode(outputs.numpy(), tokens, np.flatnonzero(is_outlier), steps, self._columns, offsets)
        return outputs.view(*inputs.shape[:-1], -1)

    def _multiply(self, codes: Tensor) -> Tensor:
        """Return the product (T, O) of `codes` (T, C) and the weight, in each token's steps."""
        return torch.ops.onednn.qlinear_pointwise(
            qx=codes,
            x_scale=1.0,
            x_zero_point=_ZERO_POINT,
            qw=self._packed,
            w_scale=self._scales,
            w_zero_point=self._zero_points,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )


@compiled(fastmath=True)
def _encode(tokens: Array, codes: Array, is_outlier: Array, steps: Array) -> None:
    """Round each token to bytes, at a scale of its own.

    The bytes span a fixed multiple of the token's root mean square, which one large value moves
    far less than it does the maximum. A value beyond that span is an outlier: it is coded as
    zero, and marked for `_decode` to add.

    Args:
        tokens: (T, C) float32.
        codes: (T, C) uint8, to fill.
        is_outlier: (T, C) bool, to fill.
        steps: (T,) float32, to fill with the value of one step of each token's code.
    """
    channels = tokens.shape[1]
    rounding_offset = np.float32(_ZERO_POINT + 0.5)
    for t in range(len(tokens)):
        energy = np.float32(1e-20)
        for c in range(channels):
            energy += tokens[t, c] * tokens[t, c]
        limit = np.float32(_OUTLIER_RATIO) * np.sqrt(energy / np.float32(channels))
        steps[t] = limit / _MOST_INPUT
        scale = np.float32(_MOST_INPUT) / limit
        for c in range(channels):
            beyond = abs(tokens[t, c]) > limit
            is_outlier[t, c] = beyond
            value = np.float32(0) if beyond else tokens[t, c]
            codes[t, c] = np.int32(value * scale + rounding_offset)


@compiled(fastmath=True)
def _decode(
    outputs: Array, tokens: Array, outliers: Array, steps: Array, columns: Array, bias: Array
) -> None:
    """Turn the integer product into the layer's output, in place.

    Each token's row is scaled back by its step. Then each outlier adds its exact share: its value
    times the weight's column for its channel. Outliers are rare, so this costs little.

    Args:
        outputs: (T, O) float32, the product of the codes and the weight.
        tokens: (T, C) the layer's input.
        outliers: the flat indices in `tokens` that `_encode` left out.
        steps: (T,) from `_encode`.
        columns: (C, O) the float32 weight, transposed.
        bias: (O,).
    """
    for t in range(len(outputs)):
        row = outputs[t]
        step = steps[t]
        for o in range(len(row)):
            row[o] = row[o] * step + bias[o]
    for index in outliers:
        t, c = divmod(index, tokens.shape[1])
        row = outputs[t]
        value = tokens[t, c]
        column = columns[c]
        for o in range(len(row)):
            row[o] += value * column[o]
