import numpy as np
import pytest

from scene_search import Cameras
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
