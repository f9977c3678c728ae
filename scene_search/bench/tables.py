"""What a bench's runs add up to."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from scene_search.bench.runs import RunFigures
from scene_search.bench.statistics import holm, interval, paired_p_value
from scene_search.geometry.cameras import Array

FIGURES = ("score", "cvir", "mcvir", "seconds", "untrusted", "variety")

_LEAST_SECONDS = 1e-9  # keeps a divisor off zero
_RANKING_HEAD = (
    "Strategy",
    "Mean rank",
    "Gain (95% interval)",
    "p against the leader",
    "Seconds",
    "Own share",
    "Untrusted",
    "Variety",
    "Depth and evidence",
)


class Table(NamedTuple):
    """The text of a table's cells."""

    head: list[str]
    rows: list[list[str]]


class Speedup(NamedTuple):
    """How many times sooner one strategy reaches another's final score. Both are 0 for never."""

    evaluations: float
    seconds: float


class Benchmark:
    """The finished runs of a bench, and their statistics.

    Args:
        runs: the figures of each, with its `strategy`, `task`, `seed` and `budget`.
        budgets: the evaluations at which strategies are ranked, in ascending order.

    Attributes:
        runs: those runs, longest first.
        strategies: their names, in the order of the runs. So are `tasks` and `seeds`.
        checkpoints: the evaluations at which each run was looked at.
        figures: by name, (strategies, tasks, seeds, checkpoints); NaN where undefined. `score` is
            that of the re-scored winner, and `seconds` count from the end of the warm start.
        starts: (tasks,) the re-scored best training pose.
    """

    def __init__(self, runs: Sequence[RunFigures], budgets: Sequence[int]) -> None:
        self.runs = sorted(runs, key=lambda run: -run["budget"])
        self.budgets = list(budgets)
        self.strategies = _distinct(runs, "strategy")
        self.tasks = _distinct(runs, "task")
        self.seeds = _distinct(runs, "seed")
        self.checkpoints = [point["evaluations"] for point in self.runs[0]["curve"]]
        shape = (len(self.strategies), len(self.tasks), len(self.seeds), len(self.checkpoints))
        self.figures = {name: np.full(shape, np.nan) for name in FIGURES}
        self.starts = np.full(len(self.tasks), np.nan)
        for run in self.runs:  # so a shorter run replaces the start of a longer one's curve
            self._enter(run)

    def _enter(self, run: RunFigures) -> None:
        strategy = self.strategies.index(run["strategy"])
        task = self.tasks.index(run["task"])
        seed = self.seeds.index(run["seed"])
        curve = run["curve"]
        self.starts[task] = run["start"]
        for name, array in self.figures.items():
            array[strategy, task, seed, : len(curve)] = [point[name] for point in curve]

    @property
    def gains(self) -> Array:
        """The scores, from 0 at the best training pose to 1 at the best of any run on the task.

        They have the shape of `figures`. If no run beat the training poses, 0 is the worst score
        instead. A run with no winner has a gain of 0.
        """
        scores = self.figures["score"]
        worst = np.fmin.reduce(scores, axis=(0, 2, 3))
        best = np.fmax.reduce(scores, axis=(0, 2, 3))
        zero = np.where(self.starts < best, self.starts, worst)[:, None, None]
        span = best[:, None, None] - zero
        return np.nan_to_num((scores - zero) / np.where(span > 0, span, np.inf))

    def ranks(self, budget: int) -> Array:
        """Return (strategies, tasks, seeds) ranks by the score at `budget`, with 1 for the best.

        Ties share the mean of their ranks, and a run with no winner comes last.
        """
        scores = np.nan_to_num(self._figure_at("score", budget), nan=-np.inf)
        return stats.rankdata(-scores, axis=0)

    def speedups(self) -> tuple[str, dict[str, Speedup | None]]:
        """Measure how much sooner the first strategy reaches the final score of its best rival.

        Scores and seconds are medians over the seeds.

        Returns:
            The name of the rival, which has the best mean rank among the others; and the speed-up
            on each task, or None if the rival did not beat the training poses there.
        """
        mean_ranks = self.ranks(self.budgets[-1]).mean(axis=(1, 2))
        rival = 1 + int(mean_ranks[1:].argmin())
        by_task = {name: self._speedup(rival, task) for task, name in enumerate(self.tasks)}
        return self.strategies[rival], by_task

    def _speedup(self, rival: int, task: int) -> Speedup | None:
        scores = np.median(np.nan_to_num(self.figures["score"][:, task], nan=-np.inf), axis=1)
        seconds = np.median(self.figures["seconds"][:, task], axis=1)
        goal = scores[rival, -1]
        if goal <= self.starts[task]:
            return None
        reached = np.flatnonzero(scores[0] >= goal)
        if not len(reached):
            return Speedup(0.0, 0.0)
        first = reached[0]
        return Speedup(
            evaluations=self.budgets[-1] / self.checkpoints[first],
            seconds=seconds[rival, -1] / max(seconds[0, first], _LEAST_SECONDS),
        )

    def tables(self) -> dict[str, Table]:
        """Return every table by its title: rankings, speed-ups, and then the means on each task."""
        tables = self._summary_tables()
        for budget in reversed(self.budgets):
            tables[f"Mean re-scored winner at {budget} evaluations"] = self._score_table(budget)
            title = f"Mean CVIR / mCVIR at {budget} evaluations, in percent"
            tables[title] = self._cvir_table(budget)
        return tables

    def markdown(self, count: int | None = None) -> str:
        """Return the tables as Markdown: all of them, or the first `count`."""
        first_few = list(self.tables().items())[:count]
        return _markdown(dict(first_few))

    def __str__(self) -> str:
        return _markdown(self._summary_tables())

    def _figure_at(self, name: str, budget: int) -> Array:
        """Return (strategies, tasks, seeds) one figure at one checkpoint."""
        return self.figures[name][..., self.checkpoints.index(budget)]

    def _summary_tables(self) -> dict[str, Table]:
        tables = {}
        for budget in reversed(self.budgets):
            tables[f"Ranking at {budget} evaluations"] = self._ranking_table(budget)
        if len(self.strategies) > 1:
            rival, speedups = self.speedups()
            title = f"How much sooner {self.strategies[0]} reaches the final score of {rival}"
            tables[title] = _speedup_table(speedups)
        return tables

    def _ranking_table(self, budget: int) -> Table:
        mean_ranks = self.ranks(budget).mean(axis=(1, 2))
        gains = self.gains[..., self.checkpoints.index(budget)]
        leader, *others = np.argsort(mean_ranks, kind="stable")
        p_values = holm([paired_p_value(gains[leader], gains[other]) for other in others])
        p_cells = {other: f"{p:.3f}" for other, p in zip(others, p_values, strict=True)}
        rows = []
        for strategy in (leader, *others):
            name = self.strategies[strategy]
            runs = [run for run in self.runs if run["strategy"] == name]
            low, high = interval(gains[strategy])
            rows.append(
                [
                    name,
                    f"{mean_ranks[strategy]:.2f}",
                    f"{gains[strategy].mean():.2f} ({low:.2f} to {high:.2f})",
                    p_cells.get(strategy, ""),
                    f"{self._figure_at('seconds', budget)[strategy].mean():.2f}",
                    f"{_own_share(runs):.0%}",
                    f"{self._figure_at('untrusted', budget)[strategy].mean():.0f}",
                    f"{self._figure_at('variety', budget)[strategy].mean():.1f}",
                    "yes" if runs[0]["uses_records"] else "no",
                ]
            )
        return Table(list(_RANKING_HEAD), rows)

    def _score_table(self, budget: int) -> Table:
        scores = self._figure_at("score", budget).mean(axis=2)
        rows = []
        for task, name in enumerate(self.tasks):
            values = [self.starts[task], *scores[:, task]]
            rows.append([name, *(f"{value:.4g}" for value in values)])
        return Table(["Task", "Training poses", *self.strategies], rows)

    def _cvir_table(self, budget: int) -> Table:
        cvirs = self._figure_at("cvir", budget).mean(axis=2)
        mcvirs = self._figure_at("mcvir", budget).mean(axis=2)
        rows = []
        for task, name in enumerate(self.tasks):
            pairs = zip(cvirs[:, task], mcvirs[:, task], strict=True)
            rows.append([name, *(f"{cvir:+.1f} / {mcvir:+.1f}" for cvir, mcvir in pairs)])
        return Table(["Task", *self.strategies], rows)


def _distinct(runs: Sequence[RunFigures], key: str) -> list[Any]:
    """Return the values that runs have for a key, in the order in which they first appear."""
    return list(dict.fromkeys(run[key] for run in runs))


def _own_share(runs: Sequence[RunFigures]) -> float:
    """Return the share of the time of some runs that was not spent on evaluating views."""
    own = sum(run["own_seconds"] for run in runs)
    total = sum(run["curve"][-1]["seconds"] for run in runs)
    return own / max(total, _LEAST_SECONDS)


def _speedup_table(speedups: dict[str, Speedup | None]) -> Table:
    rows = [_speedup_row(task, speedup) for task, speedup in speedups.items()]
    counted = [speedup for speedup in speedups.values() if speedup is not None]
    if counted:
        evaluations, seconds = np.median(counted, axis=0)
        rows.append(_speedup_row("Median of the tasks", Speedup(evaluations, seconds)))
    return Table(["Task", "Evaluations", "Wall time"], rows)


def _speedup_row(label: str, speedup: Speedup | None) -> list[str]:
    if speedup is None:
        return [label, "left out: it did not beat the training poses", ""]
    return [label, *(f"{ratio:.1f}×" if ratio else "never" for ratio in speedup)]


def _markdown(tables: dict[str, Table]) -> str:
    sections = []
    for title, table in tables.items():
        cells = [[_escaped(cell) for cell in row] for row in (table.head, *table.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = [f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |\n" for row in cells]
        sections.append(f"## {_escaped(title)}\n\n{''.join(lines)}")
    return "\n".join(sections)


def _escaped(text: str) -> str:
    """Return text on one line, and with nothing that Markdown would take for markup."""
    one_line = " ".join(text.split())
    return re.sub(r"([\\|<>\[\]*`&])", r"\\\1", one_line)
