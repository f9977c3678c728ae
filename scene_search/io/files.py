"""Writing files so that nothing is overwritten by accident, left half written or written twice."""

import glob
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from scene_search.support.errors import InputError
from scene_search.support.signals import uninterrupted

_held: set[tuple[int, int, Path]] = set()  # process, thread and path of each lock that is held
_PREFIX_DIGITS = 8  # of the random start of a temporary file's name


class BusyError(InputError):
    """Another process is writing to the same place."""


def check_free(paths: Iterable[Path], overwrite: bool) -> None:
    """Raise InputError unless a file can be written at each of some paths.

    Args:
        paths: where the files are to go. Their folders need not exist yet.
        overwrite: whether a file may be there already.
    """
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
    """Yield a temporary path, whose file replaces `path` once the block has filled it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid4().hex[:_PREFIX_DIGITS]}-{path.name}")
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


def sweep(path: Path) -> None:
    """Remove what killed processes left of `atomic(path)`. The caller must hold its lock."""
    prefix = "[0-9a-f]" * _PREFIX_DIGITS
    for leftover in path.parent.glob(f".{prefix}-{glob.escape(path.name)}"):
        leftover.unlink()


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 and with its line endings as they are."""
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace", newline="")


@contextmanager
def locked(path: Path, *, wait: bool = False, name: Path | None = None) -> Iterator[None]:
    """Be the only writer of a path during the block, or raise BusyError.

    The thread that holds the lock may take it again. The lock ends with its process, however that
    ends. It leaves no file or empty folder behind.

    Args:
        path: the file or folder, which need not exist.
        wait: whether to wait for another holder, and raise nothing.
        name: stands for `path` in the error.
    """
    from filelock import FileLock, Timeout

    file = path.parent.resolve() / f".{path.name}.lock"
    holder = (os.getpid(), threading.get_ident(), file)
    if holder in _held:
        yield
        return
    new_folders = [folder for folder in file.parents if not folder.exists()]
    lock = FileLock(file, blocking=wait)
    try:
        lock.acquire()
    except Timeout:
        message = f"another run is writing {name or path}; wait, or choose another place"
        raise BusyError(message) from None
    _held.add(holder)
    try:
        yield
    finally:
        _held.remove(holder)
        with suppress(OSError):  # a waiter notices that its file is gone, and makes another
            file.unlink()
        lock.release()
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()


class Outputs:
    """Files in a folder that belong together, so that a new set replaces the old one whole.

    The new set is made in a hidden folder, the stage, and then swapped in. A marker file exists
    during the swap, so that the half of a set that a kill leaves is known for what it is.

    Args:
        folder: where the files go. It may hold others too.
        kind: names the set, for its lock, stage and marker.
        pattern: matches the relative paths, with forward slashes, of the files that may be in it.
        listing: the file that describes the rest, if any. It is removed first and put in last.
    """

    def __init__(self, folder: Path, kind: str, pattern: str, listing: str | None = None) -> None:
        self.folder = folder
        self._kind = kind
        self._listing = listing
        self._pattern = re.compile(pattern)
        self._swapping = folder / f".{kind}.swapping"

    def check(self, overwrite: bool) -> None:
        """Raise InputError unless the set can be written.

        Args:
            overwrite: whether an old set may be replaced. Half a set, from a kill, always may.
        """
        self._check_writable()
        check_free(self._members(self.folder), overwrite or self._swapping.exists())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer of the set during the block, or raise BusyError."""
        self._check_writable()
        with locked(self.folder / self._kind, name=self.folder):
            yield

    @contextmanager
    def replacing(
        self,
        overwrite: bool,
        *,
        work: str | None = None,
        spared: Callable[[Path], bool] = lambda path: False,
    ) -> Iterator[Path]:
        """Yield a folder to fill, whose files take the old set's place when the block ends.

        Args:
            overwrite: whether an old set may be replaced.
            work: a digest. If the block is cut short, its files await a call with that digest.
            spared: whether an old file stays, if the new set has none of its name.
        """
        stage = self.folder / f".{self._kind}.{work or 'new'}.partial"
        with self.locked():
            self.check(overwrite)
            for earlier in self.folder.glob(f".{self._kind}.*.partial"):
                if earlier != stage or not work:
                    shutil.rmtree(earlier)
            stage.mkdir(exist_ok=True)
            try:
                yield stage
            except BaseException:
                resumable = work and self._members(stage)
                if not resumable:
                    shutil.rmtree(stage)
                raise
            with uninterrupted():
                self._swap(stage, [old for old in self._members(self.folder) if not spared(old)])

    def _check_writable(self) -> None:
        check_free([self._swapping], overwrite=True)

    def _swap(self, stage: Path, old: list[Path]) -> None:
        self._swapping.touch()
        for path in old:
            path.unlink()
        for path in reversed(self._members(stage)):
            target = self.folder / path.relative_to(stage)
            target.parent.mkdir(exist_ok=True)
            path.replace(target)
        self._swapping.unlink()
        shutil.rmtree(stage)

    def _members(self, folder: Path) -> list[Path]:
        """Return the set's files in a folder, with the listing first."""
        found = list(folder.glob("*"))
        if "/" in self._pattern.pattern:
            found += folder.glob("*/*")
        members = (p for p in found if self._pattern.fullmatch(p.relative_to(folder).as_posix()))
        return sorted(members, key=lambda path: path.name != self._listing)
