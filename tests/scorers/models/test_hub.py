import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import torch
from huggingface_hub.errors import HFValidationError

import scorers
from scene_search import InputError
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
    for name, pin in hub.PINNED.items():
        assert hub.source(name).endswith(pin.revision)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        settings = {
            "HF_ENDPOINT": address,
            "HF_HUB_ETAG_TIMEOUT": "1",
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
        }
        subprocess.run([sys.executable, "-c", EVERY_DEFAULT], env=os.environ | settings, check=True)
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_the_hub_is_reached_however_long_a_timeout_the_user_has_set(tmp_path):
    asked = []

    class EmptyHub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), EmptyHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
        }
        script = "import scorers; scorers.Text('a mug', device='cpu')"
        command = [sys.executable, "-c", script]
        run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        server.shutdown()
    assert any("open_clip_model" in path for path in asked)
    assert "InputError: could not load" in run.stderr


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
    source = Path(hub.source("facebook/dinov2-small"))
    (tmp_path / "copy").mkdir()
    for file in source.iterdir():
        (tmp_path / "copy" / file.name).symlink_to(file)
    assert scorers.Quality(model=tmp_path / "copy").settings["model"] == "copy"
    (tmp_path / "config.json").symlink_to(source / "config.json")
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="A file is damaged"):
        scorers.Quality(model=tmp_path)


def test_importing_the_scorers_does_not_import_torch():
    script = "import sys, scorers; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
