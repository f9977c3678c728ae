import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from scene_search import Cancelled, InputError, Monitor, OpenScene, Views, search, tour
from scene_search.synthetic import Fair

SMALL = {"budget": 24, "size": (24, 16)}


class Passing:
    """A user's renderer that passes everything on to a scene, and can put it further away."""

    def __init__(self, scene):
        self.scene = scene
        self.stretch = 1

    def __getattr__(self, name):
        return getattr(self.scene, name)

    def render(self, cameras):
        views = self.scene.render(cameras)
        return Views(cameras, views.color, views.depth * self.stretch)


@pytest.fixture
def fresh():
    return Fair(1, photos=40, size=(320, 200))


def measurings(work):
    """How many times some work measures a scene's coverage."""
    steps = []
    with Monitor(steps.append).watching():
        work()
    return sum((step.label, step.done) == ("Measuring coverage", 0) for step in steps)


def test_a_bare_renderer_gets_every_member(ring):
    class Grey:
        def render(self, cameras):
            return np.full((len(cameras), *cameras.shape, 3), 128, np.uint8)

    scene = OpenScene(Grey())
    assert (len(scene.cameras), len(scene.photo_cameras), scene.notes) == (0, 0, ())
    assert (scene.up, scene.name, scene.id, scene.photos_id, scene.visibility) == (None,) * 5
    assert scene.still(ring).color.mean() == pytest.approx(128 / 255, abs=1e-4)
    with pytest.raises(InputError, match="has no cameras"):
        scene.coverage(ring)
    with pytest.raises(TypeError, match="render"):
        OpenScene("room.scene")


def test_a_still_of_colour_alone_gets_depth_and_stands_in_for_a_photo(fair):
    photo = OpenScene(fair).photo(3)
    assert np.array_equal(photo.color, fair.still(fair.cameras[3]).color)
    assert np.array_equal(photo.depth, fair.render(fair.cameras[3]).depth)


def test_coverage_is_measured_once_for_searches_and_tours_of_a_scene(fresh):
    assert measurings(lambda: search(fresh, np.std, **SMALL)) == 1
    assert measurings(lambda: search(fresh, np.mean, **SMALL)) == 0
    assert measurings(lambda: tour(fresh, fresh.cameras[:2], seconds=1)) == 0
    assert measurings(lambda: search(pickle.loads(pickle.dumps(fresh)), np.std, **SMALL)) == 1


def test_other_cameras_are_measured_anew(fresh):
    assert len(OpenScene(fresh).visibility.photos) == 40
    fresh.cameras = fresh.cameras[:9]
    assert len(OpenScene(fresh).visibility.photos) == 9


def test_a_renderer_that_may_change_is_measured_for_each_search_unless_it_is_opened(fresh):
    plain = OpenScene(fresh).coverage(fresh.cameras)
    wrapper = Passing(fresh)
    assert np.array_equal(OpenScene(wrapper).coverage(fresh.cameras), plain)
    wrapper.stretch = 2
    assert OpenScene(wrapper).coverage(fresh.cameras).min() > 0.5  # stale maps would give none
    opened = OpenScene(wrapper)
    assert [measurings(lambda: search(opened, np.std, **SMALL)) for _ in range(2)] == [1, 0]


def test_searches_on_threads_share_one_measuring_and_equal_those_made_in_turn(fresh):
    results = {}

    def run(seed):
        return measurings(lambda: results.update({seed: search(fresh, np.std, seed=seed, **SMALL)}))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(run, range(4))) == 1
    for seed, result in results.items():
        assert result.log_text() == search(fresh, np.std, seed=seed, **SMALL).log_text()


def test_a_cancelled_measuring_leaves_nothing_half_made(fresh):
    monitor = Monitor(lambda step: step.done and monitor.cancel())
    with pytest.raises(Cancelled), monitor.watching():
        OpenScene(fresh).coverage(fresh.cameras)
    assert measurings(lambda: OpenScene(fresh).coverage(fresh.cameras)) == 1


def test_a_copy_of_a_scene_does_not_share_its_work(fresh):
    assert OpenScene(fresh).memo is fresh.memo
    assert OpenScene(copy.copy(fresh)).memo is not fresh.memo


def test_a_scene_that_shows_other_photos_does_not_take_over_their_id():
    class Rendered:
        photos_id = "red"

        def render(self, cameras): ...

    class Tinted(Rendered):
        def render(self, cameras): ...

    class Stored:
        def __init__(self):
            self.photos_id = "stored"

        def render(self, cameras): ...

        def photo(self, index): ...

    assert OpenScene(Rendered()).photos_id == "red"
    assert OpenScene(Tinted()).photos_id is OpenScene(Passing(Rendered())).photos_id is None
    assert OpenScene(Stored()).photos_id == OpenScene(Passing(Stored())).photos_id == "stored"
