"""Writing files so that nothing is overwritten by accident or left half written."""

import os
import signal
import threading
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
    except OSError as error:
        if error.errno and not error.filename:  # as from a full disk
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C, so that a second one does not lose what the first is saving."""
    main = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if main else None
    try:
        yield
    finally:
        if main:
            signal.signal(signal.SIGINT, handler)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace", newline="")


def cache_folder() -> Path:
    """Where slow work is kept: `SCENE_SEARCH_CACHE`, or else the user's cache folder."""
    import platformdirs

    folder = os.environ.get("SCENE_SEARCH_CACHE") or platformdirs.user_cache_dir("scene-search")
    return Path(folder).expanduser()
