"""Held-out quality, size, memory and speed of the default model on the real captures.

Usage: python benchmarks/quality.py DATA OUT [fox bonsai lego fern]
Trains through the command line, and keeps the scenes in OUT for the other benchmarks.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from skimage.metrics import structural_similarity

import nerf
from nerf.capture.capture import flatten
from nerf.fitting.budget import decibels

PLANS = {
    "fox": (4, 60),
    "bonsai": (1, 300),
    "lego": (1, 240),
    "fern": (1, 600),
}  # downscale, seconds


def train(capture, path, downscale, seconds):
    """The command's figures, with its wall time and peak memory."""
    options = f"--downscale {downscale} --holdout 8 --seconds {seconds} --json --overwrite".split()
    command = [sys.executable, "-m", "scene_search.cli", "train", capture, "--out", path, *options]
    start, child = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.PIPE)
    figures = json.load(child.stdout)
    peak = os.wait4(child.pid, 0)[2].ru_maxrss  # kilobytes on Linux
    return figures | {"wall_seconds": time.perf_counter() - start, "peak_gb": peak / 1e6}


def judge(render, test, background):
    """Mean PSNR and SSIM, and seconds a megapixel."""
    rows = []
    for i, camera in enumerate(test.cameras):
        truth, start = flatten(test.read(i), background)[0], time.perf_counter()
        color = render(camera).color[0]
        seconds = (time.perf_counter() - start) / camera.size.prod() * 1e6
        ssim = structural_similarity(
            color, truth, data_range=1, channel_axis=2, gaussian_weights=True
        )
        rows.append((decibels(np.square(color - truth).mean()), ssim, seconds))
    return dict(zip(("psnr", "ssim", "seconds_a_megapixel"), np.mean(rows, axis=0), strict=True))


def measure(capture, path, downscale):
    start = time.perf_counter()
    scene = nerf.load(path)
    figures = {"open_seconds": time.perf_counter() - start, "file_mb": path.stat().st_size / 1e6}
    figures["leaves"] = scene.field.tree.leaves
    test = nerf.read_capture(capture).split(8)[1].downscaled(downscale)
    scene.still(scene.cameras[0])  # loads the compiled kernels
    for name, render in (("field", scene.render), ("still", scene.still)):
        figures[name] = judge(render, test, scene.background)
    return figures


if __name__ == "__main__":
    data, out, *names = sys.argv[1:]
    for name in names or PLANS:
        capture, path = Path(data, name), Path(out, f"{name}.scene")
        figures = {} if path.exists() else train(capture, path, *PLANS[name])
        print(name, json.dumps(figures | measure(capture, path, PLANS[name][0])), flush=True)
