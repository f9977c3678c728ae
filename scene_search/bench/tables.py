"""What a bench's runs add up to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from scene_search.bench.runs import RunFigures
from scene_search.geometry.cameras import Array

Table = tuple[list[str], list[list[str]]]  # a head and rows

FIGURES = ("score", "cvir", "mcvir", "seconds", "untrusted", "variety")


class Benchmark:
    """Finished runs.

    Attributes:
        checkpoints: the evaluations at which each run was looked at.
        figures: by name, (strategies, tasks, seeds, checkpoints); NaN where undefined. `score` is
            that of the re-scored winner, and `seconds` count from the end of the warm start.
        starts: (tasks,) the re-scored best training pose.
    """

    def __init__(self, runs: Sequence[RunFigures], budgets: Sequence[int]) -> None:
        self.runs, self.budgets = sorted(runs, key=lambda run: -run["budget"]), list(budgets)
        self.strategies, self.tasks, self.seeds = (
            list(dict.fromkeys(run[axis] for run in runs)) for axis in ("strategy", "task", "seed")
        )
        self.checkpoints = [point["evaluations"] for point in self.runs[0]["curve"]]
        shape = len(self.strategies), len(self.tasks), len(self.seeds), len(self.checkpoints)
        self.figures = {name: np.full(shape, np.nan) for name in FIGURES}
        self.starts = np.full(len(self.tasks), np.nan)
        for run in self.runs:  # a shorter run replaces the start of the longer one's curve
            s, t = self.strategies.index(run["strategy"]), self.tasks.index(run["task"])
            self.starts[t], count = run["start"], len(run["curve"])
            for name, array in self.figures.items():
                array[s, t, self.seeds.index(run["seed"]), :count] = [p[name] for p in run["curve"]]

    @property
    def gains(self) -> Array:
        """Scores from 0 at the best training pose to 1 at the best of any run on the task."""
        scores = self.figures["score"]
        low, high = (f.reduce(scores, axis=(0, 2, 3)) for f in (np.fmin, np.fmax))
        base = np.where(self.starts < high, self.starts, low)[:, None, None]
        span = high[:, None, None] - base
        return np.nan_to_num((scores - base) / np.where(span > 0, span, np.inf))

    def ranks(self, budget: int) -> Array:
        """(strategies, tasks, seeds) from 1, the best. Ties share a rank."""
        scores = self.figures["score"][..., self.checkpoints.index(budget)]
        return stats.rankdata(-np.nan_to_num(scores, nan=-np.inf), axis=0)

    def speedups(self) -> tuple[str, dict[str, tuple[float, float] | None]]:
        """The best of the other strategies, and how much sooner the first reaches its last score.

        For each task: the ratios of evaluations and of seconds, on medians over the seeds. They are
        0 if it never does, and None stands for a task where the other cannot beat the photos.
        """
        rival = 1 + int(self.ranks(self.budgets[-1])[1:].mean(axis=(1, 2)).argmin())
        scores = np.median(np.nan_to_num(self.figures["score"], nan=-np.inf), axis=2)
        seconds, ratios = np.median(self.figures["seconds"], axis=2), dict[str, Any]()
        for t, task in enumerate(self.tasks):
            goal = scores[rival, t, -1]
            reached = np.flatnonzero(scores[0, t] >= goal)
            ratios[task] = None if goal <= self.starts[t] else (0.0, 0.0)
            if ratios[task] and len(reached):
                sooner = seconds[rival, t, -1] / max(seconds[0, t, reached[0]], 1e-9)
                ratios[task] = self.budgets[-1] / self.checkpoints[reached[0]], sooner
        return self.strategies[rival], ratios

    def tables(self) -> dict[str, Table]:
        """By title."""
        tables = {f"Ranking at {b} evaluations": self._ranking(b) for b in self.budgets[::-1]}
        if len(self.strategies) > 1:
            rival, ratios = self.speedups()
            title = f"How much sooner {self.strategies[0]} reaches the final score of {rival}"
            tables[title] = ["Task", "Evaluations", "Wall time"], _speedup_rows(ratios)
        for budget in self.budgets[::-1]:
            at = self.checkpoints.index(budget)
            score, cvir, mcvir = (self.figures[n][..., at].mean(axis=2).T for n in FIGURES[:3])
            tables[f"Mean re-scored winner at {budget} evaluations"] = (
                ["Task", "Training poses", *self.strategies],
                [
                    [task, *(f"{value:.4g}" for value in (start, *row))]
                    for task, start, row in zip(self.tasks, self.starts, score, strict=True)
                ],
            )
            tables[f"Mean CVIR / mCVIR at {budget} evaluations, in percent"] = (
                ["Task", *self.strategies],
                [
                    [task, *(f"{a:+.1f} / {b:+.1f}" for a, b in zip(*pair, strict=True))]
                    for task, *pair in zip(self.tasks, cvir, mcvir, strict=True)
                ],
            )
        return tables

    def markdown(self, count: int | None = None) -> str:
        """The tables, or the first few."""
        sections = []
        for title, (head, rows) in list(self.tables().items())[:count]:
            cells = [[_plain(cell) for cell in row] for row in (head, *rows)]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            cells.insert(1, ["-" * width for width in widths])
            lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells]
            sections.append(f"## {_plain(title)}\n\n" + "\n".join(lines) + "\n")
        return "\n".join(sections)

    def __str__(self) -> str:
        return self.markdown(len(self.budgets) + (len(self.strategies) > 1))

    def _ranking(self, budget: int) -> Table:
        at, ranks = self.checkpoints.index(budget), self.ranks(budget).mean(axis=(1, 2))
        order, gains = np.argsort(ranks, kind="stable"), self.gains[..., at]
        tests = _holm([_paired(gains[order[0]], gains[s]) for s in order[1:]])
        rows = []
        for s, test in zip(order, ["", *(f"{p:.3f}" for p in tests)], strict=True):
            runs = [run for run in self.runs if run["strategy"] == self.strategies[s]]
            own = np.sum([[run["own_seconds"], run["curve"][-1]["seconds"]] for run in runs], 0)
            seconds, untrusted, variety = (self.figures[n][s, ..., at].mean() for n in FIGURES[3:])
            low, high = interval(gains[s])
            rows.append(
                [self.strategies[s], f"{ranks[s]:.2f}"]
                + [f"{gains[s].mean():.2f} ({low:.2f} to {high:.2f})", test, f"{seconds:.2f}"]
                + [f"{own[0] / max(own[1], 1e-9):.0%}", f"{untrusted:.0f}", f"{variety:.1f}"]
                + ["yes" if runs[0]["uses_records"] else "no"]
            )
        head = ["Strategy", "Mean rank", "Gain (95% interval)", "p against the leader", "Seconds"]
        return [*head, "Own share", "Untrusted", "Variety", "Depth and evidence"], rows


def interval(values: Array) -> Array:
    """(2, ...) the 95% bootstrap interval of the mean of (tasks, seeds, ...), resampling both."""
    rng, (tasks, seeds) = np.random.default_rng(0), values.shape[:2]
    picks = (
        rng.integers(tasks, size=(1000, tasks, 1)),
        rng.integers(seeds, size=(1000, tasks, seeds)),
    )
    return np.quantile(values[picks].mean(axis=(1, 2)), [0.025, 0.975], axis=0)


def _paired(first: Array, second: Array) -> float:
    """Wilcoxon's test on the tasks' means, since seeds of one task are not independent of it."""
    differences = (first - second).mean(axis=1) if len(first) > 1 else (first - second)[0]
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0


def _holm(values: Sequence[float]) -> Array:
    order = np.argsort(values)
    adjusted = np.maximum.accumulate(np.array(values)[order] * np.arange(len(values), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def _speedup_rows(ratios: dict[str, tuple[float, float] | None]) -> list[list[str]]:
    if counted := [pair for pair in ratios.values() if pair]:
        ratios = ratios | {"Median of the tasks": tuple(np.median(counted, axis=0))}
    return [
        [task, *(f"{r:.1f}×" if r else "never" for r in pair)]
        if pair
        else [task, "left out: it did not beat the training poses", ""]
        for task, pair in ratios.items()
    ]


def _plain(text: str) -> str:
    return re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(text.split()))
