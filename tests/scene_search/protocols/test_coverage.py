import numpy as np
import pytest
from scipy.stats import spearmanr

from scene_search import Cameras, Evaluator, Feedback, OpenScene, PoseSpace, Views, search


@pytest.fixture(scope="module")
def coverage(fair):
    return OpenScene(fair).coverage


def test_the_photos_vouch_for_their_own_views_and_no_further(fair, coverage):
    assert coverage(fair.cameras).min() > 0.85
    barrel = next(thing for thing in fair.things if thing.name == "barrel")
    outside = Cameras.look_at((30, 0, 3), (0, 0, 2), fov=15)
    inside = Cameras.look_at(barrel.centre, barrel.centre + (1, 0, 0))
    underneath = Cameras.look_at((0, 0, -6), (1, 0, 0))
    too_close = fair.cameras[0].replace(focal=fair.cameras.focal[0] * 30)
    assert max(coverage(c)[0] for c in (outside, inside, underneath, too_close)) < 0.5


def test_a_view_through_a_veil_is_not_trusted(fair):
    class Veiled:
        cameras = fair.cameras[1:]

        def render(self, cameras):
            views = fair.render(cameras)
            veiled = (cameras.positions == fair.cameras.positions[0]).all(axis=1)
            return Views(
                cameras, views.color, views.depth * np.where(veiled, 0.7, 1)[:, None, None]
            )

    veiled, clear = OpenScene(Veiled()).coverage(fair.cameras[:2])
    assert veiled < 0.6 and clear > 0.85


def test_coverage_ranks_views_by_their_true_error(fair, scene):
    space = PoseSpace.around(scene.cameras, size=(48, 30), zoom=(1, 4)).scaled(1.3, 2)
    cameras = space.sample(120, np.random.default_rng(0))
    errors = np.square(scene.render(cameras).color - fair.still(cameras).color).mean(axis=(1, 2, 3))
    assert spearmanr(-OpenScene(scene).coverage(cameras), errors)[0] > 0.4


def test_an_object_is_not_blamed_for_its_empty_background_but_must_be_in_view(ring):
    class Ball:
        cameras = ring.resized((200, 150))

        def render(self, cameras):
            rays, origins = cameras.rays(), cameras.positions[:, None, None]
            a, b = np.square(rays).sum(axis=-1), (rays * origins).sum(axis=-1)
            square = b * b - a * (np.square(origins).sum(axis=-1) - 0.5)
            depth = np.where(square > 0, (-b - np.sqrt(square.clip(0))) / a, np.inf)
            return Views(cameras, np.ones_like(rays), depth, (square > 0) * 1.0)

    targets = [(0, 0, 0), (-0.8, 2.3, 0), (3, 9, 1)]
    cameras = Cameras.look_at((3, 1, 1), targets, size=(99, 99))
    shown = np.isfinite(Ball().render(cameras).depth).mean(axis=(1, 2))
    whole, sliver, nothing = OpenScene(Ball()).coverage(cameras)
    assert shown[1] > 0 == shown[2]
    assert whole > 0.8 > sliver and nothing == 0


def test_untrusted_views_cost_nothing_and_never_win_unless_raw(fair):
    def below(views):
        return -views.cameras.positions[:, 2]

    space = PoseSpace.around(fair.cameras, up=fair.up, size=(16, 10)).scaled(position=5)
    space = space.with_ranges(x=(-9, 9), y=(-9, 9))
    trusting, raw = (search(fair, below, space=space, budget=60, raw=raw) for raw in (False, True))
    assert trusting.evaluations == 60 and trusting.untrusted > 0 == raw.untrusted
    assert min(record.coverage for record in trusting.best) >= 0.8
    assert raw.cameras.positions[0, 2] < 0 < trusting.cameras.positions[0, 2]


def test_penalties_are_finite_graded_and_below_negative_scores(fair):
    lenses = fair.cameras[[0, 0, 0]]
    cameras = lenses.replace(focal=lenses.focal * [[1], [8], [30]]).resized((16, 10))
    told = Feedback()(Evaluator(fair, lambda image: -5.0)(cameras))
    assert -5 == told[0] > told[1] > told[2] > -np.inf


def test_a_lucky_spike_does_not_win(compass):
    calls = iter(range(10**6))

    def spiky(views):
        return [x + 100 * (next(calls) == 14) for x in views.cameras.positions[:, 0]]

    result = search(compass, spiky, strategy="egps", budget=120)
    assert max(r.score for r in result.history) > 90 and 2.9 < result.best[0].score < 5
