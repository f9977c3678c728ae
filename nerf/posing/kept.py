"""A COLMAP model and a video's frames, as the cache keeps them."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from nerf.capture.capture import Photo, photos_in
from nerf.capture.colmap import read_model
from scene_search.io.cache import cache_folder
from scene_search.support.errors import InputError
from scene_search.support.identity import digest

MODEL = "images.bin"
_SEAL = "digest"


def seal(folder: Path) -> None:
    (folder / _SEAL).write_text(_content(folder))


def is_whole(folder: Path) -> bool:
    """Whether a folder still holds just what was sealed into it."""
    file = folder / _SEAL
    return file.is_file() and file.read_bytes() == _content(folder).encode()


def migrate(files: Sequence[Path], folder: Path) -> bool:
    """Move the poses that 0.1.0 found for these files to `folder`, if there are sound ones.

    Finding them again would make another world, in which the results of that time are wrong.
    """
    earlier = cache_folder() / "poses" / _earlier_name(files)
    with suppress(InputError, OSError):
        read_model(earlier / MODEL)
        for frame in photos_in(earlier):
            Photo.open(frame).read((1, 1))
        shutil.copytree(earlier, folder, copy_function=shutil.copyfile)
        folder.chmod(0o700)
        shutil.rmtree(earlier, ignore_errors=True)
        return True
    shutil.rmtree(folder, ignore_errors=True)
    return False


def _earlier_name(files: Sequence[Path]) -> str:
    def stamps(file: Path) -> list[tuple[int, int]]:
        states = (each.stat() for each in (file, file.with_name("cameras.json")) if each.is_file())
        return [(state.st_size, state.st_mtime_ns) for state in states]

    described = [(str(file.resolve()), stamps(file.resolve())) for file in files]
    return hashlib.sha256(repr([("poses 1", []), described]).encode()).hexdigest()[:20]


def _content(folder: Path) -> str:
    files = (file for file in folder.iterdir() if not file.name.startswith((".", _SEAL)))
    return digest({file.name: digest(np.fromfile(file, np.uint8)) for file in files})
