"""A result as a folder of files."""

from __future__ import annotations

import json
import math
import platform
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from scene_search.cameras import Cameras
from scene_search.evaluate import Record
from scene_search.files import atomic, check_free
from scene_search.finals import cameras_of
from scene_search.report import report_page
from scene_search.result import Result
from scene_search.survey import Lead
from scene_search.transforms import to_frames
from scene_search.views import render

FORMAT_VERSION = 1
_FILES = ("result.json", "history.jsonl", "report.html")
_STILLS = "view_[0-9][0-9]*.png"
_LIBRARIES = (
    "scene_search",
    "numpy",
    "scipy",
    "numba",
    "torch",
    "open_clip",
    "transformers",
    "nevergrad",
)


def check_folder(folder: Path, overwrite: bool) -> None:
    """Raise InputError unless a result can be saved in `folder`."""
    check_free([*(folder / name for name in _FILES), *folder.glob(_STILLS)], overwrite)


def save_result(result: Result, folder: Path, overwrite: bool) -> Path:
    check_folder(folder, overwrite)
    stills = [_still(result, record) for record in result.best]
    compared = result.best_start if not result.found else None
    before = _still(result, compared) if compared else None
    names = [f"view_{rank:02}.png" for rank in range(1, len(stills) + 1)]
    frames = [
        {"file_path": name} | frame
        for name, frame in zip(names, _frames(result, result.best, result.cameras), strict=True)
    ]
    figures = [
        "status",
        "evaluations",
        "failures",
        "untrusted",
        "stopped",
        "cvir",
        "mcvir",
        "gain",
        "mean_gain",
        "seconds",
    ]
    top: dict[str, Any] = {"format_version": FORMAT_VERSION, "summary": result.summary()}
    top |= {name: getattr(result, name) for name in figures}
    top["found"] = [_lead(lead) for lead in result.found]
    top["starting_views"] = len(result.start)
    top["best_starting_score"] = result.best_start and result.best_start.score
    top["settings"] = result.settings | {"size": result.space.size, "space": result.space.to_dict()}
    top["versions"] = _versions()
    phases = {"start": result.start, "search": result.history, "final": result.finals}
    log = [
        {"phase": phase} | frame
        for phase, records in phases.items()
        for frame in _frames(result, records, cameras_of(records))
    ]
    texts = {
        "history.jsonl": "".join(json.dumps(_finite(line)) + "\n" for line in log),
        "report.html": report_page(result, stills, before),
        "result.json": json.dumps(_finite(top | {"frames": frames}), indent=2) + "\n",
    }

    stale = _stills_listed(folder) - set(names)
    for name, still in zip(names, stills, strict=True):
        with atomic(folder / name) as path:
            still.save(path, compress_level=3)
    for name, text in texts.items():  # result.json comes last, so it lists only what is there
        with atomic(folder / name) as path:
            path.write_text(text, encoding="utf-8", errors="replace")
    for name in stale:
        (folder / name).unlink()
    return folder


def _stills_listed(folder: Path) -> set[str]:
    """The stills that an earlier result in `folder` wrote."""
    earlier = folder / "result.json"
    text = earlier.read_bytes() if earlier.exists() else b""
    return {path.name for path in folder.glob(_STILLS) if path.name.encode() in text}


def _still(result: Result, record: Record) -> Image.Image:
    views = render(result.renderer, result.space.deliver(record.camera), still=True)
    return Image.fromarray(views.to_uint8()[0])


def _frames(result: Result, records: list[Record], cameras: Cameras) -> list[dict[str, Any]]:
    numbers = {id(lead): number for number, lead in enumerate(result.found)}
    return [
        frame
        | {name: getattr(record, name) for name in ("score", "outcome", "parts", "coverage")}
        | ({"found": numbers[id(record.subject)]} if id(record.subject) in numbers else {})
        for record, frame in zip(records, to_frames(cameras), strict=True)
    ]


def _lead(lead: Lead) -> dict[str, Any]:
    return {"centre": lead.centre.tolist(), "radius": lead.radius, "confidence": lead.confidence}


def _versions() -> dict[str, str]:
    used = [name for name in _LIBRARIES if name in sys.modules]
    versions = {name: str(sys.modules[name].__version__) for name in used}
    return {"python": platform.python_version()} | versions


def _finite(value: Any) -> Any:
    """`value` as strict JSON has it: plain numbers, with null for NaN and infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
