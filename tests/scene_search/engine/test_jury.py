import itertools
import json
import re
from functools import partial

import numpy as np
import pytest

from scene_search import GRS, Criterion, InputError, Verdict, Views, search
from scorers import Function, Require


class Brighter:
    """A scene whose stills are brighter than what a search sees, and large ones more so."""

    def __init__(self, scene):
        self.cameras, self.render = scene.cameras, scene.render

    def still(self, cameras):
        lift = 0.1 if cameras.shape[0] > 12 else 0.05
        return Views(cameras, self.render(cameras).color + lift)


def red(image):
    return image[..., 0].mean()


@pytest.mark.parametrize("options", [{"budget": 200}, {"budget": 16}, {"budget": 60, "raw": True}])
def test_no_delivered_picture_breaks_a_constraint(compass, options):
    scorer = Function(red) + Require(Function(red, name="limit"), at_most=0.7)
    result = search(Brighter(compass), scorer, size=(32, 24), resolution=12, **options)
    delivered = [red(still) for still in result.stills().color]
    assert delivered and 0.4 < max(delivered) <= 0.7
    assert [record.parts["limit"] for record in result.best] == pytest.approx(delivered)
    assert result.evaluations <= options["budget"] and "were left out" in result.summary()


def test_a_constraint_that_no_still_meets_gives_no_view(compass):
    scorer = Function(red) + Require(Function(np.min), at_most=0.04)
    result = search(Brighter(compass), scorer, budget=40)
    assert any(record.outcome == "scored" for record in result.history)
    assert not result.best and result.status == "no_improvement"


@pytest.mark.parametrize("others", [[], [Require(Function(np.max), 0)]])
def test_a_users_own_shortfall_holds_for_stills_too(compass, others):
    class Capped(Criterion):
        def explain(self, views):
            reds = views.color[..., 0].mean(axis=(1, 2))
            return Verdict(reds, shortfall=(reds - 0.7).clip(0))

    stills = search(Brighter(compass), sum(others, Capped()), strategy="grs", budget=120).stills()
    assert len(stills) and max(map(red, stills.color)) <= 0.7


def test_the_headline_is_the_first_views_score_beside_a_like_baseline(compass, tmp_path):
    calls = itertools.count()

    def spiky(image):
        return image.mean() + 100 * (next(calls) == 20)

    result = search(Brighter(compass), spiky, budget=120)
    assert result.cvir > 1000
    assert result.baseline.score == pytest.approx(result.best_start.score + 0.05, abs=0.005)
    figures = f"from {result.baseline.score:.4g} to {result.best[0].score:.4g}"
    assert figures in result.summary() and "CVIR" not in result.summary()
    page = (result.save(tmp_path) / "report.html").read_text()
    assert re.search(r"View 1: score ([\d.]+)", page)[1] == f"{result.best[0].score:.4g}"
    assert f"Best training view: score {result.baseline.score:.4g}" in page


def test_better_stills_alone_are_no_improvement(compass):
    def outward(views):  # best at a training pose, and higher in any still
        return views.cameras.positions[:, 2] + 10 * (views.color.mean(axis=(1, 2, 3)) > 1)

    class Lifted(Brighter):
        def still(self, cameras):
            return Views(cameras, np.full_like(self.render(cameras).color, 1.5))

    result = search(Lifted(compass), outward, budget=60, top=1)
    assert result.status == "no_improvement" and "their best scores 11.5." in result.summary()


def test_notes_reach_the_result_and_its_report(compass, tmp_path):
    scorer = Function(red)
    scorer.notes, compass.notes = ["<b> is unsure."], ["Up was guessed."]
    search(compass, Function(np.std) + Require(scorer, 0), budget=80).save(tmp_path)
    notes = json.loads((tmp_path / "result.json").read_text())["notes"]
    assert notes == ["Up was guessed.", "<b> is unsure."]
    assert "Note: &lt;b&gt; is unsure." in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "spoil", [lambda c: 255 * c, lambda c: (255 * c).astype(int), lambda c: 2 * c - 1]
)
def test_colour_on_another_scale_is_refused(compass, spoil):
    render = compass.render
    compass.render = lambda cameras: spoil(render(cameras).color)
    with pytest.raises(InputError, match="color must run from 0 to 1, or be uint8"):
        search(compass, red, budget=8)


def test_a_lucky_training_pose_does_not_lower_the_baseline(compass):
    plain = search(compass, red, budget=0)
    assert "luck may count" in plain.summary()
    worst = min(plain.start, key=lambda record: record.score).camera

    def spiky(views):
        lucky = [np.allclose(camera.poses, worst.poses, atol=1e-9) for camera in views.cameras]
        return views.color[..., 0].mean(axis=(1, 2)) + 5 * np.array(lucky)

    yaw = plain.space.points(worst)[0, 3]
    result = search(compass, spiky, budget=60, space=plain.space.with_ranges(yaw=(yaw, yaw + 40)))
    assert result.baseline.score == pytest.approx(plain.best_start.score, abs=0.01)
    assert result.status == "no_improvement" and not result.notes


def test_a_constraint_that_takes_one_size_is_checked_at_that(compass):
    def difference(image):
        return np.abs(image - np.full((12, 16, 3), 0.5)).mean()

    scorer = Function(red) + Require(Function(difference), at_most=0.4)
    result = search(compass, scorer, size=(32, 24), resolution=12, budget=80)
    assert result.best and "smaller stills were checked" in result.summary()


def test_a_strategys_files_are_named_without_their_folders(compass, tmp_path):
    def strategy(space, *, seed, prior, other):
        return GRS(space, seed=seed)

    given = partial(strategy, prior=tmp_path / "a.npy", other=str(tmp_path / "b.npy"))
    result = search(compass, red, strategy=given, budget=8)
    assert result.settings["strategy"] == "strategy(prior='a.npy', other='b.npy')"
