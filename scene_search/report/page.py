"""A result as one self-contained page, or as a notebook's cell."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
from PIL import Image

from scene_search.io.documents import json_data
from scene_search.protocols.record import Record, cameras_of, shown
from scene_search.report.contents import Report
from scene_search.report.html import chart, new_axes, page, picture
from scene_search.report.overlays import as_image

_START_COLOUR = "#8a94a6"
_TRIED_COLOUR = "#3b82c4"
_BEST_COLOUR = "#d1342f"
_MOST_POINTS = 2000  # longer histories are thinned, to keep the page small
_NOTEBOOK_SIDE = 480  # the most pixels along a picture in a notebook


def report_page(
    report: Report,
    stills: Sequence[Image.Image],
    overlays: dict[int, Image.Image],
    baseline: Image.Image | None,
) -> str:
    """Return HTML with the best views beside the best training view, the scores, and a map.

    Args:
        report: the search.
        stills: the pictures of its best views.
        overlays: those with the scorer's marks on them, by rank from 1.
        baseline: the picture of its best training view.
    """
    views = _views(report, stills)
    headline = views[:1]
    if baseline and report.baseline:
        headline.append(_view(report, baseline, report.baseline, "Best training view"))
    marked = [picture(image, f"View {rank}") for rank, image in overlays.items()]
    charts = [_scores(report), _map(report)] if report.start or report.history else []
    facts = _facts(report).items()
    rows = "".join(f"<tr><th>{escape(name)}<td>{escape(str(value))}" for name, value in facts)
    body = f"""<p>{escape(report.summary)}</p>
<section class="pair">{"".join(headline)}</section>
{_section("Other distinct views", views[1:])}
{_section("What the scorer saw", marked)}
{_section("The search", charts, pair=True)}
<h2>Settings</h2>
<table>{rows}</table>"""
    return page(report.scorer.name, body)


def notebook_cell(report: Report) -> str:
    """Return HTML with a `report`'s summary and views. It leaves the page's own style alone."""
    scale = min(_NOTEBOOK_SIDE / max(report.space.size), 1)
    size = np.ceil(np.multiply(report.space.size, scale))
    cameras = report.space.deliver(cameras_of(report.best)).resized(size)
    stills = [as_image(report.scene.still(camera)) for camera in cameras]
    grid = "display: grid; grid-template-columns: repeat(auto-fill, minmax(20rem, 1fr))"
    return (
        f'<p style="white-space: pre-line">{escape(report.summary)}</p>'
        f'<div style="{grid}">{"".join(_views(report, stills))}</div>'
    )


def _section(title: str, figures: Sequence[str], *, pair: bool = False) -> str:
    opening = '<section class="pair">' if pair else "<section>"
    return f"<h2>{title}</h2>{opening}{''.join(figures)}</section>" if figures else ""


def _facts(report: Report) -> dict[str, Any]:
    settings = json_data(report.settings)
    facts = {name: value for name, value in settings.items() if value is not None}
    facts["starting views"] = len(report.start)
    facts["stopped by"] = report.figures["stopped"]
    for name in "CVIR", "mCVIR":
        rate = report.figures[name.lower()]
        if rate is not None:
            facts[f"{name}, before re-scoring"] = f"{rate:+.1f}%"
    for phase, seconds in report.figures["seconds"].items():
        facts[f"{phase} time"] = f"{seconds:.1f} s"
    return facts


def _views(report: Report, stills: Sequence[Image.Image]) -> list[str]:
    views = []
    for rank, (still, record) in enumerate(zip(stills, report.best, strict=True), 1):
        label = f"View {rank} (a training pose)" if record.phase == "start" else f"View {rank}"
        views.append(_view(report, still, record, label))
    return views


def _view(report: Report, still: Image.Image, record: Record, label: str) -> str:
    details = [f"score {record.score:.4g}"]
    details += [f"{name} {value:.4g}" for name, value in record.parts.items()]
    if record.coverage is not None:
        details.append(f"coverage {record.coverage:.0%}")
    if record.subject is not None:
        details.append(f"confidence {report.scorer.leads[record.subject].confidence:.2f}")
    return picture(still, f"{label}: {'; '.join(details)}")


def _stride(records: Sequence[Record]) -> int:
    return 1 + len(records) // _MOST_POINTS


def _scores(report: Report) -> str:
    tried = shown(report.history)
    scores = np.array([r.score if r.outcome == "scored" else np.nan for r in tried], float)
    counts = report.scorer.looks + np.arange(1, len(scores) + 1)
    stride = _stride(tried)
    axes = new_axes()
    axes.plot(
        counts[::stride], scores[::stride], ".", color=_TRIED_COLOUR, alpha=0.5, label="tried"
    )
    best_so_far = np.fmax.accumulate(scores)
    axes.step(counts, best_so_far, where="post", color=_BEST_COLOUR, label="best so far")
    start_score = report.figures["best_starting_score"]
    if start_score is not None:
        axes.axhline(start_score, color=_START_COLOUR, ls="--", label="best training pose")
    axes.set(xlabel="evaluations", ylabel="score")
    return chart(axes, "Score against evaluations, before any re-scoring.")


def _map(report: Report) -> str:
    axes = new_axes()
    ground = report.space.axes[:, :2]

    def draw(records: Sequence[Record], colour: str, label: str, size: float) -> Any:
        cameras = cameras_of(records)
        spots = (cameras.positions - report.space.origin) @ ground
        axes.plot(*spots.T, "o", color=colour, markersize=size, label=label)
        if records:
            headings = cameras.forward @ ground
            axes.quiver(*spots.T, *headings.T, color=colour, width=size / 1000, scale=22)
        return spots

    tried = shown(report.history)
    draw(report.start, _START_COLOUR, "training poses", 3)
    draw(tried[:: _stride(tried)], _TRIED_COLOUR, "tried", 2)
    best_spots = draw(report.best, _BEST_COLOUR, "best views", 6)
    for rank, spot in enumerate(best_spots, 1):
        axes.annotate(str(rank), spot, (5, 5), textcoords="offset points", weight="bold")
    axes.set_aspect("equal", "datalim")
    axes.margins(0.08)
    return chart(axes, "Where cameras went, seen from above, in the capture's units.")
