"""A result as one self-contained page."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from scene_search.evaluate import Record
from scene_search.finals import cameras_of
from scene_search.result import Result

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin-top: 2rem }
section { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(14rem, 1fr)) }
section.pair { grid-template-columns: repeat(auto-fit, minmax(min(20rem, 100%), 1fr)) }
p { white-space: pre-line } figure { margin: 0 } figcaption { color: #4a5568; overflow-wrap: anywhere }
img { display: block; width: 100%; max-height: 70vh; object-fit: contain; object-position: left }
th { text-align: left; padding-right: 2rem; font-weight: 600 } td { overflow-wrap: anywhere }
"""
_START, _FOUND, _BEST = "#8a94a6", "#3b82c4", "#d1342f"
_MOST_POINTS = 2000  # longer histories are thinned, to keep the page small


def report_page(result: Result, stills: Sequence[Image.Image], before: Image.Image | None) -> str:
    """HTML with the best views beside the best training view, the scores, and a map."""
    views = [
        _view(still, record, f"View {rank}{' (a training pose)' * result.is_start(record)}")
        for rank, (still, record) in enumerate(zip(stills, result.best, strict=True), 1)
    ]
    lead = views[:1]
    if before and result.best_start:
        lead.append(_view(before, result.best_start, "Best training view"))
    facts = {name: value for name, value in result.settings.items() if value is not None}
    facts |= {"starting views": len(result.start), "stopped by": result.stopped}
    facts |= {f"{phase} time": f"{seconds:.1f} s" for phase, seconds in result.seconds.items()}
    rows = "".join(f"<tr><th>{escape(k)}<td>{escape(str(v))}" for k, v in facts.items())
    title = escape(str(result.settings.get("scorer", "Search")))
    others = f"<h2>Other distinct views</h2><section>{''.join(views[1:])}</section>"
    charts = ""
    if result.start or result.history:
        charts = (
            f'<h2>The search</h2><section class="pair">{_scores(result)}{_map(result)}</section>'
        )
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>scene-search: {title}</title><link rel="icon" href="data:,"><style>{_STYLE}</style>
<h1>{title}</h1>
<p>{escape(result.summary())}</p>
<section class="pair">{"".join(lead)}</section>
{others if views[1:] else ""}
{charts}
<h2>Settings</h2>
<table>{rows}</table>
</html>
"""


def _figure(data: io.BytesIO, kind: str, caption: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
    text = escape(caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def _view(still: Image.Image, record: Record, label: str) -> str:
    small, data = still.copy(), io.BytesIO()
    small.thumbnail((1024, 1024))
    small.save(data, "JPEG", quality=90)
    parts = "".join(f"; {name} {value:.4g}" for name, value in record.parts.items())
    parts += f"; coverage {record.coverage:.0%}" if record.coverage is not None else ""
    parts += f"; confidence {record.subject.confidence:.2f}" if record.subject else ""
    return _figure(data, "jpeg", f"{label}: score {record.score:.4g}{parts}")


def _axes() -> Any:
    axes = Figure(figsize=(5.5, 4), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _chart(axes: Any, caption: str) -> str:
    data = io.BytesIO()
    axes.figure.legend(loc="outside lower center", ncols=3, frameon=False)
    axes.figure.savefig(data, format="svg", metadata={"Date": None})
    return _figure(data, "svg+xml", caption)


def _scores(result: Result) -> str:
    shown = [record for record in result.history if record.outcome != "untrusted"]
    axes, every = _axes(), 1 + len(shown) // _MOST_POINTS
    scores = np.array([r.score if r.outcome == "scored" else np.nan for r in shown], float)
    counts = result.scorer.looks + np.arange(1, len(scores) + 1)
    axes.plot(counts[::every], scores[::every], ".", color=_FOUND, alpha=0.5, label="tried")
    axes.step(counts, np.fmax.accumulate(scores), where="post", color=_BEST, label="best so far")
    if result.best_start:
        axes.axhline(result.best_start.score, color=_START, ls="--", label="best training pose")
    axes.set(xlabel="evaluations", ylabel="score")
    return _chart(axes, "Score against evaluations.")


def _map(result: Result) -> str:
    axes, level = _axes(), result.space.axes[:, :2]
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
    return _chart(axes, "Where cameras went, seen from above, in the capture's units.")
