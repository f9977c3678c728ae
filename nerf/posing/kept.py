"""A COLMAP model and a video's frames, as the cache keeps them."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nerf.capture.colmap_model import read_model
from nerf.capture.folders import photos_in
from nerf.capture.photo import Photo
from scene_search.io.cache import cache_folder
from scene_search.support.errors import InputError
from scene_search.support.identity import digest

MODEL = "images.bin"
_SEAL = "digest"


def seal(folder: Path) -> None:
    """Write a digest of the files in `folder` into it, for `is_whole`."""
    (folder / _SEAL).write_text(_content_digest(folder))


def is_whole(folder: Path) -> bool:
    """Return whether `folder` still holds just what was sealed into it."""
    file = folder / _SEAL
    return file.is_file() and file.read_bytes() == _content_digest(folder).encode()


def migrate(files: Sequence[Path], folder: Path) -> bool:
    """Take over the poses that version 0.1.0 cached, and return whether there were sound ones.

    Finding them again would make another world, in which the results of that time are wrong.

    Args:
        files: the photos, or the video, that were posed.
        folder: where to move the poses. It must not exist yet.
    """
    old_entry = cache_folder() / "poses" / _old_cache_key(files)
    try:
        _check_readable(old_entry)
        shutil.copytree(old_entry, folder, copy_function=shutil.copyfile)
        folder.chmod(0o700)
    except InputError, OSError:
        shutil.rmtree(folder, ignore_errors=True)
        return False
    shutil.rmtree(old_entry, ignore_errors=True)
    return True


def _check_readable(folder: Path) -> None:
    """Raise InputError unless a folder's model and any frames in it can be read."""
    read_model(folder / MODEL)
    for frame in photos_in(folder):
        Photo.open(frame).read((1, 1))


def _old_cache_key(files: Sequence[Path]) -> str:
    """Return the name under which version 0.1.0 cached the poses of these files."""

    def stamps(file: Path) -> list[tuple[int, int]]:
        states = (each.stat() for each in (file, file.with_name("cameras.json")) if each.is_file())
        return [(state.st_size, state.st_mtime_ns) for state in states]

    described = [(str(file.resolve()), stamps(file.resolve())) for file in files]
    return hashlib.sha256(repr([("poses 1", []), described]).encode()).hexdigest()[:20]


def _content_digest(folder: Path) -> str:
    files = (file for file in folder.iterdir() if not file.name.startswith((".", _SEAL)))
    return digest({file.name: digest(np.fromfile(file, np.uint8)) for file in files})
