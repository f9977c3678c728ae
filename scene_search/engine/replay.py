"""Replaying a search's log. A few of its records are worked out again, as a check."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scene_search.engine.lines import (
    ChangedError,
    Line,
    differ,
    header_line,
    parse_line,
    read_record,
)
from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.record import Phase, Record
from scene_search.protocols.verdict import Lead
from scene_search.support.identity import is_other_scene

Evaluate = Callable[[Cameras], list[Record]]

# These were chosen by hand, so that an honest rerun is all but never refused.
_ROUNDING = 1e-6  # the relative difference that two runs of one computation may show
_NOISE_SAMPLES = 12  # evaluations from which a scorer's own noise is measured
_NOISE_DEVIATIONS = 8  # of that noise, which a kept score may lie from a new one
_CHECKED_AT = (0, 1 / 3, 2 / 3, 1)  # shares of the way through the log


class Replay:
    """Gives a search the records in a log, in place of evaluating them.

    Four evenly spaced ones, the best and the worst are evaluated all the same, and every pose must
    be the one that is asked for. So a change to the scene, the scorer or the strategy shows,
    wherever in the user's code it was made. Finalists are always looked at afresh.

    Args:
        text: the log. A last line that was cut short is left out.

    Attributes:
        path: the file that new records are added to, if any.
        finished: whether the kept search got as far as its finalists.
    """

    path: Path | None = None

    def __init__(self, text: bytes = b"") -> None:
        self._load(text)

    def _load(self, text: bytes) -> None:
        whole = text[: text.rfind(b"\n") + 1]
        self._texts = whole.splitlines(keepends=True)
        self._header = ""
        self._leads: Sequence[Lead] = ()
        self._kept = list[Line]()
        self._to_check = set[int]()
        self._replayed = 0
        self.finished = False

    @property
    def waiting(self) -> int:
        """How many kept records have not been replayed yet."""
        return len(self._kept) - self._replayed

    @property
    def searched(self) -> int:
        """How many evaluations the kept search made after its starting views."""
        tried = [line for line in self._kept if line["phase"] == "search"]
        return sum(line.get("outcome") != "untrusted" for line in tried)

    def begin(self, settings: dict[str, Any], leads: Sequence[Lead]) -> None:
        """Start a search. Raises ChangedError if the kept one had other settings.

        Args:
            settings: those of the new search.
            leads: its scorer's.
        """
        self._header = header_line(settings)
        self._leads = leads
        if self._texts:
            _check_settings(parse_line(self._texts[0]), parse_line(self._header.encode()))
        lines = [parse_line(text) for text in self._texts[1:]]
        self._kept = [line for line in lines if line["phase"] != "final"]
        self._to_check = _places_to_check(self._kept)
        self.finished = len(self._kept) < len(lines)

    def records(self, phase: Phase, cameras: Cameras, evaluate: Evaluate) -> list[Record]:
        """Return a batch's records: the kept ones if the log has them all, or else new ones.

        Args:
            phase: of the search.
            cameras: the batch.
            evaluate: makes new records, and those that are checked.
        """
        if phase == "final" or self.waiting < len(cameras):
            return self._extend(phase, cameras, evaluate)
        places = range(self._replayed, self._replayed + len(cameras))
        pairs = zip(places, cameras, strict=True)
        records = [read_record(self._kept[place], camera, self._leads) for place, camera in pairs]
        for i, place in enumerate(places):
            if place in self._to_check:
                _check_record(records[i], i, cameras, evaluate)
        self._replayed += len(cameras)
        return records

    def _extend(self, phase: Phase, cameras: Cameras, evaluate: Evaluate) -> list[Record]:
        if phase != "final":
            raise ChangedError("this search goes on for longer than that one did")
        return evaluate(cameras)


def evaluated(
    phase: Phase, cameras: Cameras, evaluate: Evaluate, log: Replay | None
) -> list[Record]:
    """Return the records of one batch of a search.

    Args:
        phase: what they are marked with.
        cameras: the batch.
        evaluate: makes them.
        log: keeps them, or gives them back if it has them already.
    """

    def marked(batch: Cameras) -> list[Record]:
        return [replace(record, phase=phase) for record in evaluate(batch)]

    return log.records(phase, cameras, marked) if log else marked(cameras)


def _check_settings(before: Line, now: Line) -> None:
    if before["phase"] != "settings":
        raise ChangedError("it is not the log of a search")
    changed = ["scene"] if is_other_scene(before.get("scene_id"), now["scene_id"]) else []
    names = [name for name in now if name not in ("scene", "scene_id")]  # a file may be renamed
    changed += [name for name in names if name in before and differ(before[name], now[name])]
    if changed:
        raise ChangedError(f"that search had another {', '.join(changed)}")


def _places_to_check(lines: list[Line]) -> set[int]:
    shown = [i for i, line in enumerate(lines) if line.get("outcome") != "untrusted"] or [0]
    evenly = [shown[round(share * (len(shown) - 1))] for share in _CHECKED_AT]
    scored = [i for i, line in enumerate(lines) if isinstance(line.get("score"), float)]
    scored.sort(key=lambda i: lines[i]["score"])
    return {*evenly, *scored[:1], *scored[-1:]}


def _check_record(kept: Record, place: int, cameras: Cameras, evaluate: Evaluate) -> None:
    """Raise ChangedError unless a record is what the camera at its `place` in a batch gives now."""
    parts = list(kept.parts)
    wanted = _figures(kept, parts)
    (alone,) = evaluate(cameras[place])
    if np.isclose(_figures(alone, parts), wanted, _ROUNDING, atol=0, equal_nan=True).all():
        return
    # A network rounds differently in another batch, and a scorer may be noisy by design.
    runs = [evaluate(cameras) for _ in range(1 + math.ceil(_NOISE_SAMPLES / len(cameras)))]
    figures = np.array([[_figures(record, parts) for record in run] for run in runs])
    variances = np.nan_to_num(figures.var(axis=0, ddof=1)).mean(axis=0)
    tolerance = _NOISE_DEVIATIONS * np.sqrt(variances)
    close = np.isclose(figures[:, place], wanted, _ROUNDING, tolerance, equal_nan=True)
    if not close.any(axis=0).all():
        raise ChangedError(
            f"the scorer or the scene has changed: a view had {_described(kept)}, "
            f"and now has {_described(runs[0][place])}"
        )


def _figures(record: Record, parts: list[str]) -> Array:
    values = [record.score, record.coverage, record.shortfall, *map(record.parts.get, parts)]
    return np.array(values, float)


def _described(record: Record) -> str:
    figures = {"score": record.score, "coverage": record.coverage} | record.parts
    return ", ".join(f"{name} {value:.6g}" for name, value in figures.items() if value is not None)
