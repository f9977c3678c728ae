"""Running a user's image network from an ONNX file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError, needs_extra


class OnnxFile:
    """An ONNX network with one input (N, 3, H, W), called as a torch module is.

    Args:
        path: its file.
        device: a CUDA device runs it there if ONNX Runtime can; anything else, on the CPU.

    Attributes:
        batch_size: the N that the file fixes, if it does.
        size: the (width, height) that the file fixes, if it does.
    """

    def __init__(self, path: Path, device: str | None) -> None:
        self._session = _open_session(path, device)
        image = _image_input(self._session.get_inputs(), path)
        # A dimension that may vary is a name, or None.
        count, _, height, width = (n if isinstance(n, int) else None for n in image.shape)
        self._input_name = image.name
        self.batch_size = count
        self.size = (width, height) if width and height else None

    def __call__(self, pixels: ArrayLike) -> list[Array]:
        """Return each output for `pixels` (N, 3, H, W), where N is at most any `batch_size`."""
        batch = np.asarray(pixels)
        padded = np.resize(batch, (self.batch_size or len(batch), *batch.shape[1:]))
        outputs = self._session.run(None, {self._input_name: padded})
        return [np.atleast_1d(output)[: len(batch)] for output in outputs]


def _open_session(path: Path, device: str | None) -> Any:
    with needs_extra("onnx", f"reading {path.name}"):
        import onnxruntime
    providers = ["CPUExecutionProvider"]
    if str(device).startswith("cuda"):
        providers.insert(0, "CUDAExecutionProvider")
    try:
        return onnxruntime.InferenceSession(path, providers=providers)
    except Exception as error:  # its own have no common base
        raise InputError(f"{path} is not an ONNX file that can be run: {error}") from error


def _image_input(inputs: list[Any], path: Path) -> Any:
    """Return a file's one input, having checked that it takes RGB images, channels first."""
    if len(inputs) != 1:
        raise InputError(f"{path} must have one input, not {len(inputs)}")
    shape = tuple(inputs[0].shape)
    if len(shape) != 4:
        raise InputError(f"{path} must take four dimensions, (N, 3, H, W), not {shape}")
    if shape[3] == 3:
        raise InputError(f"{path} must take channels first, (N, 3, H, W), not {shape}")
    if shape[1] == 1:
        raise InputError(f"{path} must take three channels, (N, 3, H, W), not {shape}")
    return inputs[0]
