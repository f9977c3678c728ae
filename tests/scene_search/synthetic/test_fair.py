import numpy as np
import pytest

from scene_search import Cameras
from scene_search.synthetic import Fair
from scene_search.synthetic.solids import Pattern, Shape, Solid
from scene_search.synthetic.tracer import Tracer


@pytest.mark.parametrize(
    ("shape", "depth"), [(Shape.BALL, 4.6), (Shape.BOX, 3), (Shape.CYLINDER, 3.4)]
)
def test_depth_is_exact(shape, depth):
    solid = Solid(shape, np.zeros(3), 2 * np.eye(3), ((1, 1, 1),) * 2, Pattern.PLAIN, (0, 0, 0), 7)
    height = np.sqrt(4 - 1.2**2 - 0.4**2)
    cameras = Cameras.look_at(
        [(5, 1.2, height), (5, 3, 0)], [(0, 1.2, height), (0, 3, 0)], size=(1, 1)
    )
    _, found, owner = Tracer([solid]).trace(cameras)
    assert found.ravel() == pytest.approx([depth, np.inf])
    assert owner.ravel().tolist() == [7, -1]


def test_a_seed_decides_the_scene(fair):
    same, other = (
        Fair(s, photos=32, size=(160, 100)).render(fair.cameras[0]).color for s in (1, 2)
    )
    assert np.array_equal(same, fair.render(fair.cameras[0]).color)
    assert not np.array_equal(same, other)


def test_waldo_is_small_but_photographed(fair):
    mask = fair.mask(fair.cameras, "waldo")
    assert mask.any(axis=(1, 2)).sum() > 16
    assert mask.any(axis=1).mean(axis=1).max() <= 0.05


def test_he_can_be_absent_and_have_lookalikes():
    names = [thing.name for thing in Fair(waldo=False, decoys=3).things if "waldo" in thing.name]
    assert names == ["waldo without stripes", "waldo without hat", "waldo without glasses"]
