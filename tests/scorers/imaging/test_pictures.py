import numpy as np
import pytest

from scene_search import InputError
from scorers.imaging.pictures import read_picture


def test_a_transparent_part_is_put_on_white():
    picture = np.zeros((8, 10, 4), np.uint8)
    picture[:, :5] = (255, 0, 0, 255)
    color, alpha = read_picture(picture)
    assert color[0, [0, -1]].tolist() == [[1, 0, 0], [1, 1, 1]]
    assert alpha[0, [0, -1]].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("picture", "rule"),
    [
        (np.zeros((8, 8, 2)), r"must have shape .* not \(8, 8, 2\)"),
        (np.full((8, 8, 3), 255.0), "must run from 0 to 1, not from 255 to 255"),
        (np.zeros((4, 20, 3)), "at least 8 pixels a side, not 20x4"),
        (np.zeros((8, 8, 4)), "alpha is 0 everywhere"),
    ],
)
def test_a_picture_is_refused_by_the_rule_that_it_breaks(picture, rule):
    with pytest.raises(InputError, match=rule):
        read_picture(picture)
