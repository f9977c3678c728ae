"""The lines of a search's log: one of settings, then one for each record. See docs/formats.md."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.io.documents import FORMAT_VERSION, json_data
from scene_search.io.transforms import to_frames
from scene_search.protocols.record import Record
from scene_search.protocols.verdict import Lead
from scene_search.support.errors import InputError

Line = dict[str, Any]

_LAST_DIGITS = 1e-11  # chosen by hand: another processor's linear algebra moves a pose by less


class ChangedError(InputError):
    """The kept work is damaged, or is not what this search would do."""


def header_line(settings: dict[str, Any]) -> str:
    """Return the first line of a log, which holds a search's `settings`."""
    header = {"phase": "settings", "format_version": FORMAT_VERSION} | settings
    return json.dumps(json_data(header)) + "\n"


def record_lines(records: Iterable[Record]) -> str:
    """Return a line for each of `records`."""
    return "".join(json.dumps(json_data(_line(record))) + "\n" for record in records)


def parse_line(text: bytes) -> Line:
    """Decode the `text` of one line, of either kind."""
    try:
        line = json.loads(text)
    except ValueError as error:
        raise ChangedError(f"a line is damaged ({error})") from error
    if not isinstance(line, dict) or "phase" not in line:
        raise ChangedError("it is not the log of a search")
    return line


def differ(kept: Any, now: Any) -> bool:
    """Tell whether JSON data that was `kept` differs from what it is `now`, beyond rounding.

    A key that only one side has is passed over.
    """
    if isinstance(kept, dict) and isinstance(now, dict):
        return any(differ(kept[key], now[key]) for key in kept.keys() & now.keys())
    if isinstance(kept, list) and isinstance(now, list):
        return len(kept) != len(now) or any(map(differ, kept, now, strict=True))
    if isinstance(kept, float) and isinstance(now, float):
        return not math.isclose(kept, now, rel_tol=_LAST_DIGITS, abs_tol=_LAST_DIGITS)
    return bool(kept != now)


def read_record(line: Line, camera: Cameras, leads: Sequence[Lead]) -> Record:
    """Rebuild a record.

    Args:
        line: from `parse_line`.
        camera: the one that the search asks for now, which must be the line's.
        leads: the scorer's, which the line's subject is a place among.
    """
    if any(differ(line.get(name), value) for name, value in to_frames(camera)[0].items()):
        raise ChangedError("the strategy now asks for other poses; it or the machine has changed")
    try:
        subject = line["subject"]
        return Record(
            camera=camera,
            score=_number(line["score"]),
            outcome=line["outcome"],
            parts={name: _number(value) for name, value in line["parts"].items()},
            coverage=None if line["coverage"] is None else float(line["coverage"]),
            shortfall=float(line["shortfall"]),
            subject=subject,
            box=None if line["box"] is None else tuple(line["box"]),
            depth=None if line["depth"] is None else _depth(line["depth"]),
            focus=None if subject is None else leads[subject].centre,
            phase=line["phase"],
        )
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise ChangedError(f"a line is damaged ({error})") from error


def _line(record: Record) -> Line:
    return {
        "phase": record.phase,
        **to_frames(record.camera)[0],
        "score": record.score,
        "outcome": record.outcome,
        "parts": record.parts,
        "coverage": record.coverage,
        "shortfall": record.shortfall,
        "subject": record.subject,
        "box": record.box,
        "depth": record.depth,
    }


def _number(value: float | None) -> float:
    return math.nan if value is None else float(value)


def _depth(rows: list[list[float | None]]) -> Array:
    depth = np.array(rows, np.float32)
    return np.where(np.isnan(depth), np.float32(np.inf), depth)
