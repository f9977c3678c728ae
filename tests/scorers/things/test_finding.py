import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nerf
import scorers
from scene_search import Cancelled, InputError, Monitor, Survey, search
from scene_search.cli import main
from scene_search.synthetic import Fair, portrait
from scorers.models.owl import Owl
from scorers.models.shared import Runtime, shared
from scorers.things.index import index_of
from scorers.things.spheres import outline


@pytest.fixture(scope="module")
def trees(square):
    return scorers.find(square, "a tree", size=(160, 90), fill=0.5, place=(0.35, 0.5))


@pytest.fixture(scope="module")
def saved(trees, tmp_path_factory):
    return trees.save(tmp_path_factory.mktemp("trees"))


def framing(result, number=0):
    """The place and fill of a found thing in its best view."""
    thing = result.found[number]
    (place,), (fill,) = outline(result.cameras[number], thing.centre, thing.radius)
    return *place, fill


def true_trees(square, result):
    """For each found thing, the number of the tree that it lies in; None if there is none."""
    trees = [(i, thing) for i, thing in enumerate(square.things) if thing.name == "tree"]
    return [
        next((i for i, t in trees if np.linalg.norm(t.centre - found.centre) < t.radius), None)
        for found in result.found
    ]


def test_all_but_one_of_the_trees_are_found_once_and_nothing_else_is(square):
    result = scorers.find(square, "a tree", most=12, size=(64, 64))
    all_trees = {i for i, thing in enumerate(square.things) if thing.name == "tree"}
    numbers = true_trees(square, result)
    assert len(all_trees) == 5 and len(all_trees - set(numbers)) <= 1
    assert None not in numbers and len(set(numbers)) == len(numbers)
    for number, camera in zip(numbers, result.cameras, strict=True):
        assert (square.labels(camera)[0, 24:40, 24:40] == number).any()


def test_a_thing_is_framed_as_ordered(square, trees):
    assert trees.status == "found" and framing(trees) == pytest.approx((0.35, 0.5, 0.5), abs=0.08)
    at_its_place = square.mask(trees.cameras[0], "tree")[0, :, 44:68]
    assert at_its_place.any(axis=1).mean() == pytest.approx(0.5, abs=0.1)  # its true height


def test_each_saved_view_names_its_thing(trees, saved):
    listing = json.loads((saved / "result.json").read_text())
    assert [frame["found"] for frame in listing["frames"]] == [*range(len(trees.found))]
    assert listing["found"][1]["centre"] == trees.found[1].centre.tolist()
    assert (saved / listing["frames"][0]["overlay_path"]).exists()


@pytest.mark.parametrize("order", [{}, {"fill": 0.7}, {"place": (0.6, 0.5)}])
def test_like_keeps_one_thing_and_its_framing_unless_told_otherwise(square, trees, saved, order):
    more = scorers.find(square, "a tree", like=saved / "view_01.png", **order)
    x, y, fill = framing(trees)
    wanted = *order.get("place", (x, y)), order.get("fill", fill)
    assert true_trees(square, more) == true_trees(square, trees)[:1]
    assert framing(more) == pytest.approx(wanted, abs=0.08)
    assert more.space.size == (160, 90) and not more.notes


def test_like_takes_the_camera_of_any_instance(square, trees):
    more = scorers.find(square, "a tree", like=trees.cameras[1], size=(160, 90), views=2)
    assert true_trees(square, more) == true_trees(square, trees)[1:2]
    assert len(more.best) == 2


def test_a_framing_that_could_not_be_met_is_noted(square, saved):
    (note,) = scorers.find(square, "a tree", like=saved / "view_01.png", fill=0.01).notes
    assert note.startswith("Thing 1 has a fill of") and "not 0.01" in note


def test_an_absent_thing_is_not_found(square):
    absent = scorers.find(square, "an aeroplane")
    assert (absent.status, absent.best, absent.found) == ("not_found", [], [])


def test_waldo_is_found_by_his_picture(square):
    # Eight photos leave him near the default confidence.
    result = scorers.find(square, picture=portrait(), size=(96, 96), confidence=0.3)
    assert len(result.found) == 1
    assert square.mask(result.cameras, "waldo")[0, 24:72, 24:72].mean() > 0.1


def test_his_picture_in_other_colours_is_not_found(square):
    in_blue = portrait()[..., ::-1]
    assert scorers.find(square, picture=in_blue, confidence=0.3).status == "not_found"


def test_things_are_grouped_rightly_behind_another_scorers_leads(square, trees):
    scorer = 0.01 * scorers.Visible((0, 0, 60)) + scorers.Object("a tree", most=2)
    result = search(square, scorer, budget=100, size=(64, 64), starts=4, top=1)
    assert len(result.scorer.leads) == 3
    assert true_trees(square, result) == true_trees(square, trees)[:2]
    assert [record.subject for record in result.best] == [1, 2]


def test_a_further_query_neither_indexes_nor_measures_coverage_again(square, trees):
    steps = []
    with Monitor(steps.append).watching():
        scorers.find(square, "a green tree", most=1, size=(64, 64))
    labels = {step.label for step in steps}
    assert "Searching" in labels and not labels & {"Indexing photos", "Measuring coverage"}


def test_cancelled_indexing_is_taken_up_where_it_stopped(monkeypatch):
    detected = []
    detect = Owl.detect
    monkeypatch.setattr(Owl, "detect", lambda *given: (detected.append(1), detect(*given))[1])
    fair = Fair(5, photos=3, size=(320, 80))
    monitor = Monitor(lambda s: (s.label, s.done) == ("Indexing photos", 2) and monitor.cancel())
    with pytest.raises(Cancelled), monitor.watching():
        scorers.find(fair, "a tree")
    assert len(detected) == 2
    scorers.find(fair, "a tree")
    assert len(detected) == 3


def test_queries_on_threads_equal_those_made_in_turn(square):
    def query(text):
        result = scorers.find(square, text, most=1, size=(64, 64))
        return result.summary(), result.cameras

    texts = ["a tree", "a green tree"]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(query, texts)) == [query(text) for text in texts]


def test_splats_are_not_rendered_again_to_read_their_index(data, monkeypatch):
    def query():
        scene = nerf.load(data / "splats" / "biker.spz")
        scene.cameras = scene.cameras[:2]
        return index_of(
            Survey.of(scene), shared(Owl, "google/owlvit-base-patch32", Runtime.of(None))
        )

    first = query()
    monkeypatch.setattr(nerf.Splats, "render", lambda *_: pytest.fail("a view was rendered"))
    assert np.array_equal(query().boxes[1].embeddings, first.boxes[1].embeddings)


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
