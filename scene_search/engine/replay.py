"""The lines of a search's log, and replaying them. A few are worked out again, as a check."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scene_search.engine.evaluation import Record
from scene_search.geometry.cameras import Array, Cameras
from scene_search.io.transforms import to_frames
from scene_search.protocols.survey import Lead
from scene_search.support.errors import InputError
from scene_search.support.identity import other_scene

Evaluate = Callable[[Cameras], list[Record]]

FORMAT_VERSION = 1
_ROUNDING = 1e-6  # the relative difference that two runs of one computation may show
_SAMPLES = 12  # evaluations from which a scorer's own noise is measured
_DEVIATIONS = 8  # of that noise, which a kept score may lie from a new one


class ChangedError(InputError):
    """The kept work is not what this search would do."""


class Replay:
    """Gives a search the records in a log's `text`, in place of evaluating them.

    Four evenly spaced ones, the best and the worst are evaluated all the same, and every pose must
    be the one that is asked for. So a change to the scene, the scorer or the strategy shows,
    wherever in the user's code it was made. Finalists are always looked at afresh.

    Attributes:
        finished: whether the kept search got as far as its finalists.
    """

    path: Path | None = None

    def __init__(self, text: bytes = b"") -> None:
        self._text = text

    @property
    def waiting(self) -> int:
        """How many kept records have not been given yet."""
        return len(self._kept) - self._given

    @property
    def searched(self) -> int:
        """How many evaluations the kept search made after its starting views."""
        tried = (line for line in self._kept if line["phase"] == "search")
        return sum(line.get("outcome") != "untrusted" for line in tried)

    def begin(self, settings: dict[str, Any], leads: Sequence[Lead]) -> None:
        """Raises ChangedError if the kept search had other settings."""
        self._header, self._leads, self._given = header_line(settings), leads, 0
        self._lines = self._text[: self._text.rfind(b"\n") + 1].splitlines(keepends=True)
        if self._lines:
            _check_settings(_parsed(self._lines[0]), json.loads(self._header))
        parsed = [_parsed(line) for line in self._lines[1:]]
        self._kept = [line for line in parsed if line["phase"] != "final"]
        self.finished = len(self._kept) < len(parsed)
        self._probes = _probes(self._kept)

    def records(self, phase: str, cameras: Cameras, evaluate: Evaluate) -> list[Record]:
        """A batch's records: the kept ones if it has them all, or else new ones."""
        if phase == "final" or self.waiting < len(cameras):
            return self._extend(phase, cameras, evaluate)
        places = range(self._given, self._given + len(cameras))
        pairs = zip(places, cameras, strict=True)
        records = [_record(self._kept[place], camera, self._leads) for place, camera in pairs]
        for i, place in enumerate(places):
            if place in self._probes:
                _check_record(records, i, cameras, evaluate)
        self._given += len(cameras)
        return records

    def _extend(self, phase: str, cameras: Cameras, evaluate: Evaluate) -> list[Record]:
        if phase != "final":
            raise ChangedError("this search goes on for longer than that one did")
        return evaluate(cameras)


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
        return value.name  # results get shared, and folders name people
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _parsed(text: bytes) -> dict[str, Any]:
    try:
        line = json.loads(text)
    except ValueError as error:
        raise ChangedError(f"a line is damaged ({error})") from error
    if not isinstance(line, dict) or "phase" not in line:
        raise ChangedError("it is not the log of a search")
    return line


def _check_settings(before: dict[str, Any], now: dict[str, Any]) -> None:
    if before["phase"] != "settings":
        raise ChangedError("it is not the log of a search")
    changed = ["scene"] if other_scene(before.get("scene_id"), now["scene_id"]) else []
    names = (name for name in now if name not in ("scene", "scene_id"))  # a file may be renamed
    changed += [name for name in names if name in before and _differ(before[name], now[name])]
    if changed:
        raise ChangedError(f"that search had another {', '.join(changed)}")


def _differ(before: Any, now: Any) -> bool:
    """A setting that only one side records is left for the replay to judge."""
    if isinstance(before, dict) and isinstance(now, dict):
        return any(_differ(before[key], now[key]) for key in before.keys() & now.keys())
    return bool(before != now)


def _probes(lines: list[dict[str, Any]]) -> set[int]:
    """The places of the lines to evaluate again."""
    shown = [i for i, line in enumerate(lines) if line.get("outcome") != "untrusted"] or [0]
    probes = {shown[round(share * (len(shown) - 1))] for share in (0, 1 / 3, 2 / 3, 1)}
    scores = {i: x["score"] for i, x in enumerate(lines) if isinstance(x.get("score"), float)}
    order = sorted(scores, key=scores.__getitem__)
    return probes | {*order[:1], *order[-1:]}


def _check_record(kept: list[Record], i: int, cameras: Cameras, evaluate: Evaluate) -> None:
    """Raise ChangedError unless record `i` of a batch is what its camera gives now."""
    names = list(kept[i].parts)
    wanted = _figures(kept[i], names)
    if np.isclose(_figures(evaluate(cameras[i])[0], names), wanted, _ROUNDING, 0, True).all():
        return
    # A network rounds differently in another batch, and a scorer may be noisy by design.
    runs = [evaluate(cameras) for _ in range(1 + math.ceil(_SAMPLES / len(cameras)))]
    figures = np.array([[_figures(record, names) for record in run] for run in runs])
    variances = np.nan_to_num(figures.var(axis=0, ddof=1)).mean(axis=0)
    tolerance = _DEVIATIONS * np.sqrt(variances)
    if not np.isclose(figures[:, i], wanted, _ROUNDING, tolerance, True).any(axis=0).all():
        raise ChangedError(
            f"the scorer or the scene has changed: a view had {_described(kept[i])}, "
            f"and now has {_described(runs[0][i])}"
        )


def _figures(record: Record, parts: list[str]) -> Array:
    values = [record.score, record.coverage, record.shortfall, *map(record.parts.get, parts)]
    return np.array(values, float)


def _described(record: Record) -> str:
    figures = {"score": record.score, "coverage": record.coverage} | record.parts
    return ", ".join(f"{name} {value:.6g}" for name, value in figures.items() if value is not None)


def _record(line: dict[str, Any], camera: Cameras, leads: Sequence[Lead]) -> Record:
    def number(value: float | None) -> float:
        return math.nan if value is None else float(value)

    if any(line.get(name) != value for name, value in to_frames(camera)[0].items()):
        raise ChangedError("the strategy now asks for other poses; it or the machine has changed")
    try:
        record = Record(
            camera,
            number(line["score"]),
            line["outcome"],
            {name: number(value) for name, value in line["parts"].items()},
            line["coverage"] and float(line["coverage"]),
            float(line["shortfall"]),
            None if line["subject"] is None else leads[line["subject"]],
            line["box"] and tuple(line["box"]),
        )
        if line["depth"] is None:
            return record
        depth = np.array(line["depth"], np.float32)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise ChangedError(f"a line is damaged ({error})") from error
    return replace(record, depth=np.where(np.isnan(depth), np.float32(np.inf), depth))
