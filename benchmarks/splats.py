"""A view of splats, beside the plain PyTorch reference; then three million of them.

Usage: python splats.py FILE
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import nerf
from nerf.splats import read_gaussians

_CHUNK = 100_000


def timed(render, cameras):
    began = time.perf_counter()
    for camera in cameras:
        render(camera)
    return (time.perf_counter() - began) / len(cameras)


def crowd(gaussians, path, count=3_000_000):
    """An Inria PLY of degree 3, with copies of the Gaussians on a grid."""
    names = "x y z opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3 f_dc_0 f_dc_1 f_dc_2"
    names = names.split() + [f"f_rest_{i}" for i in range(45)]
    g, rng, gap = gaussians, np.random.default_rng(0), 4 * gaussians.positions.std(axis=0).min()
    opacity = g.opacities.clip(1e-4, 1 - 1e-4)
    columns = g.positions, np.log(opacity / (1 - opacity)), np.log(g.scales), g.rotations
    rows = np.column_stack([*columns, (g.colors - 0.5) / 0.28209479])
    with path.open("wb") as file:
        file.write(f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n".encode())
        file.write(("".join(f"property float {n}\n" for n in names) + "end_header\n").encode())
        for first in range(0, count, _CHUNK):
            copy, row = np.divmod(np.arange(first, first + _CHUNK), len(rows))
            some = np.hstack([rows[row], rng.normal(0, 0.01, (_CHUNK, 45))]).astype("<f4")
            some[:, [0, 2]] += gap * np.column_stack(np.divmod(copy, 5))
            some.tofile(file)


def report(path):
    began = time.perf_counter()
    scene = nerf.load(path)
    opened, cameras = time.perf_counter() - began, scene.cameras[::3].resized((224, 224))
    view = min(timed(scene.render, cameras) for _ in range(3))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{scene}: opens in {opened:.1f} s, {1000 * view:.1f} ms a view, peak {peak:.1f} GB")
    return view, cameras


if __name__ == "__main__":
    gaussians = read_gaussians(Path(sys.argv[1]))
    view, cameras = report(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        crowd(gaussians, Path(folder) / "crowd.ply")
        report(Path(folder) / "crowd.ply")
    from nerf.splats import reference

    plain = timed(lambda camera: reference.render(gaussians, camera), cameras[:3])
    print(f"The reference takes {plain:.2f} s, {plain / view:.0f} times as long")
