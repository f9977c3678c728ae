import numpy as np
import pytest

from scene_search import Cameras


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
