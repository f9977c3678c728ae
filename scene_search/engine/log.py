"""The append-only log of a search. Resuming is replaying it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scene_search.engine.evaluation import Record
from scene_search.engine.replay import ChangedError, Evaluate, Replay, record_lines
from scene_search.geometry.cameras import Cameras
from scene_search.io.files import check_free, locked
from scene_search.support.errors import InputError


class Log(Replay):
    """A file that gets a line for each pose as soon as its batch is scored.

    Args:
        resume: continue the search that the file holds, if there is one.
        overwrite: replace the file, once the new search has something to write.

    Attributes:
        written: whether this search has added to the file.
    """

    path: Path

    def __init__(self, path: str | Path, *, resume: bool = False, overwrite: bool = False) -> None:
        super().__init__()
        self.path, self.written = Path(path).expanduser(), False
        self._resume, self._overwrite = resume, overwrite
        self._check_free()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the file for one search. Raises InputError if another has it."""
        with locked(self.path):
            self._check_free()
            self._text = self.path.read_bytes() if self._resume and self.path.exists() else b""
            self._length: int | None = None
            try:
                yield
            except ChangedError as error:
                advice = "To start again, overwrite it"
                raise InputError(f"cannot resume {self.path}: {error}. {advice}") from error

    def _check_free(self) -> None:
        if self.path.is_file() and not (self._resume or self._overwrite):
            raise InputError(f"{self.path} holds an earlier search; ask to resume or overwrite it")
        check_free([self.path], True)

    def _extend(self, phase: str, cameras: Cameras, evaluate: Evaluate) -> list[Record]:
        records = evaluate(cameras)
        text = record_lines(phase, records, self._leads)
        if self._length is None:  # a batch that was cut short goes, and so do earlier finalists
            count = len(self._kept) if phase == "final" else self._given
            del self._kept[count:]
            self.finished = False
            self._length = sum(map(len, self._lines[: 1 + count])) if count else 0
            text = text if count else self._header + text
        try:
            with self.path.open("ab") as file:
                file.truncate(self._length)
                self._length += file.write(text.encode())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error
        self.written = True
        return records
