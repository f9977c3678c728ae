"""A result as a folder of files."""

from __future__ import annotations

import json
import platform
import sys
from pathlib import Path
from typing import Any

from PIL import Image

from scene_search.evaluate import Record
from scene_search.files import atomic, check_free, write_text
from scene_search.log import FORMAT_VERSION, header_line, record_lines, strict
from scene_search.overlays import overlay
from scene_search.report import report_page
from scene_search.result import Result
from scene_search.transforms import to_frames
from scene_search.views import Views, render

LOG = "history.jsonl"
_FIGURES = "status evaluations failures untrusted stopped cvir mcvir gain mean_gain seconds"
_LIBRARIES = "scene_search numpy scipy numba torch open_clip transformers nevergrad optuna"


def check_folder(folder: Path, overwrite: bool) -> None:
    """Raise InputError unless a result can be saved in `folder`. Its log is checked apart."""
    check_free([folder / "result.json", folder / "report.html", *_pictures(folder)], overwrite)


def save_result(result: Result, folder: Path, overwrite: bool) -> Path:
    check_folder(folder, overwrite)
    logged = result.log is not None and result.log.resolve() == (folder / LOG).resolve()
    check_free([folder / LOG], overwrite or logged)
    stills, overlays, frames, pictures = [], {}, [], {}
    numbers = {id(lead): number for number, lead in enumerate(result.found)}
    for rank, record in enumerate(result.best, 1):
        view, frame = _still(result, record), dict[str, Any](file_path=f"view_{rank:02}.png")
        stills.append(Image.fromarray(view.to_uint8()[0]))
        pictures[frame["file_path"]] = stills[-1]
        frame |= to_frames(view.cameras)[0]
        frame |= {name: getattr(record, name) for name in ("score", "parts", "coverage")}
        if id(record.subject) in numbers:
            frame["found"] = numbers[id(record.subject)]
        if marks := result.scorer.marks(view):
            frame["overlay_path"] = f"overlay_{rank:02}.png"
            overlays[rank] = pictures[frame["overlay_path"]] = overlay(view, marks)
        frames.append(frame)
    compared = None if result.found else result.best_start
    before = Image.fromarray(_still(result, compared).to_uint8()[0]) if compared else None

    texts = {} if logged and (result.start or result.history) else {LOG: _log(result)}
    texts["report.html"] = report_page(result, stills, overlays, before)
    texts["result.json"] = json.dumps(strict(_top(result) | {"frames": frames}), indent=2) + "\n"
    stale = _pictures_listed(folder) - set(pictures)
    for name, image in pictures.items():
        with atomic(folder / name) as path:
            image.save(path, compress_level=3)
    for name, text in texts.items():  # result.json comes last, so it lists only what is there
        write_text(folder / name, text)
    for name in stale:
        (folder / name).unlink()
    return folder


def _top(result: Result) -> dict[str, Any]:
    top: dict[str, Any] = {"format_version": FORMAT_VERSION, "summary": result.summary()}
    top |= {name: getattr(result, name) for name in _FIGURES.split()}
    top["found"] = [
        {name: getattr(lead, name) for name in ("centre", "radius", "confidence")}
        for lead in result.found
    ]
    top["starting_views"] = len(result.start)
    top["best_starting_score"] = result.best_start and result.best_start.score
    top["settings"] = result.settings | {"size": result.space.size, "space": result.space.to_dict()}
    top["worlds"] = result.shots.worlds.to_dict()
    used = [name for name in _LIBRARIES.split() if name in sys.modules]
    top["versions"] = {"python": platform.python_version()}
    top["versions"] |= {name: str(sys.modules[name].__version__) for name in used}
    return top


def _log(result: Result) -> str:
    phases = {"start": result.start, "search": result.history, "final": result.finals}
    lines = (record_lines(*pair, result.scorer.leads) for pair in phases.items())
    return header_line(result.settings | {"space": result.space.to_dict()}) + "".join(lines)


def _pictures(folder: Path) -> list[Path]:
    return [p for kind in ("view", "overlay") for p in folder.glob(f"{kind}_[0-9][0-9]*.png")]


def _pictures_listed(folder: Path) -> set[str]:
    """The pictures that an earlier result in `folder` wrote."""
    earlier = folder / "result.json"
    text = earlier.read_bytes() if earlier.exists() else b""
    return {path.name for path in _pictures(folder) if path.name.encode() in text}


def _still(result: Result, record: Record) -> Views:
    return render(result.renderer, result.space.deliver(record.camera), still=True)
