import hashlib
import re
import shutil
import subprocess
import sys

import numpy as np
from PIL import Image

import nerf
from scene_search import Shots


def test_poses_that_the_first_release_found_keep_their_world(tmp_path, monkeypatch, cache, walk):
    for i in range(8):
        Image.new("RGB", (320, 240)).save(tmp_path / f"{i}.png")
    stamped = [
        (str(p), [(p.stat().st_size, p.stat().st_mtime_ns)]) for p in sorted(tmp_path.glob("*"))
    ]
    name = hashlib.sha256(repr([("poses 1", []), stamped]).encode()).hexdigest()[:20]
    Shots(cameras := walk(8)).export("colmap", tmp_path / "model")
    text = tmp_path / "model" / "images.txt"
    text.write_text(re.sub(r"\S*?(\d+)\.png", lambda m: f"{int(m[1]) - 1}.jpg", text.read_text()))
    (earlier := cache / "poses" / name).mkdir(parents=True)
    convert = "import sys, pycolmap; pycolmap.Reconstruction(sys.argv[1]).write(sys.argv[2])"
    subprocess.run([sys.executable, "-c", convert, text.parent, earlier], check=True)
    shutil.rmtree(text.parent)
    monkeypatch.setattr(subprocess, "Popen", None)
    for _ in range(2):
        assert np.allclose(nerf.read_capture(tmp_path).cameras.poses, cameras.poses)
    assert not earlier.exists()
