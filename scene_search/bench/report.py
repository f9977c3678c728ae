"""A bench as a tidy CSV file, and as one self-contained page."""

from __future__ import annotations

import base64
import csv
import io
from html import escape

import numpy as np
from PIL import Image

from scene_search.bench.runs import VARIETY_OF
from scene_search.bench.tables import FIGURES, Benchmark, Table, interval
from scene_search.report.html import chart, new_axes, page, picture

_KEY = (
    "Gain runs from 0 at the best training pose to 1 at the best of any run on the task. Bands and "
    "intervals are 95% bootstraps over tasks and seeds. p is Wilcoxon's paired test over tasks, "
    f"with Holm's correction. Variety counts the distinct views among a run's best {VARIETY_OF}."
)


def csv_text(benchmark: Benchmark) -> str:
    """A row for each strategy, task, seed and checkpoint."""
    text, figures = io.StringIO(), benchmark.figures
    writer = csv.writer(text)
    writer.writerow(["strategy", "task", "seed", "evaluations", "start", *FIGURES])
    for at in np.ndindex(figures["score"].shape):
        s, t, seed, c = at
        names = benchmark.strategies[s], benchmark.tasks[t]
        numbers = benchmark.starts[t], *(figures[name][at] for name in FIGURES)
        writer.writerow(
            [f"'{n}" if n.lstrip().startswith(tuple("=+-@")) else n for n in names]  # no formulas
            + [benchmark.seeds[seed], benchmark.checkpoints[c]]
            + ["" if np.isnan(number) else number for number in numbers]
        )
    return text.getvalue()


def report_page(benchmark: Benchmark) -> str:
    body = f'<p>{_KEY}</p><section class="pair">{_curves(benchmark, "evaluations")}'
    body += f"{_curves(benchmark, 'seconds')}</section>"
    body += "".join(_table(title, table) for title, table in benchmark.tables().items())
    for task in benchmark.tasks:
        body += f"<h2>Winners: {escape(task)}</h2><section>{_winners(benchmark, task)}</section>"
    return page("Bench", body)


def _curves(benchmark: Benchmark, across: str) -> str:
    axes = new_axes()
    for name, gains, seconds in zip(
        benchmark.strategies, benchmark.gains, benchmark.figures["seconds"], strict=True
    ):
        x = seconds.mean(axis=(0, 1)) if across == "seconds" else benchmark.checkpoints
        label = " " + name.replace("$", r"\$")  # so that it is neither hidden nor read as maths
        (line,) = axes.plot(x, gains.mean(axis=(0, 1)), ".-", label=label)
        axes.fill_between(x, *interval(gains), color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set(xlabel=across, ylabel="gain")
    return chart(axes, f"The re-scored winner's gain, had the run stopped after so many {across}.")


def _table(title: str, table: Table) -> str:
    head = "".join(f"<th>{escape(cell)}" for cell in table[0])
    rows = "".join("<tr>" + "".join(f"<td>{escape(cell)}" for cell in row) for row in table[1])
    return f'<h2>{escape(title)}</h2><div class="wide"><table><tr>{head}{rows}</table></div>'


def _winners(benchmark: Benchmark, task: str) -> str:
    """Each strategy's median run, which is the fair one to show."""
    figures = []
    for name in benchmark.strategies:
        wanted = task, name, benchmark.budgets[-1]
        runs = [r for r in benchmark.runs if (r["task"], r["strategy"], r["budget"]) == wanted]
        if runs := sorted((r for r in runs if r["picture"]), key=lambda r: r["curve"][-1]["score"]):
            run = runs[len(runs) // 2]
            image = Image.open(io.BytesIO(base64.b64decode(run["picture"])), formats=["JPEG"])
            figures.append(picture(image, f"{name}: {run['curve'][-1]['score']:.4g}"))
    return "".join(figures)
