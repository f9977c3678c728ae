"""A user's own network, as a torch module or an ONNX file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError
from scorers.models.onnx_file import OnnxFile

if TYPE_CHECKING:
    from torch import nn

# The mean and standard deviation of each channel. ImageNet's are those that torchvision uses.
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
UNCHANGED = (0, 0, 0), (1, 1, 1)


class Network:
    """Your own image network, with how to prepare its input and which output to read.

    Args:
        source: a torch module or an ONNX file, which takes float32 RGB batches (N, 3, H, W).
        size: (width, height) to squash each view to; None keeps its size. An ONNX file whose
            input has a fixed size is given that.
        normalise: the mean and standard deviation of each channel, for colours from 0 to 1.
        output: which output to use, if it has several.
        device: a module is moved there; by default it stays where it is.

    Attributes:
        name: the file's name, or the module's class.
    """

    def __init__(
        self,
        source: nn.Module | str | Path,
        *,
        size: tuple[int, int] | None = None,
        normalise: Sequence[Sequence[float]] = UNCHANGED,
        output: int = 0,
        device: str | None = None,
    ) -> None:
        from scorers.models.shared import Runtime  # torch loads only once a model is wanted

        self.normalise = normalise
        self.output = output
        self._forward: Callable[..., Any]
        if isinstance(source, str | Path):
            file = OnnxFile(Path(source).expanduser(), device)
            self.name = Path(source).name
            self.size = file.size or size
            self._batch_size = file.batch_size
            self._runtime = Runtime.of("cpu", "float32")
            self._forward = file
        else:
            self.name = type(source).__name__
            self.size = size
            self._batch_size = None
            self._runtime = Runtime.of(device or _device_of(source), "float32")
            self._forward = source.eval().to(self._runtime.device)

    @property
    def settings(self) -> dict[str, Any]:
        """What a result records of it."""
        return {
            "name": self.name,
            "size": self.size,
            "normalise": self.normalise,
            "output": self.output,
        }

    def __call__(self, images: Array) -> Array:
        """Return the network's output (N, ...) for `images` (N, H, W, 3) from 0 to 1."""
        import torch

        shape = self.size[::-1] if self.size else images.shape[1:3]
        outputs = []
        with torch.inference_mode():
            for batch in self._runtime.batches(images, shape, self.normalise):
                for pixels in batch.contiguous().split(self._batch_size or len(batch)):
                    output = torch.as_tensor(self._chosen_output(self._forward(pixels)))
                    outputs.append(np.atleast_1d(output.float().cpu().numpy()))
        joined = np.concatenate(outputs)
        if len(joined) != len(images):
            raise InputError(
                f"{self.name} must give one row for each of {len(images)} images, "
                f"not shape {joined.shape}"
            )
        return joined

    def _chosen_output(self, returned: Any) -> Any:
        if isinstance(returned, dict):
            return list(returned.values())[self.output]
        if isinstance(returned, list | tuple):
            return returned[self.output]
        return returned


def _device_of(module: nn.Module) -> str:
    """Return the device of a module's parameters; the CPU, if it has none."""
    return next((str(parameter.device) for parameter in module.parameters()), "cpu")
