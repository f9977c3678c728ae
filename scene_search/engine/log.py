"""The append-only log of a search. Resuming is replaying it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scene_search.engine.lines import ChangedError, record_lines
from scene_search.engine.replay import Evaluate, Replay
from scene_search.geometry.cameras import Cameras
from scene_search.io.files import check_free, locked
from scene_search.protocols.record import Phase, Record
from scene_search.support.errors import InputError


class Log(Replay):
    """A file that gets a line for each pose as soon as its batch is scored.

    Args:
        path: the file.
        resume: continue the search that it holds, if there is one.
        overwrite: replace it, once the new search has something to write.

    Attributes:
        written: whether this search has added to the file.
    """

    path: Path

    def __init__(self, path: str | Path, *, resume: bool = False, overwrite: bool = False) -> None:
        super().__init__()
        self.path = Path(path).expanduser()
        self.written = False
        self._resume = resume
        self._overwrite = overwrite
        self._length: int | None = None  # of the file in bytes, once this search has written to it
        self._check_free()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the file for one search. Raises InputError if another has it."""
        with locked(self.path):
            self._check_free()
            self._load(self.path.read_bytes() if self._resume and self.path.exists() else b"")
            self._length = None
            try:
                yield
            except ChangedError as error:
                advice = "To start again, overwrite it"
                raise InputError(f"cannot resume {self.path}: {error}. {advice}") from error

    def _check_free(self) -> None:
        if self.path.is_file() and not (self._resume or self._overwrite):
            raise InputError(f"{self.path} holds an earlier search; ask to resume or overwrite it")
        check_free([self.path], True)

    def _extend(self, phase: Phase, cameras: Cameras, evaluate: Evaluate) -> list[Record]:
        records = evaluate(cameras)
        text = record_lines(records)
        if self._length is None:
            self._length = self._drop_unused(phase)
            if not self._length:
                text = self._header + text
        try:
            with self.path.open("ab") as file:
                file.truncate(self._length)
                self._length += file.write(text.encode())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error
        self.written = True
        return records

    def _drop_unused(self, phase: Phase) -> int:
        """Forget a batch that was cut short, and earlier finalists. Returns the bytes that stay."""
        count = len(self._kept) if phase == "final" else self._replayed
        del self._kept[count:]
        self.finished = False
        return sum(map(len, self._texts[: 1 + count])) if count else 0
