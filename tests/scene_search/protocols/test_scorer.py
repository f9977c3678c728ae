import copy
import pickle

import numpy as np
import pytest

from scene_search import Criterion, Evaluator, Goal, Lead, Mark, Survey, Views, search
from scene_search.protocols.scorer import Function, adapt, prepare
from scorers import Blend, Require


@pytest.fixture
def views(ring):
    return Views(ring[:3], np.ones((3, 12, 16, 3)) * np.array([0.1, 0.2, 0.4])[:, None, None, None])


def of_views(views):
    return views.color.mean(axis=(1, 2, 3))


def annotated(batch: Views):
    return of_views(batch)


def annotated_for_a_type_checker(batch: never_imported.Views):  # noqa: F821
    return of_views(batch)


class Batched:
    def __call__(self, batch):
        return of_views(batch)


class OfOneImage:
    def __call__(self, image):
        return image.mean()


@pytest.mark.parametrize(
    "scorer",
    [
        np.mean,
        lambda x: x.mean(),
        of_views,
        annotated,
        annotated_for_a_type_checker,
        Batched(),
        OfOneImage(),
    ],
)
def test_any_callable_is_a_scorer(views, scorer):
    assert adapt(scorer)(views) == pytest.approx([0.1, 0.2, 0.4], abs=1e-5)


def test_arithmetic_is_plain_and_keeps_the_parts(views):
    a, b = Function(np.max, name="a"), Function(lambda image: 1, name="b")
    verdict = (np.float64(2) * (a - b / 4) + np.min).explain(views)
    total, parts = verdict.scores, verdict.parts
    assert total == pytest.approx([-0.2, 0.1, 0.7])
    assert list(parts) == ["a", "b", "min"]
    assert parts["b"].tolist() == [1, 1, 1]
    assert sum([a, -a, a])(views) == pytest.approx(a(views))


def test_a_failed_part_fails_the_sum_even_at_zero_weight(compass, ring):
    scorer = Function(np.mean) + 0 * Function(lambda image: np.inf)
    assert [r.outcome for r in Evaluator(compass, scorer)(ring[:2])] == ["failed"] * 2


def test_a_function_that_draws_on_its_image_harms_no_other(views):
    def vandal(image):
        image[:] = 0
        return 0

    assert (Function(vandal) + np.max)(views) == pytest.approx([0.1, 0.2, 0.4])


@pytest.mark.parametrize("scorer", [lambda image: image[0, 0], lambda views: 1, lambda image: None])
def test_anything_but_one_number_a_view_is_an_error(views, scorer):
    with pytest.raises(ValueError, match="number"):
        adapt(scorer)(views)


class Eastward(Criterion):
    """A user's own scorer, with every ability."""

    default_size = (40, 20)
    default_target = 2.5
    passing = 1.0

    def __call__(self, views):
        return views.cameras.positions[:, 0]

    def marks(self, view):
        return [Mark("east", box=(0, 0, 1, 1))]

    def prepare(self, survey):
        ready = copy.copy(self)
        camera = survey.space.aim(np.array([[2.75, 0.5, 1]]), np.zeros(3))
        ready.leads = [Lead(np.zeros(3), 1.0, 1.0, camera)]
        ready.looks = 3
        ready.notes = [f"It saw {len(survey.starts)} starting views."]
        return ready


WRAPPERS = {
    "bare": (lambda scorer: scorer, 1),
    "function": (lambda scorer: Function(scorer, name="mine"), 1),
    "weighted": (lambda scorer: 2 * scorer, 2),
    "constrained": (lambda scorer: scorer / 2 + Require(np.max, 0), 0.5),
    "nested": (lambda scorer: Function(3 * Function(scorer), name="mine") * 2, 6),
    "blend": (Blend, 1 / np.sqrt(4.5)),  # the spread of x around the ring
}


@pytest.mark.parametrize(("wrap", "scale"), WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapped_scorer_keeps_all_its_abilities(compass, views, wrap, scale):
    assert adapt(wrap(Eastward())).default_size == (40, 20)
    prepared = prepare(wrap(Eastward()), Survey.of(compass))
    assert (prepared.default_target, prepared.passing) == pytest.approx((2.5 * scale, scale))
    assert (len(prepared.leads), prepared.looks) == (1, 3)
    assert prepared.notes == ("It saw 12 starting views.",)
    assert [mark.label for mark in prepared.marks(views[0])] == ["east"]
    assert prepared(views) == pytest.approx(scale * views.cameras.positions[:, 0])


def test_an_unwanted_scorer_gives_no_leads_and_a_sum_of_two_no_target(compass):
    survey = Survey.of(compass)
    avoided = prepare(np.std - Eastward(), survey)
    assert (avoided.leads, avoided.looks, avoided.default_target) == ((), 3, None)
    assert prepare(Eastward() + Eastward(), survey).default_target is None


def test_a_users_own_prepare_steers_the_search_and_is_left_as_it_was(compass):
    scorer = Eastward()
    result = search(compass, scorer, budget=20, target=99)
    assert result.history[0].camera.positions[0] == pytest.approx((2.75, 0.5, 1))
    assert len(result.history) + len(result.finals) == 17 and result.evaluations == 20
    assert "Note: It saw 12 starting views." in result.summary()
    assert (scorer.leads, scorer.looks, scorer.notes) == ((), 0, ())


def test_parts_share_the_allowance_in_turn(compass):
    allowances = []

    class Spender(Criterion):
        def prepare(self, survey):
            allowances.append(survey.allowance)
            return self.as_prepared(explain=Function(np.std).explain, looks=4)

    assert search(compass, Spender() + Require(Spender(), 0) + Spender(), budget=40).looks == 12
    assert allowances == [20, 16, 12]


@pytest.mark.parametrize("hands_over", [False, True])
def test_a_plain_callable_may_prepare_too(compass, hands_over):
    class Nearest:
        def prepare(self, survey):
            self.point = survey.scene.cameras.positions[3]
            return (lambda views: 2 * self(views)) if hands_over else None

        def __call__(self, views):
            return 1 - np.linalg.norm(views.cameras.positions - self.point, axis=1)

    result = search(compass, Nearest(), budget=8)
    assert result.start[3].score == pytest.approx(2 if hands_over else 1)


def test_a_prepared_scorer_is_immutable_does_arithmetic_and_is_prepared_anew(compass, views):
    prepared = (2 * Eastward()).prepare(Survey.of(compass))
    with pytest.raises(AttributeError):
        prepared.looks = 0
    assert (1.5 * prepared - np.max)(views) == pytest.approx(
        3 * views.cameras.positions[:, 0] - [0.1, 0.2, 0.4]
    )
    again = search(compass, prepared, budget=20, starts=5)
    assert again.looks == 3 and "It saw 5 starting views." in again.notes


def test_combinations_can_be_sent_to_another_process(views):
    scorer = pickle.loads(pickle.dumps(2 * Function(np.max) + Require(np.mean, 0.15)))
    verdict = scorer.explain(views)
    assert verdict.scores == pytest.approx([0.2, 0.4, 0.8])
    assert verdict.shortfall == pytest.approx([0.05, 0, 0], abs=1e-5)


@pytest.mark.parametrize("wrap", [lambda scorer: scorer, Blend, lambda s: np.std + Require(s, -9)])
def test_a_users_attributes_are_their_own_and_need_not_exist_before_prepare(compass, wrap):
    class Near(Criterion):
        target = np.zeros(3)
        size = 5

        @property
        def leads(self):
            return [Lead(self.target, 1.0, 1.0, self.start)]

        def prepare(self, survey):
            ready = copy.copy(self)
            ready.start = survey.starts[0]
            return ready

        def __call__(self, views):
            return -np.linalg.norm(views.cameras.positions - self.target, axis=1)

    result = search(compass, wrap(Near()), budget=24)
    assert (result.stopped, len(result.scorer.leads), result.space.size) == ("budget", 1, (16, 12))


def test_changes_to_a_prepared_scorer_survive_a_search_and_a_larger_sum(compass, views):
    class Plain(Criterion):
        def __call__(self, views):
            return np.zeros(len(views))

    changes = {"name": "mine", "explain": Function(lambda image: 7).explain}
    result = search(compass, Plain().as_prepared(**changes), budget=8)
    assert (result.scorer.name, result.best[0].score) == ("mine", 7)
    doubled = 2 * (Plain() + np.std).as_prepared(**changes)
    assert (doubled.name, doubled(views)[0]) == ("2 * mine", 14)


def test_a_combination_shows_its_constraints_and_settings_before_it_is_prepared():
    scorer = Function(np.std) + Require(np.mean, 0.5)
    assert [constraint.name for constraint in scorer.constraints] == ["require(mean >= 0.5)"]
    assert scorer.settings["std"] == {"function": "numpy:std"}


def test_a_sum_may_be_longer_than_the_stack_is_deep(compass):
    scorer = sum(Function(lambda views: np.ones(len(views)), batched=True) for _ in range(1200))
    assert search(compass, scorer, budget=1, starts=1).best[0].score == 1200


def test_a_goal_must_name_leads_that_exist():
    with pytest.raises(ValueError, match=r"list of 0 leads; Eastward gave \(0,\)"):
        Eastward().as_prepared(goal=Goal(subjects=(0,)))
