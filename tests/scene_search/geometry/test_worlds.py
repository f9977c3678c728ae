import numpy as np
import pytest

from scene_search.geometry.worlds import Worlds

MATRIX = np.array([[1, 0, 0, 2], [0, 0, 1, 0], [0, -1, 0, 1], [0, 0, 0, 1]])


@pytest.mark.parametrize("stored", [MATRIX, MATRIX[:3], MATRIX[:3].ravel()])
def test_a_transform_is_read_in_each_shape_that_files_give_it(ring, stored):
    worlds = Worlds.of_transforms(ring, {"applied_transform": stored.tolist()}, False)
    assert np.allclose(worlds.original @ MATRIX, np.eye(4))
