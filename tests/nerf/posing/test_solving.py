import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

import nerf
from scene_search import InputError
from scene_search.support.progress import Cancelled, Monitor

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script")


@pytest.fixture
def solver(tmp_path, monkeypatch):
    """Fills `tmp_path` with photos, and gives a function that makes a shell script the solver."""
    for i in range(8):
        Image.new("RGB", (32, 32)).save(tmp_path / f"{i}.png")

    def use(script):
        (tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "python").chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))

    return use


def test_a_crash_of_pycolmap_is_an_error_and_is_not_remembered(tmp_path, solver, cache):
    solver("echo bad luck >&2; kill -9 $$")
    before = set(cache.glob("poses/*"))
    with pytest.raises(InputError, match="pycolmap failed.*bad luck"):
        nerf.read_capture(tmp_path)
    assert set(cache.glob("poses/*")) == before


def test_a_silent_solver_is_cancelled_promptly_and_leaves_no_process(tmp_path, solver, cache):
    solver(f"echo $$ > '{tmp_path}/pid'; echo chatter; echo 25; exec sleep 60")
    before = set(cache.glob("poses/*"))
    silent = threading.Event()

    def on_step(step):
        if step.done == 25:
            silent.set()

    def read():
        with monitor.watching():
            nerf.read_capture(tmp_path)

    monitor = Monitor(on_step)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        assert silent.wait(30)
        time.sleep(0.3)
        monitor.cancel()
        assert isinstance(reading.exception(timeout=5), Cancelled)
    with pytest.raises(ProcessLookupError):
        os.getpgid(int((tmp_path / "pid").read_text()))
    assert set(cache.glob("poses/*")) == before


def test_no_solver_starts_once_posing_is_cancelled(tmp_path, solver):
    solver(f"touch '{tmp_path}/started'")
    monitor = Monitor(lambda step: monitor.cancel())
    with monitor.watching(), pytest.raises(Cancelled):
        nerf.read_capture(tmp_path)
    assert not (tmp_path / "started").exists()
