"""A bench as a tidy CSV file, and as one self-contained page."""

import base64
import csv
import io
from html import escape

import numpy as np
from PIL import Image

from scene_search.bench.runs import VARIETY_OF, RunFigures
from scene_search.bench.statistics import interval
from scene_search.bench.tables import FIGURES, Benchmark, Table
from scene_search.report.html import chart, new_axes, page, picture

_KEY = (
    "Gain runs from 0 at the best training pose to 1 at the best of any run on the task. Bands and "
    "intervals are 95% bootstraps over tasks and seeds. p is Wilcoxon's paired test over tasks, "
    f"with Holm's correction. Variety counts the distinct views among a run's best {VARIETY_OF}."
)


def csv_text(benchmark: Benchmark) -> str:
    """Return `benchmark` as CSV, with a row for each strategy, task, seed and checkpoint."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["strategy", "task", "seed", "evaluations", "start", *FIGURES])
    for index in np.ndindex(benchmark.figures["score"].shape):
        strategy, task, seed, checkpoint = index
        labels = [
            _never_a_formula(benchmark.strategies[strategy]),
            _never_a_formula(benchmark.tasks[task]),
            benchmark.seeds[seed],
            benchmark.checkpoints[checkpoint],
        ]
        numbers = [benchmark.starts[task], *(benchmark.figures[name][index] for name in FIGURES)]
        writer.writerow(labels + ["" if np.isnan(number) else number for number in numbers])
    return text.getvalue()


def _never_a_formula(name: str) -> str:
    """Put a quote before a name that a spreadsheet would otherwise run."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def report_page(benchmark: Benchmark) -> str:
    """Return `benchmark` as an HTML page, with its curves, tables and winners."""
    curves = _curves(benchmark, "evaluations") + _curves(benchmark, "seconds")
    parts = [f"<p>{_KEY}</p>", f'<section class="pair">{curves}</section>']
    parts += [_table(title, table) for title, table in benchmark.tables().items()]
    parts += [_winners(benchmark, task) for task in benchmark.tasks]
    return page("Bench", "".join(parts))


def _curves(benchmark: Benchmark, across: str) -> str:
    """Return a chart of each strategy's mean gain against `evaluations` or `seconds`."""
    axes = new_axes()
    for name, gains, seconds in zip(
        benchmark.strategies, benchmark.gains, benchmark.figures["seconds"], strict=True
    ):
        x = seconds.mean(axis=(0, 1)) if across == "seconds" else benchmark.checkpoints
        label = " " + name.replace("$", r"\$")  # so that it is neither hidden nor read as maths
        (line,) = axes.plot(x, gains.mean(axis=(0, 1)), ".-", label=label)
        low, high = interval(gains)
        axes.fill_between(x, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set(xlabel=across, ylabel="gain")
    return chart(axes, f"The re-scored winner's gain, had the run stopped after so many {across}.")


def _table(title: str, table: Table) -> str:
    rows = _row("th", table.head) + "".join(_row("td", cells) for cells in table.rows)
    return f'<h2>{escape(title)}</h2><div class="wide"><table>{rows}</table></div>'


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}" for cell in cells)


def _winners(benchmark: Benchmark, task: str) -> str:
    """Return a section with the winner of each strategy's median run, the fair one to show."""
    figures = []
    for strategy in benchmark.strategies:
        run = _median_run(benchmark, task, strategy)
        if run is not None:
            image = Image.open(io.BytesIO(base64.b64decode(run["picture"])), formats=["JPEG"])
            figures.append(picture(image, f"{strategy}: {_final_score(run):.4g}"))
    return f"<h2>Winners: {escape(task)}</h2><section>{''.join(figures)}</section>"


def _median_run(benchmark: Benchmark, task: str, strategy: str) -> RunFigures | None:
    """Return the middle one of a strategy's full-length runs that had a winner, if any had."""
    label = (task, strategy, benchmark.budgets[-1])
    runs = [run for run in benchmark.runs if (run["task"], run["strategy"], run["budget"]) == label]
    with_winners = sorted((run for run in runs if run["picture"]), key=_final_score)
    return with_winners[len(with_winners) // 2] if with_winners else None


def _final_score(run: RunFigures) -> float:
    return run["curve"][-1]["score"]
