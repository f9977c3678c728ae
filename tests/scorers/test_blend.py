import numpy as np
import pytest

from scene_search import InputError, search
from scene_search.protocols.record import cameras_of, ranked
from scorers import Blend, Function


def along(axis, scale=1.0):
    return Function(
        lambda views: scale * views.cameras.positions[:, axis], batched=True, name="xyz"[axis]
    )


def test_a_blend_ignores_its_parts_scales(compass):
    plain, scaled = (
        search(compass, Blend(along(0) - 2 * along(1, s)), budget=30, strategy="grs")
        for s in (1, 1e6)
    )
    assert plain.cameras == scaled.cameras and plain.best[0].score == pytest.approx(
        scaled.best[0].score
    )
    assert plain.best[0].parts["x"] > 0 > plain.best[0].parts["y"]


@pytest.mark.parametrize("flat", [False, True])
def test_a_blend_shows_its_parts_only_the_images_that_are_counted(fair, flat):
    shown = []

    def watched(image):
        shown.append(image)
        return 0 if flat else image.std()

    result = search(fair, Blend(watched, np.mean), budget=40, size=(32, 20))
    starts = sum(record.outcome != "untrusted" for record in result.start)
    assert len(shown) == starts + result.evaluations == starts + 40
    plain = [image.std() for image in fair.render(cameras_of(ranked(result.start))).color]
    assert flat or [r.parts["watched"] for r in ranked(result.start)] == pytest.approx(plain)
    assert ("did not vary" in result.summary()) == flat


def test_a_blend_refuses_to_score_before_it_has_seen_the_scene(compass):
    with pytest.raises(InputError, match="must see the scene first"):
        Blend(np.std)(compass.render(compass.cameras))
