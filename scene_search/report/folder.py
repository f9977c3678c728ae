"""A result as a folder of files."""

from __future__ import annotations

import json
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from scene_search.engine.evaluation import Record
from scene_search.engine.log import Log
from scene_search.engine.replay import FORMAT_VERSION, strict
from scene_search.engine.result import Result
from scene_search.io.files import Outputs, atomic, check_free, locked, write_text
from scene_search.io.transforms import to_frames
from scene_search.protocols.scorer import Mark
from scene_search.protocols.views import render
from scene_search.report.html import shrunk
from scene_search.report.overlays import overlay
from scene_search.report.page import report_page

LOG = "history.jsonl"
NEXT_LOG = "history.next.jsonl"  # of a search that will replace the folder's result
_FILES = r"result\.json|report\.html|(view|overlay)_\d\d+\.png"
_FIGURES = "status notes evaluations failures untrusted stopped cvir mcvir gain mean_gain seconds"
_LIBRARIES = "scene_search numpy scipy numba torch open_clip transformers nevergrad optuna"


def result_files(folder: Path, *, with_log: bool = False) -> Outputs:
    return Outputs(folder, "result", _FILES + r"|history\.jsonl" * with_log, "result.json")


@contextmanager
def logging_in(folder: Path, *, resume: bool, overwrite: bool) -> Iterator[Log]:
    """Hold a folder for one search, until its result is saved. An earlier one stays whole."""
    with result_files(folder).locked():
        pending = resume and (folder / NEXT_LOG).is_file()
        continued = pending or (resume and (folder / LOG).is_file())
        result_files(folder).check(overwrite or continued)
        replacing = pending or (not continued and (folder / "result.json").exists())
        yield Log(folder / (NEXT_LOG if replacing else LOG), resume=resume, overwrite=overwrite)


def save_result(result: Result, folder: Path, overwrite: bool) -> Path:
    logged = result.log is not None and result.log.resolve() == (folder / LOG).resolve()
    with result_files(folder).locked(), locked(folder / LOG):
        result_files(folder).check(overwrite)
        check_free([folder / LOG], overwrite or logged)
        earlier = folder / "result.json"
        listed = earlier.read_bytes() if earlier.exists() else b""

        def foreign(path: Path) -> bool:
            """A log is replaced in one step, so that no kill loses it."""
            return path.name == LOG or path.suffix == ".png" and path.name.encode() not in listed

        with result_files(folder, with_log=True).replacing(True, spared=foreign) as stage:
            _write(result, stage)
        (folder / NEXT_LOG).unlink(missing_ok=True)
    return folder


def _write(result: Result, folder: Path) -> None:
    stills, overlays, frames = [], {}, []
    numbers = {id(lead): number for number, lead in enumerate(result.found)}
    for rank, record in enumerate(result.best, 1):
        frame = dict[str, Any](file_path=f"view_{rank:02}.png")
        frame |= to_frames(result.space.deliver(record.camera))[0]
        frame |= {name: getattr(record, name) for name in ("score", "parts", "coverage")}
        if id(record.subject) in numbers:
            frame["found"] = numbers[id(record.subject)]
        still, marks = _still(result, record, marked=True)
        stills.append(_saved(still, folder / frame["file_path"]))
        if marks:
            frame["overlay_path"] = f"overlay_{rank:02}.png"
            overlays[rank] = _saved(overlay(still, marks), folder / frame["overlay_path"])
        frames.append(frame)
    before = shrunk(_still(result, result.baseline, marked=False)[0]) if result.baseline else None
    top = strict(_top(result) | {"frames": frames})
    write_text(folder / LOG, result.log_text())
    write_text(folder / "report.html", report_page(result, stills, overlays, before))
    write_text(folder / "result.json", json.dumps(top, indent=2) + "\n")


def _top(result: Result) -> dict[str, Any]:
    top: dict[str, Any] = {"format_version": FORMAT_VERSION, "summary": result.summary()}
    top |= {name: getattr(result, name) for name in _FIGURES.split()}
    top["found"] = [
        {name: getattr(lead, name) for name in ("centre", "radius", "confidence")}
        for lead in result.found
    ]
    top["starting_views"] = len(result.start)
    top["best_starting_score"] = result.best_start and result.best_start.score
    top["baseline_score"] = result.baseline and result.baseline.score
    top["settings"] = result.settings | {"size": result.space.size, "space": result.space.to_dict()}
    top["worlds"] = result.shots.worlds.to_dict()
    used = [name for name in _LIBRARIES.split() if name in sys.modules]
    top["versions"] = {"python": platform.python_version()}
    top["versions"] |= {name: str(sys.modules[name].__version__) for name in used}
    return top


def _still(result: Result, record: Record, *, marked: bool) -> tuple[Image.Image, list[Mark]]:
    view = render(result.renderer, result.space.deliver(record.camera), still=True)
    return Image.fromarray(view.to_uint8()[0]), result.marks(view) if marked else []


def _saved(image: Image.Image, path: Path) -> Image.Image:
    """Write a picture, and return a copy of it for the report."""
    with atomic(path) as temporary:
        image.save(temporary, compress_level=3)
    return shrunk(image)
