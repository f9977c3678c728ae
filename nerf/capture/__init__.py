"""Posed photos on disk."""

from pathlib import Path

from nerf.capture.capture import Capture, Photo
from nerf.capture.llff import read_llff
from nerf.capture.transforms import read_transforms
from scene_search.errors import InputError

__all__ = ["Capture", "Photo", "read_capture"]


def read_capture(path: str | Path) -> Capture:
    """Read a capture's cameras and find its photos, without decoding them.

    Args:
        path: a folder with `transforms.json`, `transforms_train.json` or `poses_bounds.npy`,
            or one of those files.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    names = ("transforms.json", "transforms_train.json", "poses_bounds.npy")
    for file in [path / name for name in names] if path.is_dir() else [path]:
        if file.is_file():
            return read_llff(file) if file.suffix == ".npy" else read_transforms(file)
    raise InputError(f"{path}: no camera poses here; expected one of {', '.join(names)}")
