import csv
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

from scene_search import EGPS, GRS, InputError, Recipe, search
from scene_search.bench import Task, bench, quick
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
    assert np.allclose(results.ranks(48).sum(axis=0), 3)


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


def test_the_quick_suite_needs_no_torch():
    script = """
import sys
from scene_search.bench import bench, quick_suite
bench(quick_suite([0]), ["scout"], seeds=1, budgets=[8])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_lambdas_on_one_line_or_with_other_defaults_are_told_apart():
    kinds = [lambda s, seed: GRS(s), lambda s, seed: EGPS(s)]
    kinds += [lambda s, *, seed, k=k: EGPS(s, population=k) for k in (4, 5)]
    assert len({Recipe(kind).key for kind in kinds}) == 4


def test_other_results_are_not_replaced(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="another folder"):
        bench(TASKS, ["grs"], out=tmp_path)


def test_names_must_differ():
    with pytest.raises(InputError, match="same name"):
        bench([TASKS[0]] * 2, ["grs"])
