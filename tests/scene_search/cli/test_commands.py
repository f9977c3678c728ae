import json
import os
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

import nerf
from scene_search import Shots
from scene_search.cli import main
from scene_search.cli.arguments import parse
from scene_search.io.writers import WRITERS

COMMAND = [sys.executable, "-m", "scene_search.cli"]


def run(*arguments):
    return main([str(argument) for argument in arguments])


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in shown.stdout and "numpy" not in shown.stderr


def test_train_prints_one_object_and_leaves_the_capture_alone(photos, tmp_path, capsys, ticking):
    before, out = sorted(photos.iterdir()), tmp_path / "new" / "a.scene"
    assert run("train", photos, "--out", out, "--seconds", 1, "--holdout", 8, "--json") == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["psnr"] == nerf.load(out).info["psnr"] and figures["held_out"] == 4
    assert run("train", photos, "--out", out, "--seconds", 1, "--resume", out) == 0
    assert nerf.load(out).info["rays"] > figures["rays"]
    assert sorted(photos.iterdir()) == before


def test_search_with_the_users_own_parts_then_render_the_result(scene_file, tmp_path, monkeypatch):
    (tmp_path / "my_parts.py").write_text(
        "from scene_search import PIBS as Mine\ndef blue(image):\n    return image[..., 2].mean()\n"
        "def broken(image):\n    return float('nan')\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    parts = ["--scorer", "my_parts:blue", "--strategy", "my_parts:Mine"]
    assert run("search", scene_file, *parts, "--budget", 20, "--size", "48x32", "--out", "run") == 0
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["evaluations"] == 20 and result["settings"]["strategy"] == "my_parts:Mine"

    assert result["settings"]["specs"]["scorer"] == ["my_parts:blue"]
    assert (
        run("search", scene_file, "--scorer", "my_parts:broken", "--budget", 1, "--out", "no") == 1
    )

    (tmp_path / "again").mkdir()
    (tmp_path / "again" / "frame_0042.png").write_text("from a longer path")
    render = ["render", scene_file, "--cameras", "run/result.json", "--out", "again"]
    assert (run(*render), run(*render, "--overwrite")) == (1, 0)
    for frame, path in zip(result["frames"], sorted(tmp_path.glob("again/*")), strict=True):
        still = np.asarray(Image.open(tmp_path / "run" / frame["file_path"]))
        assert still.shape == (32, 48, 3) and np.array_equal(still, Image.open(path))


def test_a_capture_is_trained_once_then_searched_toured_and_exported(photos, tmp_path, monkeypatch):
    trainings = []

    def train(*args, **options):
        trainings.append(args)
        return nerf.train(*args, **options, rays=600_000)

    monkeypatch.setattr(nerf.loading, "train", train)
    monkeypatch.chdir(tmp_path)
    specs = ["--scorer", "2*numpy:std", "--minimise", "numpy:mean", "--require", "numpy:max>=0.5"]
    assert (
        run("search", photos, *specs, "--budget", 16, "--top", 2, "--size", "45x31", "--out", "run")
        == 0
    )
    frames = json.loads((tmp_path / "run" / "result.json").read_text())["frames"]
    assert frames[0]["parts"].keys() == {"std", "mean", "max"}
    assert run("tour", photos, "run", "--seconds", 1, "--fps", 10, "--out", "film") == 0
    assert len(trainings) == 1
    with av.open("film/tour.mp4") as video:
        pictures = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    still = np.asarray(Image.open("run/view_01.png"), float)
    assert len(pictures) == 10 and np.abs(pictures[0][:31, :45] - still).mean() < 10
    export = ["export", "film", "--to", "nerfstudio", "--out", "path.json"]
    assert (run(*export), run(*export)) == (0, 1)
    assert len(json.loads((tmp_path / "path.json").read_text())["camera_path"]) == 10


def test_no_folder_is_named_in_a_result(scene_file, photos, tmp_path):
    np.save(depth := tmp_path / "depth.npy", np.full((20, 32), 5.0))
    specs = ["--scorer", f"2*match:{photos / 'photo_001.jpg'}", "--require", f"depth:{depth}>=-9"]
    options = ["--size", "32x20", "--budget", 8, "--starts", 2]
    assert run("search", scene_file, *specs, *options, "--out", tmp_path / "run") == 0
    options = ["--resolution", 16, "--budget", 8, "--seeds", 1, "--strategy", "grs", "--only"]
    assert run("bench", scene_file, *specs[:2], *options, "--out", tmp_path / "bench") == 0
    texts = [p.read_bytes() for p in tmp_path.glob("*/**/*.*")]
    assert sum(b"match:photo_001.jpg" in text for text in texts) >= 6
    assert not any(str(tmp_path.parent).encode() in text for text in texts)


@pytest.mark.parametrize("to", ["nerfstudio", "ngp"])
def test_render_takes_another_tools_camera_path(scene, scene_file, tmp_path, to):
    cameras = scene.cameras[:2].resized((48, 30))
    path = Shots(cameras, scene.worlds).export(to, tmp_path / "path.json")
    assert run("render", scene_file, "--cameras", path, "--size", "48x30", "--out", tmp_path) == 0
    frames = [np.asarray(Image.open(path), int) for path in sorted(tmp_path.glob("frame_*"))]
    assert np.abs(frames - scene.still(cameras).to_uint8()).mean() < 0.1


def test_options_may_come_between_the_positional_arguments():
    assert parse(["find", "a.scene", "--out", "run", "a fox"])["text"] == "a fox"
    assert len(parse(["bench", "a.scene", "--seeds", "1", "b.scene"])["scenes"]) == 2
    for wrong in ([], ["a fox", "--picture", "a.png"]):
        with pytest.raises(SystemExit, match="2"):
            parse(["find", "a.scene", "--out", "run", *wrong])


def test_bench_takes_a_users_strategy_and_workers(scene_file, tmp_path, monkeypatch, capsys):
    (tmp_path / "my_way.py").write_text("from scene_search import Pan as Mine\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(os, "environ", os.environ.copy())
    options = ["--scorer", "numpy:std", "--resolution", 16, "--budget", 12, "--seeds", 1]
    assert run("bench", scene_file, "--strategy", "my_way:Mine", *options, "--workers", 1) == 0
    assert "my_way:Mine" in capsys.readouterr().out
    assert len(list(tmp_path.glob("bench/runs/*"))) == 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train nowhere --out a.scene", "nowhere: no such file"),
        ("train . --out a.scene", "no camera poses"),
        ("train . --out taken/result.json", "exists"),
        ("search missing.scene --scorer numpy:mean --out run", "missing.scene: No such file"),
        ("search taken/result.json --scorer numpy:mean --out run", 'no "frames"'),
        ("search SCENE --scorer numpy:mean --out taken", "exists"),
        ("search SCENE --scorer numpy:mean --out taken/result.json", "not a writable folder"),
        ("search SCENE --scorer text: --out run", "prompt is empty"),
        ("search SCENE --scorer numpy:mean --strategy best --out run", "unknown strategy"),
        ("search SCENE --scorer numpy:mean --size 30000x30000 --out run", "limit"),
        ("search SCENE --scorer numpy:nanstd --size 1x1 --zoom 0 --out run", "zoom"),
        ("search SCENE --out run", "give a scorer"),
        ("search SCENE --scorer numpy:mean --require numpy:std --out run", "say how much"),
        ("search SCENE --scorer numpy:mean --up=-y --out run", "only splats"),
        ("export taken --to gltf --out a.gltf", 'no "frames"'),
        ("tour SCENE . --out run", "no result.json"),
        ("bench --strategy best", "unknown strategy"),
        ("render SCENE --cameras x --device cuda:99 --out run", "cannot use device"),
        ("render SCENE --cameras taken/result.json --out run", 'no "frames"'),
    ],
)
def test_bad_input_gives_one_line(scene_file, tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "result.json").write_text("{}")
    assert run(*(scene_file if word == "SCENE" else word for word in arguments.split())) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [p.name for p in tmp_path.rglob("*")] == ["taken", "result.json"]


@pytest.mark.parametrize("name", WRITERS)
def test_every_export_format_is_offered(name):
    assert parse(["export", "run", "--to", name, "--out", "cameras"])["to"] == name
