"""Splats in `.splat` files, which are 32-byte records with no header."""

from pathlib import Path

import numpy as np

from nerf.splats.gaussians import Gaussians, check_count, no_harmonics
from scene_search.support.errors import InputError

_RECORD = np.dtype(
    [("position", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("rotation", "u1", 4)]
)


def read_splat(path: Path) -> Gaussians:
    """Read the `.splat` file at `path`."""
    count, spare = divmod(path.stat().st_size, _RECORD.itemsize)
    if spare:
        raise InputError("its length is no multiple of 32 bytes: it is cut short, or not a .splat")
    check_count(count)
    records = np.fromfile(path, _RECORD)
    rgba = records["rgba"] / np.float32(255)
    return Gaussians(
        positions=records["position"],
        scales=records["scale"],
        rotations=records["rotation"] - np.float32(128),
        opacities=rgba[:, 3],
        colors=rgba[:, :3],
        harmonics=no_harmonics(count),
    )
