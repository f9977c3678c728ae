"""The bench's statistics on hand-made runs, against values that are worked out independently."""

import csv
import re

import numpy as np
import pytest

from scene_search.bench import Benchmark
from scene_search.bench.report import csv_text

LEFT_OUT = "left out: it did not beat the training poses"


def run(strategy, scores, task="task", seed=0, start=0.0, own_seconds=0.0, **figures):
    """Return a run with checkpoints at 10, 20... evaluations. Other figures are 1 unless given."""
    curve = []
    for i, score in enumerate(scores):
        point = dict.fromkeys(["cvir", "mcvir", "seconds", "untrusted", "variety"], 1.0)
        point |= {name: values[i] for name, values in figures.items()}
        curve.append(point | {"evaluations": 10 * (i + 1), "score": score})
    return {
        "strategy": strategy,
        "task": task,
        "seed": seed,
        "budget": 10 * len(scores),
        "start": start,
        "curve": curve,
        "own_seconds": own_seconds,
        "uses_records": strategy == "scout",
        "picture": None,
    }


def column(benchmark, heading, budget):
    """Return a column of a ranking table, as (strategy, cell) from the top down."""
    head, rows = benchmark.tables()[f"Ranking at {budget} evaluations"]
    return [(row[0], row[head.index(heading)]) for row in rows]


def test_ties_share_a_rank_and_a_run_with_no_winner_comes_last():
    first_seed = {"a": [9, -5], "b": [8, 3], "c": [7, 3], "d": [6, None]}
    second_seed = {"a": [9, None], "b": [8, 1], "c": [7, 2], "d": [6, None]}
    runs = [run(name, scores, seed=0) for name, scores in first_seed.items()]
    runs += [run(name, scores, seed=1) for name, scores in second_seed.items()]
    benchmark = Benchmark(runs, [10, 20])
    assert benchmark.ranks(10)[:, 0].tolist() == [[1, 1], [2, 2], [3, 3], [4, 4]]
    assert benchmark.ranks(20)[:, 0].tolist() == [[3, 3.5], [1.5, 2], [1.5, 1], [4, 3.5]]
    mean_ranks = [("c", "1.25"), ("b", "1.75"), ("a", "3.25"), ("d", "3.75")]
    assert column(benchmark, "Mean rank", 20) == mean_ranks


@pytest.mark.parametrize(
    ("start", "a", "b", "gains"),
    [
        (2, [3, 6], [1, 4], [[0.25, 1], [-0.25, 0.5]]),
        (2, [10, 6], [None, 4], [[1, 0.5], [0, 0.25]]),
        (9, [3, 5], [1, 2], [[0.5, 1], [0, 0.25]]),
        (5, [3, 5], [1, 2], [[0.5, 1], [0, 0.25]]),
        (None, [3, 5], [1, 2], [[0.5, 1], [0, 0.25]]),
        (4, [4, 4], [4, 4], [[0, 0], [0, 0]]),
    ],
    ids=["plain", "early best and failure", "unbeaten", "equalled", "no start", "all equal"],
)
def test_gains_run_from_the_training_poses_to_the_best_on_the_task(start, a, b, gains):
    runs = [run("a", a, start=start), run("b", b, start=start)]
    runs += [run(name, [-100, 100], task="on another scale", start=-50) for name in "ab"]
    assert Benchmark(runs, [20]).gains[:, 0, 0].tolist() == gains


@pytest.mark.parametrize(
    ("task_effects", "seed_effects"),
    [
        (np.linspace(0, 1, 30), np.zeros(4)),
        (np.zeros(1), np.linspace(0, 1, 30)),
        (np.linspace(0, 1, 12), np.linspace(0, 3, 5)),
    ],
    ids=["tasks differ", "seeds differ", "both differ"],
)
def test_the_interval_is_the_95_percent_one_of_a_two_stage_bootstrap(task_effects, seed_effects):
    """Its mean is nearly normal, with the variance that is between plus that within the tasks."""
    # Each task's best is 1, so gains equal scores. They are large, since the table rounds them.
    scores = -100 * np.add.outer(task_effects, seed_effects)
    runs = [
        run("a", [1, score], task=f"task {task}", seed=seed)
        for (task, seed), score in np.ndenumerate(scores)
    ]
    ((_, cell),) = column(Benchmark(runs, [20]), "Gain (95% interval)", 20)
    mean, low, high = map(float, re.fullmatch(r"(\S+) \((\S+) to (\S+)\)", cell).groups())

    variance = task_effects.var() / len(task_effects) + seed_effects.var() / scores.size
    half_width = 100 * 1.96 * np.sqrt(variance)
    assert mean == pytest.approx(scores.mean(), abs=0.005)
    # A thousand resamples leave about 3% of noise. A 90% interval would be 16% narrower.
    assert (high - low) / 2 == pytest.approx(half_width, rel=0.08)
    assert (high + low) / 2 == pytest.approx(mean, abs=0.08 * half_width)


def test_p_is_wilcoxons_over_tasks_with_holms_correction():
    """Six pairs have 64 patterns of signs, of which 1, 2 and 3 have a rank sum up to 0, 1 and 2."""
    behind_by = {
        "always": np.array([1, 2, 3, 4, 5, 6]) * 0.01,  # p = 2 * 1 / 64, which is tripled
        "leader": np.zeros(6),
        "far": np.array([-1, 2, 3, 4, 5, 6]) * 0.05,  # p = 2 * 2 / 64, which is doubled
        "near": np.array([1, -2, 3, 4, 5, 6]) * 0.001,  # p = 2 * 3 / 64, which is raised to that
    }
    runs = [
        run(name, [1, 0.5 - gap], task=f"task {task}", seed=seed)
        for name, gaps in behind_by.items()
        for task, gap in enumerate(gaps)
        for seed in range(2)  # which are not more evidence
    ]
    expected = [("leader", ""), ("near", "0.125"), ("always", "0.094"), ("far", "0.125")]
    assert column(Benchmark(runs, [20]), "p against the leader", 20) == expected


def test_one_task_is_tested_over_its_seeds_and_no_p_exceeds_one():
    runs = []
    for seed in range(7):
        runs += [run(name, [10], seed=seed) for name in ("leader", "twin", "triplet")]
        runs.append(run("worse", [seed], seed=seed))
    cells = dict(column(Benchmark(runs, [10]), "p against the leader", 10))
    assert cells == {"leader": "", "twin": "1.000", "triplet": "1.000", "worse": "0.047"}  # 6 / 128


def test_the_other_columns_are_means_over_the_runs():
    figures = [
        {"own_seconds": 1, "seconds": [1, 4], "untrusted": [2, 50], "variety": [3, 20]},
        {"own_seconds": 3, "seconds": [2, 6], "untrusted": [6, 70], "variety": [4, 20]},
    ]
    runs = [run("scout", [2, 2], seed=seed, **each) for seed, each in enumerate(figures)]
    runs += [run("grs", [1, 1], seed=seed) for seed in range(2)]
    head, rows = Benchmark(runs, [10, 20]).tables()["Ranking at 10 evaluations"]
    assert head[4:] == ["Seconds", "Own share", "Untrusted", "Variety", "Depth and evidence"]
    assert rows[0][4:] == ["1.50", "40%", "4", "3.5", "yes"]
    assert rows[1][4:] == ["1.00", "0%", "1", "1.0", "no"]


def test_each_tasks_means_are_over_its_seeds():
    runs = [
        run("a", [1, 0], "x", seed=0, start=0.5, cvir=[10, 0], mcvir=[-1, 0]),
        run("a", [2, 0], "x", seed=1, start=0.5, cvir=[20, 0], mcvir=[-4, 0]),
        run("a", [5, 0], "y", seed=0, start=3),
        run("a", [9, 0], "y", seed=1, start=3),
    ]
    tables = Benchmark(runs, [10, 20]).tables()
    scores = tables["Mean re-scored winner at 10 evaluations"]
    assert scores == (["Task", "Training poses", "a"], [["x", "0.5", "1.5"], ["y", "3", "7"]])
    ratios = tables["Mean CVIR / mCVIR at 10 evaluations, in percent"]
    assert ratios.rows == [["x", "+15.0 / -2.5"], ["y", "+1.0 / +1.0"]]


def test_speedups_are_reached_or_never_or_left_out():
    curves = {  # each task's start, our scores, and the rival's final score
        "at once": (0, [6, 7, 8, 9], 5),
        "equalled": (0, [1, 5, 5, 9], 5),
        "never": (0, [1, 2, 3, 4], 5),
        "photos were best": (5, [9, 9, 9, 9], 5),
    }
    runs = []
    for task, (start, ours, final) in curves.items():
        runs.append(run("ours", ours, task, start=start, seconds=[2, 4, 6, 8]))
        runs.append(run("good early", [9, 9, 9, 0], task, start=start))
        runs.append(run("rival", [0, 0, 0, final], task, start=start, seconds=[1, 2, 3, 12]))
    benchmark = Benchmark(runs, [10, 40])
    expected = {"at once": (4, 6), "equalled": (2, 3), "never": (0, 0), "photos were best": None}
    assert benchmark.speedups() == ("rival", expected)
    assert benchmark.tables()["How much sooner ours reaches the final score of rival"].rows == [
        ["at once", "4.0×", "6.0×"],
        ["equalled", "2.0×", "3.0×"],
        ["never", "never", "never"],
        ["photos were best", LEFT_OUT, ""],
        ["Median of the tasks", "2.0×", "3.0×"],
    ]


def test_the_overall_speedup_is_a_median_that_counts_never_as_zero():
    ours = {"a": [5, 5, 5, 5], "b": [0, 0, 0, 5], "c": [0, 0, 0, 0]}
    runs = [run("ours", scores, task) for task, scores in ours.items()]
    runs += [run("rival", [5, 5, 5, 5], task) for task in ours]
    table = Benchmark(runs, [40]).tables()["How much sooner ours reaches the final score of rival"]
    assert table.rows[-1] == ["Median of the tasks", "1.0×", "1.0×"]


def test_speedups_compare_medians_over_the_seeds():
    runs = [
        run("ours", [100, 100, 100], seed=0, seconds=[1, 2, 3]),
        run("ours", [1, 6, 6], seed=1, seconds=[1, 4, 5]),
        run("ours", [None, None, 1], seed=2, seconds=[1, 90, 99]),
        run("rival", [0, 0, 4], seed=0, seconds=[1, 1, 8]),
        run("rival", [0, 0, 5], seed=1, seconds=[1, 1, 10]),
        run("rival", [0, 0, 900], seed=2, seconds=[1, 1, 99]),
    ]
    assert Benchmark(runs, [30]).speedups() == ("rival", {"task": (30 / 20, 10 / 4)})


@pytest.mark.parametrize("order", [1, -1], ids=["shorter first", "longer first"])
def test_a_shorter_run_replaces_the_start_of_a_longer_one(order):
    shorter = run("planner", [5, None], seconds=[7, 8])
    longer = run("planner", [1, 2, 3, 4], seconds=[1, 2, 3, 4])
    benchmark = Benchmark([shorter, longer][::order], [20, 40])
    assert benchmark.checkpoints == [10, 20, 30, 40]
    assert np.array_equal(benchmark.figures["score"][0, 0, 0], [5, np.nan, 3, 4], equal_nan=True)
    assert benchmark.figures["seconds"][0, 0, 0].tolist() == [7, 8, 3, 4]


def test_the_csv_has_each_runs_own_numbers():
    figures = {"cvir": [None, 2.5], "mcvir": [3, 4], "seconds": [5, 6], "untrusted": [7, 8]}
    runs = [
        run("a", [None, 1 / 3], "x", seed=7, start=0.25, variety=[9, 10], **figures),
        run("a", [11, 12], "y", seed=7, start=None),
        run("b", [13, 14], "x", seed=7, start=0.25),
        run("b", [15, 16], "y", seed=7, start=None),
    ]
    head, *rows = csv.reader(csv_text(Benchmark(runs, [20])).splitlines())
    assert head[:5] == ["strategy", "task", "seed", "evaluations", "start"]
    assert head[5:] == ["score", "cvir", "mcvir", "seconds", "untrusted", "variety"]
    assert rows[0] == ["a", "x", "7", "10", "0.25", "", "", "3.0", "5.0", "7.0", "9.0"]
    assert rows[1] == ["a", "x", "7", "20", "0.25", str(1 / 3), "2.5", "4.0", "6.0", "8.0", "10.0"]
    assert [row[:6] for row in rows[2:]] == [
        ["a", "y", "7", "10", "", "11.0"],
        ["a", "y", "7", "20", "", "12.0"],
        ["b", "x", "7", "10", "0.25", "13.0"],
        ["b", "x", "7", "20", "0.25", "14.0"],
        ["b", "y", "7", "10", "", "15.0"],
        ["b", "y", "7", "20", "", "16.0"],
    ]
