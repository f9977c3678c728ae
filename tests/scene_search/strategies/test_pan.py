import numpy as np

from scene_search import (
    search,
)
from scene_search.testing import check_strategy


def test_pan_keeps_the_contract():
    check_strategy("pan", rejects_bad_tells=True, examples=8)


def test_pan_stays_where_the_photos_were_taken(compass):
    result = search(compass, np.mean, strategy="pan", budget=40)
    places = np.concatenate([record.camera.positions for record in result.history])
    assert np.abs(places[:, None] - compass.cameras.positions).max(axis=2).min(axis=1).max() < 1e-9
