"""What every model has in common: a device and precision to run at, and one shared copy."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scene_search.geometry.cameras import Array
from scene_search.support.devices import fast_dtype, torch_device
from scene_search.support.errors import InputError
from scene_search.support.memo import Memo
from scorers.models import int8

Precision = Literal["auto", "float32", "bfloat16", "int8"]

_BATCH_SIZE = 16  # chosen by hand; a larger one takes more memory
_models = Memo(most=6)  # the four default models, and two to spare


@dataclass(frozen=True)
class Runtime:
    """Where a model runs, and at what precision.

    Attributes:
        device: the torch device that holds its weights.
        precision: `float32`, `bfloat16` or `int8`.
    """

    device: torch.device
    precision: str

    @classmethod
    def of(cls, device: str | None, precision: str = "auto") -> Runtime:
        """Return the runtime that a user's settings ask for, having checked them.

        Args:
            device: a torch device, or None for the machine's accelerator if it has one.
            precision: `float32`, `bfloat16`, `int8`, or `auto` for the quickest on that device.
        """
        checked = torch_device(device)
        if precision not in get_args(Precision):
            choices = ", ".join(get_args(Precision))
            raise InputError(f"precision must be one of {choices}, not {precision!r}")
        if precision == "auto":
            return cls(checked, _quickest_precision(checked))
        if precision == "int8" and checked.type != "cpu":
            raise InputError(f"precision int8 runs only on the CPU, not on {checked}")
        if precision == "int8" and not int8.available():
            raise InputError("precision int8 needs AVX2 and oneDNN, which this machine lacks")
        return cls(checked, precision)

    @property
    def dtype(self) -> torch.dtype:
        """The type of a network's inputs, and of the values between its layers."""
        return torch.bfloat16 if self.precision == "bfloat16" else torch.float32

    def reduce(self, network: nn.Module) -> None:
        """Bring `network` to this precision, in place."""
        network.to(self.dtype)
        if self.precision == "int8":
            int8.quantise(network)

    def reduce_linear_layers(self, network: nn.Module) -> Runtime:
        """Bring only the linear layers of `network` to this precision, in place.

        Returns:
            The runtime whose `batches` the network then takes, which are float32.
        """
        if self.precision != "bfloat16":
            self.reduce(network)
            return self
        for layer in network.modules():
            if isinstance(layer, nn.Linear):
                layer.bfloat16()
                layer.register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
                layer.register_forward_hook(lambda _, inputs, output: output.float())
        return Runtime(self.device, "float32")

    def batches(
        self, images: Array, shape: tuple[int, int], statistics: Sequence[Sequence[float]]
    ) -> Iterator[Tensor]:
        """Yield images as a network's input, in batches (B, 3, height, width).

        Args:
            images: (N, H, W, 3) from 0 to 1.
            shape: the (height, width) to squash each image to. Nothing is cropped.
            statistics: (2, 3) the mean and standard deviation to normalise each channel by.
        """
        mean, deviation = torch.tensor(statistics, device=self.device)[..., None, None]
        count = max(1, math.ceil(len(images) / _BATCH_SIZE))
        for batch in np.array_split(images, count):
            pixels = torch.tensor(batch, dtype=torch.float32, device=self.device)
            pixels = pixels.permute(0, 3, 1, 2)
            if pixels.shape[2:] != shape:
                pixels = functional.interpolate(pixels, shape, mode="bicubic", antialias=True)
            yield ((pixels.clamp(0, 1) - mean) / deviation).to(self.dtype)


def _quickest_precision(device: torch.device) -> str:
    if fast_dtype(device) == torch.bfloat16:
        return "bfloat16"
    if device.type == "cpu" and int8.available():
        return "int8"
    return "float32"


def shared[Model](kind: Callable[..., Model], *settings: Hashable) -> Model:
    """Return `kind(*settings)`, built once however many threads ask for it.

    The last few models are kept, so that a second query loads nothing.

    Args:
        kind: the model's class.
        settings: its arguments.
    """
    return _models.get((kind, *settings), lambda: kind(*settings))


def unit_rows(embeddings: Tensor) -> Array:
    """Return `embeddings` (..., E) as a float32 array, each scaled to length one."""
    return functional.normalize(embeddings.float(), dim=-1).cpu().numpy()
