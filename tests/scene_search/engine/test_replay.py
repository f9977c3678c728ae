import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import nerf
from scene_search import InputError, Log, Shots, Views, search
from scene_search.cli import main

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
    for kept, replayed in zip(map(json.loads, lines[1:9]), map(json.loads, now[1:9]), strict=True):
        assert np.allclose(kept.pop("transform_matrix"), replayed.pop("transform_matrix"), 0, 1e-12)
        assert kept == replayed
    assert np.allclose(Shots.read(run).cameras.poses[0], before.poses[0])
    assert json.loads(now[0])["scene_id"] == nerf.load(scene).id


@pytest.mark.parametrize(("factor", "same"), [(1 + 1e-15, True), (1 + 1e-6, False)])
@pytest.mark.parametrize("what", ["space", "poses"])
def test_a_log_may_differ_by_another_processors_rounding(compass, tmp_path, what, factor, same):
    path = tmp_path / "log"
    first = search(compass, np.std, log=path, **OPTIONS)
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    numbers = {"space": lines[0]["space"]["ranges"]["x"], "poses": lines[1]["transform_matrix"][0]}
    numbers[what][-1] *= factor
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    with nullcontext() if same else pytest.raises(InputError, match=what):
        again = search(compass, np.std, log=Log(path, resume=True), **OPTIONS)
        assert again.history == first.history
