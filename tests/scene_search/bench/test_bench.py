import csv
import os
import signal
import subprocess
import sys
from concurrent.futures import Executor, Future
from functools import partial
from pathlib import Path
from threading import Timer

import numpy as np
import pytest
from distributed import Client, LocalCluster

from scene_search import EGPS, GRS, Cancelled, InputError, Monitor, Recipe, search
from scene_search.bench import Task, bench, quick, runner
from scene_search.synthetic import Fair

SCENE = Recipe(Fair, 0, photos=12, size=(320, 200))
OPTIONS = {"size": (16, 16), "zoom": (1, 2)}
TASKS = [Task("red", SCENE, quick.red, OPTIONS), Task("=<b>detail", SCENE, quick.detail, OPTIONS)]
SMALL = {"seeds": 2, "budgets": (16, 48)}


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    out = tmp_path_factory.mktemp("bench")
    return bench(TASKS, ["egps", "grs"], out=out, **SMALL), out


@pytest.mark.parametrize("budget", SMALL["budgets"])
def test_a_checkpoint_is_what_a_search_of_that_budget_returns(serial, budget):
    alone = search(SCENE, quick.red, strategy="grs", budget=budget, seed=1, top=1, **OPTIONS)
    at = serial[0].checkpoints.index(budget)
    assert serial[0].figures["score"][1, 0, 1, at] == alone.best[0].score
    assert serial[0].figures["cvir"][1, 0, 1, at] == alone.cvir


def test_the_outputs_are_tidy_and_keep_text_as_text(serial):
    results, out = serial
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    assert len(rows) == 8 * len(results.checkpoints)
    assert {row["task"] for row in rows} == {"red", "'=<b>detail"}
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and page.count("<img") == 2 + 4


def test_ranks_follow_the_scores_of_separate_searches(serial):
    for seed in range(2):
        options = {"budget": 48, "seed": seed, "top": 1} | OPTIONS
        egps, grs = (search(SCENE, quick.detail, strategy=s, **options) for s in ("egps", "grs"))
        expected = [1, 2] if egps.best[0].score > grs.best[0].score else [2, 1]
        assert serial[0].ranks(48)[:, 1, seed].tolist() == expected


def test_the_starting_views_are_scored_once_for_all_runs():
    shown = []

    def watched(views):
        shown.extend(views.cameras)
        return quick.red(views)

    bench([Task("task", SCENE, watched, OPTIONS | {"raw": True})], ["grs"], seeds=3, budgets=[8])
    assert len(shown) == 12 + 3 * 8


def test_adding_or_changing_a_strategy_reruns_nothing_else(serial):
    out = serial[1]
    before = {path: path.stat().st_mtime_ns for path in out.glob("runs/*")}
    for population in (4, 5):
        strategies = {"egps": "egps", "grs": GRS, "new": partial(EGPS, population=population)}
        bench(TASKS, strategies, out=out, **SMALL)
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert len(list(out.glob("runs/*"))) == 8 + 4 + 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_cluster_that_loses_a_worker_gives_the_serial_results(serial, tmp_path):
    def fatal(space, *, seed, mark=str(tmp_path / "killed")):
        if seed == 1 and not Path(mark).exists():
            Path(mark).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return GRS(space, seed=seed)

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        strategies = {"egps": "egps", "grs": fatal}
        shared = bench(TASKS, strategies, executor=client.get_executor(pure=False), **SMALL)
    assert (tmp_path / "killed").exists()
    assert np.array_equal(shared.figures["score"], serial[0].figures["score"])


def test_cancelling_ends_the_wait_for_workers_and_withdraws_their_runs():
    futures = []

    class Busy(Executor):
        def submit(self, *job):
            futures.append(Future())
            return futures[-1]

    def cancel_soon(step):
        Timer(0.2, monitor.cancel).start()

    monitor = Monitor(cancel_soon)
    with monitor.watching(), pytest.raises(Cancelled):
        bench(TASKS, ["grs"], executor=Busy(), **SMALL)
    assert [future.cancelled() for future in futures] == [True] * 4


def test_the_quick_suite_needs_no_torch():
    script = """
import sys
from scene_search.bench import bench, quick_suite
bench(quick_suite([0]), ["scout"], seeds=1, budgets=[8])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


POWER, PATIENCE = 1, 99


def tunable(views):
    return quick.red(views) ** POWER


class Fickle(GRS):
    """Changes its ways late in a run, by a constant of its module."""

    def propose(self, n):
        return super().propose(n) / (2 if self._asked > PATIENCE else 1)


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [(__name__, "POWER", 2), (__name__, "PATIENCE", 25), (runner.__name__, "code_of", str)],
)
def test_a_run_is_repeated_after_any_change(tmp_path, monkeypatch, module, name, value):
    def run(out):
        tasks = [Task("task", SCENE, tunable, OPTIONS)]
        return bench(tasks, {"mine": Fickle}, seeds=1, budgets=[48], out=out).runs[0]

    first = run(tmp_path)
    assert run(tmp_path) == first
    monkeypatch.setitem(globals() if module == __name__ else vars(runner), name, value)
    again = run(tmp_path)
    assert again["own_seconds"] != first["own_seconds"]
    assert [p["score"] for p in again["curve"]] == [p["score"] for p in run(None)["curve"]]


def test_a_damaged_run_is_repeated(tmp_path):
    first = bench(TASKS[:1], ["grs"], out=tmp_path, **SMALL)
    for path, length in zip(tmp_path.glob("runs/*"), (100, 20_000), strict=True):
        path.write_bytes(path.read_bytes()[:length])
    again = bench(TASKS[:1], ["grs"], out=tmp_path, **SMALL)
    assert np.array_equal(again.figures["score"], first.figures["score"])
    assert min(path.stat().st_size for path in tmp_path.glob("runs/*")) > 20_000


def test_other_results_are_not_replaced(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="another folder"):
        bench(TASKS, ["grs"], out=tmp_path)


def test_names_must_differ():
    with pytest.raises(InputError, match="same name, 'red'"):
        bench([TASKS[0]] * 2, ["grs"])
