"""Choosing a torch device. Only the parts that need torch import this."""

import warnings

import torch

from scene_search.support.errors import InputError


def torch_device(name: str | torch.device | None) -> torch.device:
    """The named device, checked; by default the machine's accelerator if it works, or the CPU."""
    if name is not None:
        return _tried(name)
    try:
        return _tried(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    except InputError as error:
        warnings.warn(f"{error}; using the CPU", stacklevel=1)
        return torch.device("cpu")


def _tried(name: str | torch.device) -> torch.device:
    """A card that is too old for torch's build takes tensors, and fails only at a kernel."""
    try:
        ones = torch.ones(2, 2, device=name)
        if not ones.is_meta:
            (ones @ ones).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"cannot use device {name}: {cause}") from error
    return ones.device


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; elsewhere it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and any(map(features.get, ("avx512_bf16", "amx_bf16")))
    return torch.bfloat16 if native else torch.float32
