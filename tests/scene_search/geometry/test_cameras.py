import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scene_search import Cameras, InputError, testing
from scene_search.geometry.up import estimate_up


def test_axes_are_opengl_and_pixel_centres_lie_at_half():
    camera = Cameras(np.eye(4), (100, 50), (4, 2))
    assert camera.rays()[0, 0, 0] == pytest.approx([-1.5 / 100, 0.5 / 50, -1])
    pixels, depth = camera.project([[0.02, 0.02, -2], [0, 0, 1]])
    assert pixels[0, 0] == pytest.approx([3, 0.5])
    assert depth[0] == pytest.approx([2, -1])
    assert np.isnan(pixels[0, 1]).all()


def test_distortion_follows_the_opencv_formulas():
    k1, k2, k3, k4, p1, p2 = 0.1, -0.05, 0.01, 0.002, 0.003, -0.004
    x, y = 0.4, -0.3
    r2 = x * x + y * y
    d = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3 + k4 * r2**4
    expected = (
        x * d + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * d + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
    )
    camera = Cameras(np.eye(4), 1, (2, 2), (0, 0), (k1, k2, k3, k4, p1, p2))
    assert camera.project([[x, -y, -1]])[0][0, 0] == pytest.approx(expected, abs=1e-7)

    angle = np.arctan(0.5)
    fisheye = camera.replace(distortion=(k1, 0, 0, 0, 0, 0), fisheye=True)
    expected = np.array([x, y]) / 0.5 * angle * (1 + k1 * angle**2)
    assert fisheye.project([[x, -y, -1]])[0][0, 0] == pytest.approx(expected, abs=1e-7)


def test_points_where_the_lens_polynomial_folds_back_are_not_in_the_picture():
    camera = Cameras(np.eye(4), 100, (100, 100), distortion=(0.05, -0.08, 0, 0, 0, 0))
    assert np.isnan(camera.project([[1.95, 0, -1]])[0]).all()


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


def turned(cameras, quarter_turns):
    poses = cameras.poses.copy()
    for pose, turns in zip(poses, quarter_turns, strict=True):
        pose[:3, :3] = pose[:3, :3] @ np.linalg.matrix_power(
            [[0, 1, 0], [-1, 0, 0], [0, 0, 1]], turns
        )
    return cameras.replace(poses=poses)


def test_up_is_not_fooled_by_cameras_that_all_look_down(ring):
    half = Cameras.look_at(ring.positions[:5] + (0, 0, 3), (0, 0, 0))
    assert estimate_up(half) == pytest.approx([0, 0, 1], abs=0.02)


def test_up_survives_a_few_photos_taken_sideways_and_follows_exif(ring):
    assert estimate_up(turned(ring, [1, 1] + [0] * 10))[2] > 0.999
    # A sensor whose right points at the floor needs one clockwise turn: EXIF orientation 6.
    sideways = turned(ring, [1] * 12)
    assert (sideways.rotations[:, 2, 0] < 0).all()
    assert estimate_up(sideways, np.ones(12))[2] > 0.999
