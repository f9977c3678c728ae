"""A user's own network, as a torch module or an ONNX file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError, needs_extra

if TYPE_CHECKING:
    from torch import Tensor, nn

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
UNCHANGED = (0, 0, 0), (1, 1, 1)


class Network:
    """Gets float32 RGB batches (N, 3, H, W).

    Args:
        size: (width, height) to squash each view to; None keeps its size. An ONNX file whose
            input has a fixed size is given that.
        normalise: the mean and standard deviation of each channel, for colours from 0 to 1.
        output: which to use, if it has several.
        device: a module is moved there; by default it stays where it is.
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
        from scorers.models.shared import Runtime

        self.size, self.normalise, self.output, self._batch = size, normalise, output, 0
        if isinstance(source, str | Path):
            self.name, self._runtime = Path(source).name, Runtime.of("cpu", "float32")
            self._forward: Any = self._open(Path(source).expanduser(), device)
        else:
            device = device or next((str(p.device) for p in source.parameters()), "cpu")
            self.name, self._runtime = type(source).__name__, Runtime.of(device, "float32")
            self._forward = source.eval().to(self._runtime.device)

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("name", "size", "normalise", "output")}

    def __call__(self, images: Array) -> Array:
        """The network's output for images (N, H, W, 3)."""
        import torch

        size, outputs = self.size[::-1] if self.size else images.shape[1:3], []
        with torch.inference_mode():
            for batch in self._runtime.pixels(images, size, self.normalise):
                for pixels in batch.contiguous().split(self._batch or len(batch)):
                    given = self._forward(pixels)
                    given = list(given.values()) if isinstance(given, dict) else given
                    given = given[self.output] if isinstance(given, list | tuple) else given
                    outputs.append(np.atleast_1d(torch.as_tensor(given).float().cpu().numpy()))
        if len(joined := np.concatenate(outputs)) != len(images):
            raise InputError(f"{self.name} gave shape {joined.shape} for {len(images)} images")
        return joined

    def _open(self, path: Path, device: str | None) -> Any:
        with needs_extra("onnx", f"reading {path.name}"):
            import onnxruntime
        providers = ["CUDAExecutionProvider"] * str(device).startswith("cuda")
        try:
            session = onnxruntime.InferenceSession(
                path, providers=[*providers, "CPUExecutionProvider"]
            )
        except Exception as error:  # its own have no common base
            raise InputError(f"{path} is not an ONNX file that can be run: {error}") from error
        first, *others = session.get_inputs()
        if others or len(first.shape) != 4 or first.shape[1] == 1 or first.shape[3] == 3:
            raise InputError(f"{path} must have one input, of shape (N, 3, H, W)")
        count, _, height, width = (n if isinstance(n, int) else 0 for n in first.shape)
        self._batch, self.size = count, (width, height) if width and height else self.size

        def forward(pixels: Tensor) -> list[Array]:
            padded = np.resize(pixels.numpy(), (count or len(pixels), *pixels.shape[1:]))
            return [
                np.atleast_1d(a)[: len(pixels)] for a in session.run(None, {first.name: padded})
            ]

        return forward
