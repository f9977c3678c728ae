import numpy as np
import pytest

from scene_search import Views


def test_views_check_their_shape_and_convert_bytes(ring):
    assert Views(ring[0], np.full((1, 12, 16, 3), 255, np.uint8)).color.max() == 1
    with pytest.raises(ValueError, match=r"\(1, 12, 16, 3\), not \(1, 16, 12, 3\)"):
        Views(ring[0], np.zeros((1, 16, 12, 3)))
