"""A result as a folder of files. See docs/formats.md."""

import json
import platform
import sys
from pathlib import Path
from typing import Any

from PIL import Image

from scene_search.io.documents import FORMAT_VERSION, json_data
from scene_search.io.files import Outputs, atomic, check_free, locked, write_text
from scene_search.io.transforms import to_frames
from scene_search.protocols.record import Record
from scene_search.report.contents import Report
from scene_search.report.html import shrunk
from scene_search.report.overlays import as_image, marked_still, overlay
from scene_search.report.page import report_page
from scene_search.support.progress import tracked

LISTING = "result.json"
LOG = "history.jsonl"
NEXT_LOG = "history.next.jsonl"  # of a search that will replace the folder's result
_FILES = r"result\.json|report\.html|(view|overlay)_\d\d+\.png"
_FILES_AND_LOG = _FILES + r"|history\.jsonl"
_LIBRARIES = "scene_search numpy scipy numba torch open_clip transformers nevergrad optuna"
_PNG_EFFORT = 3  # of 9. Pillow's default of 6 takes much longer, for slightly smaller files.


def result_files(folder: Path) -> Outputs:
    """Return the set of files that make up the result in `folder`, apart from its log."""
    return Outputs(folder, "result", _FILES, LISTING)


def write_result(
    report: Report, log_text: str, folder: Path, *, overwrite: bool, live_log: Path | None
) -> None:
    """Write a result folder. An earlier result stays whole until the new one is.

    Args:
        report: the views, and what to say of them.
        log_text: the content of `history.jsonl`.
        folder: where they go.
        overwrite: whether a result that is there may be replaced.
        live_log: the file that the search logged to. That one may always be replaced.
    """
    log = folder / LOG
    own_log = live_log is not None and live_log.resolve() == log.resolve()
    with result_files(folder).locked(), locked(log):
        result_files(folder).check(overwrite)
        check_free([log], overwrite or own_log)
        listing = folder / LISTING
        listed = listing.read_bytes() if listing.exists() else b""

        def spared(path: Path) -> bool:
            """The user's own pictures stay. So does the log, until the new one takes its place."""
            unlisted = path.suffix == ".png" and path.name.encode() not in listed
            return unlisted or path.name == LOG

        files = Outputs(folder, "result", _FILES_AND_LOG, LISTING)
        with files.replacing(True, spared=spared) as stage:
            write_text(stage / LOG, log_text)
            _write_views(report, stage)
        (folder / NEXT_LOG).unlink(missing_ok=True)


def _write_views(report: Report, folder: Path) -> None:
    frames = []
    stills = []
    overlays = {}
    views = tracked(report.best, "Saving views", len(report.best), show=False)
    for rank, record in enumerate(views, 1):
        frame = _frame(report, record, rank)
        still, marks = marked_still(report, record)
        stills.append(_saved(still, folder / frame["file_path"]))
        if marks:
            frame["overlay_path"] = f"overlay_{rank:02}.png"
            overlays[rank] = _saved(overlay(still, marks), folder / frame["overlay_path"])
        frames.append(frame)
    baseline = None
    if report.baseline:
        camera = report.space.deliver(report.baseline.camera)
        baseline = shrunk(as_image(report.scene.still(camera)))
    listing = json_data(_top_level(report) | {"frames": frames})
    write_text(folder / "report.html", report_page(report, stills, overlays, baseline))
    write_text(folder / LISTING, json.dumps(listing, indent=2) + "\n")


def _frame(report: Report, record: Record, rank: int) -> dict[str, Any]:
    frame = {
        "file_path": f"view_{rank:02}.png",
        **to_frames(report.space.deliver(record.camera))[0],
        "score": record.score,
        "parts": record.parts,
        "coverage": record.coverage,
    }
    subjects = report.scorer.goal.subjects
    if record.subject in subjects:
        frame["found"] = subjects.index(record.subject)
    return frame


def _top_level(report: Report) -> dict[str, Any]:
    used = [name for name in _LIBRARIES.split() if name in sys.modules]
    versions = {name: str(sys.modules[name].__version__) for name in used}
    return {
        "format_version": FORMAT_VERSION,
        "summary": report.summary,
        **report.figures,
        "settings": report.settings | {"size": report.space.size, "space": report.space.to_dict()},
        "worlds": report.scene.worlds.to_dict(),
        "versions": {"python": platform.python_version()} | versions,
    }


def _saved(image: Image.Image, path: Path) -> Image.Image:
    """Write a picture, and return a copy of it for the page."""
    with atomic(path) as temporary:
        image.save(temporary, compress_level=_PNG_EFFORT)
    return shrunk(image)
