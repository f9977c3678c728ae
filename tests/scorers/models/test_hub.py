import os
import socket
import subprocess
import sys

import pytest
import torch
from huggingface_hub.errors import HFValidationError

import scorers
from scene_search import InputError
from scene_search.support.devices import torch_device
from scorers.models import hub

EVERY_DEFAULT = """
from scorers.models import clip, dino, owl, shared, siglip
runtime = shared.Runtime.of("cpu", "float32")
dino.Dino("facebook/dinov2-small", runtime)
owl.Owl("google/owlvit-base-patch32", runtime)
siglip.Siglip("google/siglip-base-patch16-224", runtime)
clip.load_clip("ViT-B-32-quickgelu", None, runtime)
"""


def test_downloaded_models_never_call_the_hub():
    for name in hub.PINNED:
        assert hub.source(name).endswith(hub.PINNED[name][0])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        settings = {"HF_ENDPOINT": address, "HF_HUB_ETAG_TIMEOUT": "1", "NO_PROXY": "127.0.0.1"}
        settings["HF_HUB_OFFLINE"] = "0"
        subprocess.run([sys.executable, "-c", EVERY_DEFAULT], env=os.environ | settings, check=True)
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (MemoryError(), "too little memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "too little memory"),
        (torch.OutOfMemoryError("CUDA out of memory"), "too little memory"),
        (HFValidationError("'./absent' is no name"), "neither a folder nor"),
        (OSError(28, "No space left on device"), "No space left"),
    ],
)
def test_a_failure_is_given_its_own_cause(error, said):
    def build():
        raise error

    with pytest.raises(InputError, match=said) as raised:
        hub.load("a model", "model=FOLDER", build)
    assert "connection" not in str(raised.value)


def test_a_fault_of_ours_is_not_blamed_on_the_model():
    with pytest.raises(TypeError):
        hub.load("a model", "model=FOLDER", lambda: len(1))


def test_a_local_folder_is_recorded_by_its_name_and_a_damaged_one_is_named(tmp_path):
    (tmp_path / "copy").symlink_to(source := hub.source("facebook/dinov2-small"))
    assert str(tmp_path) not in str(scorers.Quality(model=tmp_path / "copy").settings)
    (tmp_path / "config.json").symlink_to(f"{source}/config.json")
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="A file is damaged"):
        scorers.Quality(model=tmp_path)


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
