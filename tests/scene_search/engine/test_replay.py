import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nerf
from scene_search import InputError, Log, Shots, Views, search
from scene_search.cli import main
from scene_search.support.identity import digest

OPTIONS = {"budget": 40, "top": 2}
GAIN = 1.0


def bright(image):
    return GAIN * image.mean()


def cut(path, lines):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:lines]))
    return path.read_bytes()


@pytest.mark.parametrize("gain", [-1, 1.001])
@pytest.mark.parametrize("lines", [9, 30, None])
def test_a_scorer_changed_through_a_constant_is_refused(
    compass, tmp_path, monkeypatch, gain, lines
):
    search(compass, bright, log=tmp_path / "log", **OPTIONS)
    kept = cut(tmp_path / "log", lines)
    monkeypatch.setitem(globals(), "GAIN", gain)
    with pytest.raises(InputError, match="cannot resume .* the scorer or the scene has changed"):
        search(compass, bright, log=Log(tmp_path / "log", resume=True), **OPTIONS)
    assert (tmp_path / "log").read_bytes() == kept


def test_a_change_that_touches_only_the_best_views_is_refused(compass, tmp_path):
    result = search(compass, lambda x: x.mean(), log=tmp_path / "log", **OPTIONS)
    cap = sorted(record.score for record in result.start + result.history)[-2]
    with pytest.raises(InputError, match="has changed"):
        log = Log(tmp_path / "log", resume=True)
        search(compass, lambda x: min(x.mean(), cap), log=log, **OPTIONS)


def test_a_renderer_with_no_id_that_has_changed_is_refused(compass, tmp_path, monkeypatch):
    search(compass, np.mean, log=tmp_path / "log", **OPTIONS)
    render = compass.render
    monkeypatch.setattr(compass, "render", lambda c: Views(c, render(c).color / 2))
    with pytest.raises(InputError, match="has changed"):
        search(compass, np.mean, log=Log(tmp_path / "log", resume=True), **OPTIONS)


def test_a_noisy_scorer_resumes_unless_it_has_changed(compass, tmp_path):
    rng = np.random.default_rng(0)

    def noisy(sign):
        return lambda image: sign * image.mean() + rng.normal(0, 0.01)

    first = search(compass, noisy(1), log=tmp_path / "log", **OPTIONS)
    with pytest.raises(InputError, match="has changed"):
        search(compass, noisy(-1), log=Log(tmp_path / "log", resume=True), **OPTIONS)
    again = search(compass, noisy(1), log=Log(tmp_path / "log", resume=True), **OPTIONS)
    assert again.history == first.history


def test_a_version_1_run_opens_and_resumes(tmp_path):
    tests = Path(__file__).parents[2]
    run = shutil.copytree(tests / "scene_search/data/version_1", tmp_path / "run")
    scene, before = tests / "nerf/data/version_1.scene", Shots.read(run).cameras
    lines = (run / "history.jsonl").read_text().splitlines()
    options = "--scorer numpy:std --strategy grs --budget 8 --starts 2 --top 2 --size 16x12"
    assert (
        main(["search", str(scene), *options.split(), "--trust=0", f"--out={run}", "--resume"]) == 0
    )
    now = (run / "history.jsonl").read_text().splitlines()
    assert now[1:9] == lines[1:9]
    assert np.allclose(Shots.read(run).cameras.poses[0], before.poses[0])
    assert json.loads(now[0])["scene_id"] == nerf.load(scene).id


def test_a_digest_tells_apart_whatever_differs(tmp_path):
    (file := tmp_path / "a").write_text("one")
    parts = [1, 1.0, "1", [1], [[1]], [1, 1], {"1": 1}, str(file), file, None]
    parts += [np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), np.eye(2)[:, 0], np.eye(2)[:, 1]]
    digests = [digest(part) for part in parts]
    file.write_text("other")
    assert len({*digests, digest(file)}) == len(parts) + 1
    with pytest.raises(TypeError, match="plain data"):
        digest(bright)
