"""Writing files so that nothing is overwritten by accident or left half written."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from scene_search.errors import InputError


def check_free(paths: Iterable[Path], overwrite: bool) -> None:
    """Raise InputError unless a file can be written at each path."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file must go")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists; choose another place, or ask to overwrite it")
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise InputError(f"cannot write {path}: {parent} is not a writable folder")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path that replaces `path` once the block has filled it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid4().hex[:8]}-{path.name}")
    try:
        temporary.touch()
        mode = temporary.stat().st_mode
        yield temporary
        temporary.chmod(mode)  # a writer may have replaced it with a private file
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
