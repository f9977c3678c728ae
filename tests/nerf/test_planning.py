import math

import pytest

import nerf
from scene_search import InputError


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"seconds": 0}, "seconds must be positive and finite, not 0"),
        ({"rays": math.inf}, "rays must be positive and finite, not inf"),
        ({"seed": -1}, "seed must be at least 0, not -1"),
        ({"downscale": 0.5}, "downscale must be at least 1, not 0.5"),
        ({"holdout": 1}, "holdout must be 0 .* not 1"),
        ({"model": "big"}, "unknown model 'big'"),
        ({"device": "cuda"}, "trains on the CPU; for cuda"),
    ],
)
def test_bad_settings_are_refused(photos, bad, cause):
    with pytest.raises(InputError, match=cause):
        nerf.train(photos, **bad)


@pytest.mark.parametrize("rows", [[0], [0, 0]])
def test_photos_from_one_place_are_refused(photos, rows):
    with pytest.raises(InputError, match="two different places, not 1"):
        nerf.train(nerf.read_capture(photos)[rows])
