"""A result as one self-contained page."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
from PIL import Image

from scene_search.engine.evaluation import Record
from scene_search.engine.finalists import cameras_of
from scene_search.engine.replay import strict
from scene_search.engine.result import Result
from scene_search.protocols.views import render
from scene_search.report.html import chart, new_axes, page, picture

_START, _FOUND, _BEST = "#8a94a6", "#3b82c4", "#d1342f"
_MOST_POINTS = 2000  # longer histories are thinned, to keep the page small


def report_page(
    result: Result,
    stills: Sequence[Image.Image],
    overlays: dict[int, Image.Image],
    before: Image.Image | None,
) -> str:
    """HTML with the best views beside the best training view, the scores, and a map.

    Args:
        overlays: by rank, from 1.
    """
    views = _views(result, stills)
    seen = "".join(picture(image, f"View {rank}") for rank, image in overlays.items())
    seen = f"<h2>What the scorer saw</h2><section>{seen}</section>" if seen else ""
    lead = views[:1]
    if before and result.baseline:
        lead.append(_view(before, result.baseline, "Best training view"))
    facts = {name: value for name, value in strict(result.settings).items() if value is not None}
    facts |= {"starting views": len(result.start), "stopped by": result.stopped}
    rates = {"CVIR": result.cvir, "mCVIR": result.mcvir}
    facts |= {f"{n}, before re-scoring": f"{v:+.1f}%" for n, v in rates.items() if v is not None}
    facts |= {f"{phase} time": f"{seconds:.1f} s" for phase, seconds in result.seconds.items()}
    rows = "".join(f"<tr><th>{escape(k)}<td>{escape(str(v))}" for k, v in facts.items())
    others = f"<h2>Other distinct views</h2><section>{''.join(views[1:])}</section>"
    charts = ""
    if result.start or result.history:
        charts = (
            f'<h2>The search</h2><section class="pair">{_scores(result)}{_map(result)}</section>'
        )
    body = f"""<p>{escape(result.summary())}</p>
<section class="pair">{"".join(lead)}</section>
{others if views[1:] else ""}
{seen}
{charts}
<h2>Settings</h2>
<table>{rows}</table>"""
    return page(str(result.settings["scorer"]), body)


def notebook_cell(result: Result) -> str:
    """HTML with the summary and the best views, which leaves the page's own style alone."""
    small = result.cameras.resized(_fitted(result.space.size, 480))
    stills = [Image.fromarray(render(result.renderer, c, still=True).to_uint8()[0]) for c in small]
    return (
        f'<p style="white-space: pre-line">{escape(result.summary())}</p><div style="display: grid;'
        f' grid-template-columns: repeat(auto-fill, minmax(20rem, 1fr))">'
        f"{''.join(_views(result, stills))}</div>"
    )


def _fitted(size: tuple[int, int], longest: int) -> Any:
    return np.ceil(np.multiply(size, min(longest / max(size), 1)))


def _views(result: Result, stills: Sequence[Image.Image]) -> list[str]:
    return [
        _view(still, record, f"View {rank}{' (a training pose)' * result.is_start(record)}")
        for rank, (still, record) in enumerate(zip(stills, result.best, strict=True), 1)
    ]


def _view(still: Image.Image, record: Record, label: str) -> str:
    parts = "".join(f"; {name} {value:.4g}" for name, value in record.parts.items())
    parts += f"; coverage {record.coverage:.0%}" if record.coverage is not None else ""
    parts += f"; confidence {record.subject.confidence:.2f}" if record.subject else ""
    return picture(still, f"{label}: score {record.score:.4g}{parts}")


def _scores(result: Result) -> str:
    shown = [record for record in result.history if record.outcome != "untrusted"]
    axes, every = new_axes(), 1 + len(shown) // _MOST_POINTS
    scores = np.array([r.score if r.outcome == "scored" else np.nan for r in shown], float)
    counts = result.scorer.looks + np.arange(1, len(scores) + 1)
    axes.plot(counts[::every], scores[::every], ".", color=_FOUND, alpha=0.5, label="tried")
    axes.step(counts, np.fmax.accumulate(scores), where="post", color=_BEST, label="best so far")
    if result.best_start:
        axes.axhline(result.best_start.score, color=_START, ls="--", label="best training pose")
    axes.set(xlabel="evaluations", ylabel="score")
    return chart(axes, "Score against evaluations, before any re-scoring.")


def _map(result: Result) -> str:
    axes, level = new_axes(), result.space.axes[:, :2]
    tried = [record for record in result.history if record.outcome != "untrusted"]
    tried = tried[:: 1 + len(tried) // _MOST_POINTS]
    groups = [
        (result.start, _START, "training poses", 0.003),
        (tried, _FOUND, "tried", 0.002),
        (result.best, _BEST, "best views", 0.006),
    ]
    for records, color, label, width in groups:
        cameras = cameras_of(records)
        x, y = ((cameras.positions - result.space.origin) @ level).T
        axes.plot(x, y, "o", color=color, markersize=width * 1000, label=label)
        if records:
            axes.quiver(x, y, *(cameras.forward @ level).T, color=color, width=width, scale=22)
    for rank, spot in enumerate(zip(x, y, strict=True), 1):
        axes.annotate(str(rank), spot, (5, 5), textcoords="offset points", weight="bold")
    axes.set_aspect("equal", "datalim")
    axes.margins(0.08)
    return chart(axes, "Where cameras went, seen from above, in the capture's units.")
