"""What every model needs: a place to run, one shared copy, and its images as tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, wraps
from typing import Any, Literal, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scene_search.geometry.cameras import Array
from scene_search.support.devices import fast_dtype, torch_device
from scene_search.support.errors import InputError
from scorers.models import int8

Precision = Literal["auto", "float32", "bfloat16", "int8"]
Model = TypeVar("Model")
Method = TypeVar("Method", bound=Callable[..., Any])

_BATCH = 16


@dataclass(frozen=True)
class Runtime:
    """Where a model runs, and at what precision."""

    device: torch.device
    precision: str

    @classmethod
    def of(cls, device: str | None, precision: str = "auto") -> Runtime:
        where = torch_device(device)
        integers = where.type == "cpu" and int8.available()
        if precision == "auto":
            native = fast_dtype(where) == torch.bfloat16
            precision = "bfloat16" if native else "int8" if integers else "float32"
        if precision not in ("float32", "bfloat16", *["int8"] * integers):
            raise InputError(
                "precision must be auto, float32, bfloat16 or, on a processor with AVX2, int8; "
                f"not {precision!r}"
            )
        return cls(where, precision)

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bfloat16" else torch.float32

    def reduce(self, network: nn.Module) -> None:
        """Bring an image network to this precision, in place."""
        network.to(self.dtype)
        if self.precision == "int8":
            int8.quantise(network)

    def reduce_products(self, network: nn.Module) -> Runtime:
        """`reduce`, with float32 between the linear layers. Returns the runtime for its inputs."""
        if self.precision != "bfloat16":
            self.reduce(network)
            return self
        for layer in network.modules():
            if isinstance(layer, nn.Linear):
                layer.bfloat16()
                layer.register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
                layer.register_forward_hook(lambda _, inputs, output: output.float())
        return Runtime(self.device, "float32")

    def pixels(
        self, images: Array, size: tuple[int, int], statistics: Sequence[Sequence[float]]
    ) -> Iterator[Tensor]:
        """Batches (B, 3, *size) of images (N, H, W, 3), squashed whole and normalised."""
        mean, deviation = torch.tensor(statistics, device=self.device)[..., None, None]
        for batch in np.array_split(images, max(1, -(-len(images) // _BATCH))):
            pixels = torch.tensor(batch, dtype=torch.float32, device=self.device).permute(
                0, 3, 1, 2
            )
            if pixels.shape[2:] != size:
                pixels = functional.interpolate(pixels, size, mode="bicubic", antialias=True)
            yield ((pixels.clamp(0, 1) - mean) / deviation).to(self.dtype)


@lru_cache(maxsize=6)
def _instance(kind: Any, *settings: Any) -> Any:
    return kind(*settings)


def shared(kind: Callable[..., Model], *settings: Any) -> Model:
    """`kind(*settings)`, built once. The last few are kept, so a second query loads nothing."""
    return _instance(kind, *settings)


def remembered(method: Method) -> Method:
    """Keep a model's last answer, so that the scorers in a sum share one pass over a batch."""

    @wraps(method)
    def recall(self: Any, images: Array, *settings: Any) -> Any:
        last = getattr(self, "_last", None)
        if last is None or last[1] != settings or not np.array_equal(last[0], images):
            last = self._last = images.copy(), settings, method(self, images, *settings)
        return last[2]

    return cast(Method, recall)


def unit_rows(embeddings: Tensor) -> Array:
    """float32 embeddings (..., E) of length one."""
    return functional.normalize(embeddings.float(), dim=-1).cpu().numpy()
