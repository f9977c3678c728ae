"""The append-only log of a search. Resuming is replaying it."""

from __future__ import annotations

import json
import math
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scene_search.cameras import Cameras
from scene_search.errors import InputError, blame
from scene_search.evaluate import Record
from scene_search.files import check_free
from scene_search.survey import Lead
from scene_search.transforms import to_frames

FORMAT_VERSION = 1


class Log:
    """A file that gets a line for each pose as soon as its batch is scored.

    Args:
        resume: continue the search that the file holds, if there is one.
        overwrite: replace the file, once the new search has something to write.

    Attributes:
        written: whether this search has added to the file.
    """

    def __init__(self, path: str | Path, *, resume: bool = False, overwrite: bool = False) -> None:
        self.path, self._resume = Path(path).expanduser(), resume
        if self.path.is_file() and not (resume or overwrite):
            raise InputError(f"{self.path} holds an earlier search; ask to resume or overwrite it")
        check_free([self.path], True)
        self._mode = "ab" if resume or overwrite else "xb"
        self._waiting, self.written = deque[bytes](), False

    @property
    def next_phase(self) -> str | None:
        """That of the next line to replay, if any."""
        with blame(f"cannot resume {self.path}"):
            return dict(json.loads(self._waiting[0])).get("phase") if self._waiting else None

    def begin(self, settings: dict[str, Any], leads: Sequence[Lead]) -> None:
        """Raises InputError if the search to resume had other settings."""
        self._header, self._leads, self._length = header_line(settings), leads, 0
        text = self.path.read_bytes() if self._resume and self.path.exists() else b""
        self._waiting = deque(text[: text.rfind(b"\n") + 1].splitlines(keepends=True))
        if self._waiting:
            with blame(f"cannot resume {self.path}"):
                before, now = (json.loads(line) for line in (self._waiting[0], self._header))
                if not isinstance(before, dict) or before.get("phase") != "settings":
                    raise InputError("it is not the log of a search")
                if changed := [name for name in now if before.get(name) != now[name]]:
                    raise InputError(f"that search had another {', '.join(changed)}")
            self._length = len(self._waiting.popleft())

    def records(
        self, phase: str, cameras: Cameras, evaluate: Callable[[Cameras], list[Record]]
    ) -> list[Record]:
        """A batch's records: from the file if it holds them all, or else new, and written."""
        if len(self._waiting) >= len(cameras):
            lines = [self._waiting.popleft() for _ in range(len(cameras))]
            self._length += sum(map(len, lines))
            with blame(f"cannot resume {self.path}"):
                return [_record(*pair, self._leads) for pair in zip(lines, cameras, strict=True)]
        self._waiting.clear()
        records = evaluate(cameras)
        text = ("" if self._length else self._header) + record_lines(phase, records, self._leads)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self.path.open(self._mode) as file:
                file.truncate(self._length)  # a batch that was cut short goes
                file.write(text.encode())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error
        self._mode, self._length, self.written = "ab", self._length + len(text), True
        return records


def header_line(settings: dict[str, Any]) -> str:
    top = {"phase": "settings", "format_version": FORMAT_VERSION}
    return json.dumps(strict(top | settings)) + "\n"


def record_lines(phase: str, records: Sequence[Record], leads: Sequence[Lead]) -> str:
    numbers = {id(lead): number for number, lead in enumerate(leads)}
    lines = (
        {"phase": phase}
        | to_frames(record.camera)[0]
        | {name: value for name, value in vars(record).items() if name != "camera"}
        | {"subject": numbers.get(id(record.subject))}
        for record in records
    )
    return "".join(json.dumps(strict(line)) + "\n" for line in lines)


def strict(value: Any) -> Any:
    """`value` as strict JSON has it: plain numbers, with null for NaN and infinity."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _record(text: bytes, camera: Cameras, leads: Sequence[Lead]) -> Record:
    def number(value: float | None) -> float:
        return math.nan if value is None else float(value)

    try:
        line = json.loads(text)
        if any(line[name] != value for name, value in to_frames(camera)[0].items()):
            raise InputError(
                "the strategy now asks for other poses; it, the scorer or the machine has changed"
            )
        depth = line["depth"] and np.array(line["depth"], np.float32)
        return Record(
            camera,
            number(line["score"]),
            line["outcome"],
            {name: number(value) for name, value in line["parts"].items()},
            line["coverage"],
            line["shortfall"],
            None if line["subject"] is None else leads[line["subject"]],
            line["box"] and tuple(line["box"]),
            None if depth is None else np.where(np.isnan(depth), np.float32(np.inf), depth),
        )
    except (LookupError, AttributeError, json.JSONDecodeError) as error:
        raise InputError(f"a line is damaged ({error})") from error
