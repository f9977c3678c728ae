import json

import numpy as np
import pytest

import nerf
import scorers
from scene_search import InputError, PoseSpace, Survey, search
from scene_search.cli import main
from scene_search.synthetic import Fair
from scorers.models.owl import Owl
from scorers.models.shared import Runtime
from scorers.things.spheres import outline
from scorers.things.text_query import near_misses


@pytest.fixture(scope="module")
def square():
    return Fair(0, photos=8)


def test_a_thing_is_located_framed_as_ordered_and_indexed_once(square, tmp_path, monkeypatch):
    result = scorers.find(square, "a tree", size=(160, 90), fill=0.5, place=(0.35, 0.5))
    trees = [thing for thing in square.things if thing.name == "tree"]
    assert result.status == "found" and len(result.found) > 1
    for lead in result.found:
        assert any(np.linalg.norm(t.centre - lead.centre) < t.radius for t in trees)
    place, fill = outline(result.cameras[0], result.found[0].centre, result.found[0].radius)
    assert (*place[0], *fill) == pytest.approx((0.35, 0.5, 0.5), abs=0.08)
    at_its_place = square.mask(result.cameras[0], "tree")[0, :, 44:68]
    assert at_its_place.any(axis=1).mean() == pytest.approx(0.5, abs=0.1)  # its true height
    saved = json.loads((result.save(tmp_path) / "result.json").read_text())
    assert (
        saved["found"][0]["confidence"] > 0.5
        and (tmp_path / saved["frames"][0]["overlay_path"]).exists()
    )

    monkeypatch.setattr(Owl, "detect", None)
    still = tmp_path / saved["frames"][0]["file_path"]
    for order, wanted in (
        ({"fill": 0.7}, (*place[0], 0.7)),
        ({"place": (0.6, 0.5)}, (0.6, 0.5, *fill)),
    ):
        more = scorers.find(square, "a tree", like=still, **order)
        (thing,) = more.found
        assert np.allclose(thing.centre, result.found[0].centre) and more.space.size == (160, 90)
        shot = outline(more.cameras[0], thing.centre, thing.radius)
        assert (*shot[0][0], *shot[1]) == pytest.approx(wanted, abs=0.08)
        assert not more.notes
    (note,) = scorers.find(square, "a tree", like=still, fill=0.01).notes
    assert note.startswith("Thing 1 has a fill of") and "not 0.01" in note
    absent = scorers.find(square, "an aeroplane")
    assert (absent.status, absent.best) == ("not_found", [])


def test_exclusion_agrees_with_the_exact_masks(square):
    space = PoseSpace.around(square.cameras, up=square.up, size=(96, 64), zoom=(2, 8))
    survey, cameras = Survey.of(square, space), space.level(square.cameras)[[*range(8)] * 8]
    points = space.points(cameras) + np.random.default_rng(0).normal(0, 0.04, (64, 6)) * (
        0,
        0,
        0,
        1,
        1,
        0,
    )
    points[:, 5] = np.linspace(0, 1, 64)
    views = square.render(cameras := space.cameras(points))
    exclude = scorers.Exclude("a tree", most=5).prepare(survey)
    known = [
        i
        for i, thing in enumerate(square.things)
        if thing.name == "tree"
        and any(np.linalg.norm(thing.centre - x.centre) < thing.radius for x in exclude.things)
    ]
    shown, clear = np.isin(square.labels(cameras), known).mean(axis=(1, 2)), exclude(views) == 1
    assert 5 < clear.sum() < 59 and shown[clear].max() < 0.005 < shown[~clear].mean()


def test_an_exclusion_of_nothing_says_so_in_the_result(square):
    scorer = scorers.Function(np.std) + scorers.Require(scorers.Exclude("an aeroplane", most=1))
    with pytest.warns(UserWarning, match="excludes nothing"):
        result = search(square, scorer, budget=24, size=(32, 20))
    assert result.notes == ["exclude:an aeroplane found no such thing, so it excludes nothing."]


def test_text_keeps_its_objective_on_a_small_budget_and_says_what_it_lacked(square, compass):
    result = search(square, scorers.Text("a tree"), budget=24, starts=1, size=(64, 40), top=1)
    assert result.best[0].parts["framing"] > 0.5 and result.evaluations == 24
    assert "could check only 12 close-ups" in result.notes[0]
    flat = search(compass, scorers.Text("a tree"), budget=1, starts=1)
    assert "similarity alone" in flat.notes[0]


def test_near_misses_change_a_colour_or_drop_a_detail():
    assert "a red bicycle" in near_misses("a blue bicycle")
    assert "a man in a hat" in near_misses("a man in a hat with a dog")


def test_too_small_a_budget_is_explained(square):
    with pytest.raises(InputError, match="Raise the budget"):
        search(square, scorers.Object("a tree"), budget=6)


def test_the_command_finds_a_helmet_in_splats_or_exits_with_3(data, tmp_path, monkeypatch):
    path = data / "splats" / "biker.spz"
    scene = nerf.load(path)
    scene.cameras = scene.cameras[:24:3]  # fewer to index
    monkeypatch.setattr(nerf, "load", lambda *_, **__: scene)
    assert (
        main(["find", str(path), "a helmet", "--size", "64x64", "--out", str(tmp_path / "a")]) == 0
    )
    saved = json.loads((tmp_path / "a" / "result.json").read_text())
    assert saved["frames"][0]["transform_matrix"][1][1] > 0.7
    assert 1.2 < saved["found"][0]["centre"][1] < 1.9 and 0.15 < saved["found"][0]["radius"] < 0.45
    assert main(["find", str(path), "a pizza", "--out", str(tmp_path / "b")]) == 3


def test_the_detector_loses_little_in_bfloat16():
    fair = Fair(0, size=(320, 200))
    image = fair.still(fair.cameras[0]).color
    exact, reduced = (
        Owl("google/owlvit-base-patch32", Runtime.of("cpu", precision)).detect(image, 384)[0]
        for precision in ("float32", "bfloat16")
    )
    assert 0 < np.abs(exact.embeddings - reduced.embeddings).mean() < 0.00037
