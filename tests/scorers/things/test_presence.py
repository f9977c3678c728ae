import numpy as np
import pytest
from scipy.stats import spearmanr

import scorers
from scene_search import PoseSpace, Survey, search


@pytest.fixture(scope="module")
def survey(square):
    space = PoseSpace.around(square.cameras, up=square.up, size=(96, 64), zoom=(2, 8))
    return Survey.of(square, space)


@pytest.fixture(scope="module")
def views(square, survey):
    """From where the photos were taken, turned a little at random, from wide to close."""
    space = survey.space
    points = space.points(space.level(square.cameras)[[*range(8)] * 16])
    points[:, 3:5] += np.random.default_rng(0).normal(0, 0.04, (128, 2))
    points[:, 5] = np.linspace(0, 1, 128)
    return square.render(space.cameras(points))


@pytest.fixture(scope="module")
def trees(square, views):
    """(N, T) the share of each view that each tree fills, for every tree in the scene."""
    labels = square.labels(views.cameras)
    numbers = [i for i, thing in enumerate(square.things) if thing.name == "tree"]
    return np.stack([(labels == number).mean(axis=(1, 2)) for number in numbers], axis=1)


def test_exclusion_agrees_with_the_exact_masks_of_every_tree(survey, views, trees):
    clear = scorers.Exclude("a tree").prepare(survey)(views) == 1
    shown = trees.sum(axis=1)
    assert shown[clear].max() < 0.005
    assert clear[shown == 0].mean() > 0.5  # a sphere is wider than its tree, so some are refused


def test_inclusion_agrees_with_the_exact_masks(survey, views, trees):
    include = scorers.Include("a tree").prepare(survey)
    passed = include(views) >= include.passing
    largest = trees.max(axis=1)
    assert passed.sum() > 10 and largest[passed].min() > 0.01
    assert include(views[largest == 0]).max() < 0.1


def test_counts_agree_with_the_exact_masks(survey, views, trees):
    counts = scorers.Count("a tree").prepare(survey)(views)
    exact = (trees > 0.003).sum(axis=1)
    assert np.ptp(exact) >= 3
    assert spearmanr(counts, exact)[0] > 0.7 and np.abs(counts - exact).mean() < 0.7


def test_a_required_thing_is_in_every_view(square):
    scorer = -scorers.Function(np.std) + scorers.Require(scorers.Include("a tree"))
    result = search(square, scorer, budget=80, size=(96, 64), top=2)
    assert result.status in ("improved", "no_improvement") and not result.found
    assert square.mask(result.cameras, "tree").mean(axis=(1, 2)).min() > 0.01


@pytest.mark.parametrize("kind", [scorers.Include, scorers.Count])
def test_nothing_is_searched_if_a_wanted_thing_is_absent(square, kind):
    result = search(square, np.std + kind("an aeroplane", most=1), budget=40)
    assert (result.status, result.stopped) == ("not_found", "not_found")
    assert not (result.start or result.history or result.best)


def test_an_exclusion_of_nothing_says_so_in_the_result(square):
    scorer = scorers.Function(np.std) + scorers.Require(scorers.Exclude("an aeroplane", most=1))
    with pytest.warns(UserWarning, match="excludes nothing"):
        result = search(square, scorer, budget=24, size=(32, 20))
    assert result.notes == ["exclude:an aeroplane found no such thing, so it excludes nothing."]
