import numpy as np
import pytest

from scene_search import Evaluator, Views
from scene_search.protocols.scorer import Function, adapt


@pytest.fixture
def views(ring):
    return Views(ring[:3], np.ones((3, 12, 16, 3)) * np.array([0.1, 0.2, 0.4])[:, None, None, None])


def of_views(views):
    return views.color.mean(axis=(1, 2, 3))


def annotated(batch: Views):
    return of_views(batch)


class Batched:
    def __call__(self, batch):
        return of_views(batch)


class OfOneImage:
    def __call__(self, image):
        return image.mean()


@pytest.mark.parametrize(
    "scorer", [np.mean, lambda x: x.mean(), of_views, annotated, Batched(), OfOneImage()]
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


def test_views_check_their_shape_and_convert_bytes(ring):
    assert Views(ring[0], np.full((1, 12, 16, 3), 255, np.uint8)).color.max() == 1
    with pytest.raises(ValueError, match=r"\(1, 12, 16, 3\), not \(1, 16, 12, 3\)"):
        Views(ring[0], np.zeros((1, 16, 12, 3)))
