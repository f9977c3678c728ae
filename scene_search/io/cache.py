"""Slow work, kept in the user's cache folder. It is private and capped, and any of it may go."""

import atexit
import json
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from scene_search.io.files import BusyError, locked, write_text
from scene_search.support.errors import InputError

_KINDS = ("features", "poses", "scenes")
_DEFAULT_GIGABYTES = 5  # chosen by hand: about forty scenes of rooms
_SOURCES = "sources.json"
_OURS = re.compile(r"[0-9a-f]{20,32}(\.scene|\.safetensors)?")  # nothing else is ever removed


def cache_folder() -> Path:
    """Return the folder that `SCENE_SEARCH_CACHE` names, or else the user's cache folder."""
    import platformdirs

    folder = os.environ.get("SCENE_SEARCH_CACHE") or platformdirs.user_cache_dir("scene-search")
    return Path(folder).expanduser()


@contextmanager
def entry(kind: str, key: str, sources: Mapping[str, str] | None = None) -> Iterator[Path]:
    """Yield the folder for one piece of work, which may hold all, some or none of it.

    Others who want it wait until the block ends. If the cache cannot be written, the folder is
    a copy that lasts as long as the process.

    Args:
        kind: `features`, `poses` or `scenes`.
        key: a digest of everything that the work depends on.
        sources: for `forget_outdated`, a digest by the path of each file that it is made from.
    """
    limit = _limit_in_bytes()
    folder = cache_folder() / kind / key
    with ExitStack() as stack:
        try:
            stack.enter_context(_claimed(folder, sources))
        except OSError as error:
            message = f"cannot write the cache in {cache_folder()} ({error.strerror})"
            warnings.warn(f"{message}, so new work is not kept", stacklevel=1)
            unwritable = folder
            folder = _scratch() / kind / key
            stack.enter_context(_claimed(folder, sources))
            _copy_if_readable(unwritable, folder)
        size_before = _size(folder)
        try:
            yield folder
        finally:
            holds_no_work = all(path.name == _SOURCES for path in folder.glob("*"))
            if holds_no_work:
                shutil.rmtree(folder, ignore_errors=True)
            elif _size(folder) > size_before:
                _trim(limit, folder)


def forget_outdated(sources: Mapping[str, str]) -> None:
    """Remove the scenes and poses of files that have since changed, and the scenes of lost files.

    So a photo's content leaves the cache once the photo is masked, edited or deleted.

    Args:
        sources: the present digest of each file of a capture, by its path.
    """
    for kind in _KINDS:
        with suppress(OSError):
            _make_private(cache_folder() / kind)
    for folder in _entries("scenes", "poses"):
        with suppress(OSError, ValueError):
            if _is_outdated(folder, sources):
                _remove(folder)


def _is_outdated(folder: Path, sources: Mapping[str, str]) -> bool:
    if folder.is_file():  # a scene that does not say whose photos it holds
        return True
    stored = json.loads((folder / _SOURCES).read_bytes())
    if any(stored[path] != sources[path] for path in stored.keys() & sources.keys()):
        return True
    # Poses outlast a disk that is unplugged, since new ones would be another world.
    return folder.parent.name == "scenes" and not all(map(os.path.exists, stored))


@contextmanager
def _claimed(folder: Path, sources: Mapping[str, str] | None) -> Iterator[None]:
    """Hold an entry's lock, waiting if need be, and make its folder."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    _make_private(folder.parent)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder))
        except BusyError:
            kind = folder.parent.name
            warnings.warn(f"waiting for another run to make the same {kind}", stacklevel=1)
            stack.enter_context(locked(folder, wait=True))
        folder.mkdir(0o700, exist_ok=True)
        folder.touch()  # the least recently used go first
        if sources:
            write_text(folder / _SOURCES, json.dumps(sources))
        yield


def _copy_if_readable(source: Path, target: Path) -> None:
    with suppress(OSError):
        shutil.copytree(source, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
    target.chmod(0o700)  # the copy gave it the source's mode


def _make_private(folder: Path) -> None:
    mode = folder.stat().st_mode
    if mode & 0o077:
        folder.chmod(mode & 0o700)


@cache
def _scratch() -> Path:
    """Return a temporary folder that lasts as long as the process."""
    folder = tempfile.mkdtemp(prefix="scene-search-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _limit_in_bytes() -> float:
    setting = os.environ.get("SCENE_SEARCH_CACHE_GB") or str(_DEFAULT_GIGABYTES)
    if not re.fullmatch(r"\d*\.?\d+", setting):
        raise InputError(f"SCENE_SEARCH_CACHE_GB must be a number of gigabytes, not {setting!r}")
    return float(setting) * 1e9


def _trim(limit: float, spared: Path) -> None:
    """Remove the least recently used entries but `spared`, until the rest fit in `limit` bytes."""
    entries = []
    for path in _entries(*_KINDS):
        with suppress(OSError):  # another process may be trimming too
            entries.append((path.stat().st_mtime_ns, _size(path), path))
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total > limit and path != spared:
            with suppress(OSError, BusyError):
                _remove(path)
                total -= size


def _entries(*kinds: str) -> list[Path]:
    found = (path for kind in kinds for path in (cache_folder() / kind).glob("*"))
    return [path for path in found if _OURS.fullmatch(path.name)]


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _remove(path: Path) -> None:
    """Remove an entry, or raise BusyError if it is in use."""
    with locked(path):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
