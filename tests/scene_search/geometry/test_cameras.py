import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scene_search import Cameras, InputError, testing


def test_axes_are_opengl_and_pixel_centres_lie_at_half():
    camera = Cameras(np.eye(4), (100, 50), (4, 2))
    assert camera.rays()[0, 0, 0] == pytest.approx([-1.5 / 100, 0.5 / 50, -1])
    pixels, depth = camera.project([[0.02, 0.02, -2], [0, 0, 1]])
    assert pixels[0, 0] == pytest.approx([3, 0.5])
    assert depth[0] == pytest.approx([2, -1])
    assert np.isnan(pixels[0, 1]).all()


@given(testing.cameras(), st.floats(0, 0.1), st.booleans())
def test_projecting_a_ray_gives_its_pixel(cameras, k1, fisheye):
    lens = {"distortion": (k1, 0, 0, 0, 0.002, -0.001), "fisheye": fisheye}
    cameras = cameras.replace(focal=cameras.focal * 2, **lens)
    pixels = np.array([[0.5, 0.5], [20, 7.25]])
    found, depth = cameras.project(cameras.positions[:, None] + 3 * cameras.directions(pixels))
    assert np.abs(found - pixels).max() < 1e-3
    assert depth == pytest.approx(3)


def test_batches_index_join_and_cannot_be_changed(ring):
    assert Cameras.concatenate([ring[0], ring[1:5], ring[[5, 6]], ring[[]]]) == ring[:7]
    assert ring[0] != ring[1]
    with pytest.raises(ValueError, match="read-only"):
        ring[[0]].poses[0, 0, 0] = 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"poses": np.eye(3)}, "shape"),
        ({"poses": np.full((4, 4), np.nan)}, "finite"),
        ({"focal": 0}, "positive"),
        ({"size": (10.5, 3)}, "whole"),
        ({"size": (10**6, 3)}, "whole"),
        ({"principal": (1, 2, 3)}, "shape"),
    ],
)
def test_bad_cameras_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Cameras(np.eye(4), 10, (8, 8)).replace(**change)
