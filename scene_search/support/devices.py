"""Choosing a torch device. Only the parts that need torch import this."""

import warnings

import torch

from scene_search.support.errors import InputError

# The processor features, as torch names them, that multiply bfloat16 in hardware.
_BFLOAT16_FEATURES = ("avx512_bf16", "amx_bf16")


def torch_device(name: str | torch.device | None) -> torch.device:
    """Return a device on which torch can compute.

    Args:
        name: the device, which raises InputError if it does not work. If None, the machine's
            accelerator if that works, and otherwise the CPU.
    """
    if name is not None:
        return _checked_device(name)
    try:
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        return _checked_device(accelerator or "cpu")
    except InputError as error:
        warnings.warn(f"{error}; using the CPU", stacklevel=1)
        return torch.device("cpu")


def _checked_device(name: str | torch.device) -> torch.device:
    """Run a kernel on the device, since a card too old for torch's build still takes tensors."""
    try:
        ones = torch.ones(2, 2, device=name)
        if not ones.is_meta:
            (ones @ ones).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        first_line = str(error).partition("\n")[0]
        raise InputError(f"cannot use device {name}: {first_line}") from error
    return ones.device


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` multiplies it in hardware, or else float32, which is faster."""
    native = False
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "cpu":
        features = torch.cpu.get_capabilities()
        native = any(features.get(name) for name in _BFLOAT16_FEATURES)
    return torch.bfloat16 if native else torch.float32
