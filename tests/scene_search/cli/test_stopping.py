"""Commands that are killed, or that meet another run. Each kill comes from inside, at a count."""

import errno
import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import nerf
from nerf import storage
from nerf.fitting.budget import Budget
from scene_search import Shots
from scene_search.cli import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

DOOMED = """
import itertools, os, pkgutil, signal, sys
from scene_search.cli import main
owner, method, count, number = sys.argv[1:5]
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
owner, calls = pkgutil.resolve_name(owner), itertools.count(1)
original = getattr(owner, method)
def doomed(*args, **options):
    if next(calls) == int(count):
        os.kill(os.getpid(), int(number))
    return original(*args, **options)
setattr(owner, method, doomed)
sys.exit(main(sys.argv[5:]))
"""


def run(*arguments):
    return main([str(argument) for argument in arguments])


def killed(how, where, count, *arguments):
    """The status of a command that gets a signal at the `count`-th call of a method."""
    words = [*where.rsplit(".", 1), count, int(how), *arguments]
    return subprocess.run([sys.executable, "-c", DOOMED, *map(str, words)]).returncode


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if not p.name.startswith(".")}


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_stopped_training_is_saved(photos, scene, tmp_path, how):
    how, out = getattr(signal, how), tmp_path / "a.scene"
    status = killed(
        how, "nerf.fitting.budget:Budget.spend", 5, "train", photos, "--out", out, "--seconds=3600"
    )
    assert status == (130 if how == signal.SIGINT else -how)
    assert nerf.load(out).render(scene.cameras[0]).color.std() > 0.01
    assert list(tmp_path.iterdir()) == [out]


def test_a_search_killed_at_several_moments_resumes_to_the_same_result(scene_file, tmp_path):
    arguments = ["search", scene_file, "--scorer", "numpy:std", "--size", "32x20", "--budget", 120]
    assert run(*arguments, "--out", tmp_path / "whole") == 0
    arguments += ["--out", tmp_path / "cut", "--resume"]
    for how, where, count in [
        (signal.SIGKILL, "scene_search.engine.log:Log._extend", 3),
        (signal.SIGTERM, "scene_search.engine.log:Log._extend", 9),
        (signal.SIGKILL, "scene_search.report.folder._saved", 2),
    ]:
        assert killed(how, where, count, *arguments) == -how
    assert run(*arguments[:-1]) == 1
    assert run(*arguments) == 0
    whole, cut = contents(tmp_path / "whole"), contents(tmp_path / "cut")
    assert names(tmp_path / "cut") == sorted(whole)
    assert all(cut[name] == whole[name] for name in whole if name.endswith((".png", ".jsonl")))


def test_an_interrupted_overwrite_leaves_the_old_result_whole(scene_file, tmp_path):
    arguments = ["search", scene_file, "--size", "32x20", "--budget", 24, "--out", tmp_path]
    assert run(*arguments, "--scorer", "numpy:std") == 0
    before, arguments = contents(tmp_path), [*arguments, "--scorer", "numpy:mean"]
    killed(signal.SIGKILL, "scene_search.engine.log:Log._extend", 6, *arguments, "--overwrite")
    after = contents(tmp_path)
    assert len(after.pop("history.next.jsonl").splitlines()) > 28 and after == before
    assert run(*arguments, "--resume") == 0
    after = contents(tmp_path)
    assert after.keys() == before.keys()
    assert json.loads(after["history.jsonl"].splitlines()[0])["scorer"] == "mean"
    assert json.loads(after["result.json"])["settings"]["scorer"] == "mean"


@pytest.fixture
def listing(scene, tmp_path):
    return Shots(scene.cameras[:3].resized((32, 20))).export("transforms", tmp_path / "c.json")


def test_a_killed_tour_keeps_the_old_film_and_can_be_run_again(scene_file, listing, tmp_path):
    out, kill = tmp_path / "film", (signal.SIGKILL, "nerf:Scene.still", 3)
    arguments = ["tour", scene_file, listing, "--seconds", 1, "--out", out]
    assert killed(*kill, *arguments, "--fps", 8) == -signal.SIGKILL
    assert run(*arguments, "--fps", 8) == 0
    before = contents(out)
    assert names(out) == ["tour.json", "tour.mp4"]
    assert killed(*kill, *arguments, "--fps", 12, "--overwrite") == -signal.SIGKILL
    assert contents(out) == before


def test_a_killed_render_goes_on_from_its_frames(scene_file, listing, tmp_path, monkeypatch):
    arguments = ["render", scene_file, "--cameras", listing, "--out", tmp_path / "frames"]
    assert killed(signal.SIGKILL, "nerf:Scene.still", 3, *arguments) == -signal.SIGKILL
    calls, still = [], nerf.Scene.still
    monkeypatch.setattr(nerf.Scene, "still", lambda *a: (calls.append(a), still(*a))[1])
    assert run(*arguments) == 0 and len(calls) == 1
    assert names(tmp_path / "frames") == [f"frame_000{i}.png" for i in range(3)]


def meanwhile(monkeypatch, owner, method, job):
    """Have another thread do `job` at the first call of a method. Returns a list of its result."""
    original, results = getattr(owner, method), []

    def interposed(*args):
        monkeypatch.setattr(owner, method, original)
        with ThreadPoolExecutor(1) as pool:
            results.append(pool.submit(job).result())
        return original(*args)

    monkeypatch.setattr(owner, method, interposed)
    return results


def test_a_second_search_on_a_folder_is_refused(scene_file, tmp_path, monkeypatch, capsys):
    arguments = ["search", scene_file, "--scorer", "numpy:std", "--size", "32x20", "--budget", 16]
    arguments += ["--out", tmp_path, "--overwrite"]
    second = meanwhile(monkeypatch, nerf.Scene, "still", lambda: run(*arguments))
    assert (run(*arguments), second) == (0, [1]) and "another run" in capsys.readouterr().err


@pytest.fixture
def training(photos, tmp_path, ticking):
    return ["train", photos, "--out", tmp_path / "a.scene", "--seconds", 0.2, "--downscale", 4]


def test_a_second_training_of_a_file_is_refused_before_it_starts(training, monkeypatch, capsys):
    second = meanwhile(monkeypatch, Budget, "__enter__", lambda: run(*training))
    assert (run(*training), second) == (0, [1]) and "another run" in capsys.readouterr().err


def test_a_scene_whose_name_was_taken_is_saved_beside_it(training, tmp_path, monkeypatch, capsys):
    meanwhile(monkeypatch, Budget, "__enter__", lambda: (tmp_path / "a.scene").write_text("mine"))
    assert run(*training) == 1 and "a-2.scene" in capsys.readouterr().err
    assert (tmp_path / "a.scene").read_text() == "mine"
    assert not nerf.load(tmp_path / "a-2.scene").info["interrupted"]


def test_a_scene_that_meets_a_full_disk_is_saved_on_another(
    training, tmp_path, tmp_path_factory, monkeypatch, capsys
):
    atomic = storage.atomic

    def full(path):
        if path.parent == tmp_path:
            raise OSError(errno.ENOSPC, "No space left on device")
        return atomic(path)

    monkeypatch.setattr(storage, "atomic", full)
    monkeypatch.setattr(tempfile, "tempdir", str(other := tmp_path_factory.mktemp("disk")))
    assert run(*training) == 1
    (path,) = other.glob("*/a.scene")
    assert str(path) in capsys.readouterr().err and nerf.load(path).info["photos"] == 32


@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
def test_a_killed_bench_leaves_no_workers(tmp_path, how):
    (tmp_path / "slow.py").write_text(
        "import os, threading\ndef Stuck(space, *, seed):\n"
        "    print(os.getpid(), flush=True)\n    threading.Event().wait()\n"
    )
    arguments = [
        "-m",
        "scene_search.cli",
        "bench",
        "--strategy=slow:Stuck",
        "--only",
        "--workers=1",
    ]
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=tmp_path, stdout=subprocess.PIPE
    ) as bench:
        worker = int(bench.stdout.readline())
        bench.send_signal(getattr(signal, how))
        try:
            bench.communicate(timeout=120)  # the pipe stays open for as long as any worker lives
        except subprocess.TimeoutExpired:
            os.kill(worker, signal.SIGKILL)
            raise
    assert bench.returncode == -getattr(signal, how)
