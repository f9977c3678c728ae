"""Rendering and training speed beside nerfstudio's, in one run.

Usage: python benchmarks/speed.py DATA SCENES NERFSTUDIO_PYTHON [SECONDS]
SCENES is the folder that quality.py filled. nerfstudio trains for SECONDS, 300 by default;
0 times its rendering alone.
"""

import json
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from PIL import Image

import nerf
from nerf import explain
from nerf.quality import psnr
from scene_search import PoseSpace
from scene_search.io.transforms import to_frames


def run_nerfstudio(python, capture, seconds):
    """Give nerfstudio the same pixels and the same split."""
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{i:04}.png" for i in range(len(capture))]
        for i, name in enumerate(names):
            Image.fromarray(capture.read(i)[..., :3]).save(Path(folder, name))
        frames = [
            {"file_path": n} | f for n, f in zip(names, to_frames(capture.cameras), strict=True)
        ]
        splits = {f"{split}_filenames": names[::8] for split in ("val", "test")}
        splits["train_filenames"] = [name for name in names if name not in names[::8]]
        Path(folder, "transforms.json").write_text(json.dumps({"frames": frames} | splits))
        command = [python, Path(__file__).with_name("nerfstudio_peer.py"), folder, seconds]
        return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def view_seconds(scene):
    """The median time of one 224x224 view, each from a different training pose."""
    cameras = PoseSpace.around(scene.cameras, up=scene.up, size=(224, 224)).level(scene.cameras)
    times = []
    for i in np.linspace(0, len(cameras) - 1, 60).astype(int):
        start = time.perf_counter()
        scene.render(cameras[i])
        times.append(time.perf_counter() - start)
    return np.median(times)


def samples_a_view(scene):
    cameras = PoseSpace.around(scene.cameras, up=scene.up, size=(224, 224)).level(scene.cameras)
    rng = np.random.default_rng(0)
    rays = zip(
        cameras[rng.integers(len(cameras), size=1000)], rng.random((1000, 2)) * 224, strict=True
    )
    return 224**2 * np.mean([len(explain.ray_samples(scene, *ray)[0][1]) for ray in rays])


def machine_limits():
    """Float32 operations a second in a matrix product, and bytes a second read from memory."""
    matrix, block = np.ones((2048, 2048), np.float32), np.ones((2**14, 2**14), np.float32)
    product = min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5))
    stream = min(timeit.repeat(lambda: block @ block[0], number=1, repeat=5))
    return 2 * 2048**3 / product, block.nbytes / stream


def seconds_to_reach(target, capture):
    """The shortest training, of a rising series, whose held-out PSNR is at least `target`."""
    for seconds in 0.1 * 1.5 ** np.arange(16):
        scene = nerf.train(capture, seconds=seconds, downscale=1, holdout=8)
        if psnr(scene.render, capture.split(8)[1], scene.background, stride=4) >= target:
            return scene.info["seconds"]
    return np.inf


if __name__ == "__main__":
    data, scenes, python, seconds = [*sys.argv[1:], "300"][:4]
    fox = nerf.read_capture(Path(data, "fox")).downscaled(4)
    peer = run_nerfstudio(python, fox, seconds)
    print("nerfstudio on fox:", peer)
    flops, bandwidth = machine_limits()
    print(f"this machine: {flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s")
    for path in sorted(Path(scenes).glob("*.scene")):
        scene = nerf.load(path)
        ours, samples = view_seconds(scene), samples_a_view(scene)
        # A sample reads a leaf and 8 vertices of 64 bytes, and interpolates in 256 operations.
        print(
            f"{path.stem}: {ours * 1e3:.1f} ms a view, {peer['view_seconds'] / ours:.0f}x faster; "
            f"{samples / 224**2:.0f} samples a ray, {576 * samples / ours / bandwidth:.0%} of "
            f"memory bandwidth, {256 * samples / ours / flops:.0%} of arithmetic"
        )
    if peer["psnr"]:
        ours = seconds_to_reach(peer["psnr"], fox)
        print(f"{peer['psnr']:.1f} dB after {ours:.2f} s, {float(seconds) / ours:.0f}x sooner")
