import pytest
import torch

from scene_search import InputError
from scene_search.support.devices import torch_device


def test_a_card_with_no_kernels_is_passed_over(monkeypatch):
    class Old:
        is_meta = False

        def __matmul__(self, other):
            raise RuntimeError("CUDA error: no kernel image is available\nfor the device")

    ones = torch.ones
    monkeypatch.setattr(torch, "ones", lambda *s, device: ones(*s) if device == "cpu" else Old())
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    with pytest.warns(UserWarning, match="no kernel image is available; using the CPU"):
        assert torch_device(None).type == "cpu"
    with pytest.raises(InputError, match="cannot use device cuda: .*no kernel image"):
        torch_device("cuda")
