"""Which way is up in a capture."""

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, unit

# Chosen by hand.
_ITERATIONS = 8
_ROLL_TOLERANCE = 0.3  # the sine of the roll at which a photo's weight falls to a quarter
_PRIOR_WEIGHT = 0.003  # raising it draws the answer towards the mean of the cameras' own up axes


def estimate_up(cameras: Cameras, quarter_turns: Array | None = None) -> Array:
    """Return the (3,) direction that makes the cameras most nearly level.

    People hold a camera level but tilt it freely, so up is the direction at right angles to
    every camera's right axis. It is found by reweighted least squares, which discounts photos
    that were taken on their side. Where the right axes all agree, as in a forward-facing capture,
    the mean of the cameras' own up axes settles it.

    Args:
        cameras: N cameras of one capture.
        quarter_turns: (N,) clockwise turns that show each photo upright, as EXIF records them.
    """
    rights, tops = _upright_axes(cameras, quarter_turns)
    mean_top = tops.mean(axis=0)
    prior = unit(mean_top) if np.linalg.norm(mean_top) > 1e-6 else tops[0]
    up = prior
    for _ in range(_ITERATIONS):
        weights = 1 / (1 + (rights @ up / _ROLL_TOLERANCE) ** 2) ** 2  # Geman and McClure's
        scatter = (rights.T * weights) @ rights / weights.sum()
        up = unit(np.linalg.solve(scatter + _PRIOR_WEIGHT * np.eye(3), prior))
    return up


def _upright_axes(cameras: Cameras, quarter_turns: Array | None) -> tuple[Array, Array]:
    """Return the (N, 3) right and up axes of the photos as they are shown."""
    angle = np.zeros(len(cameras)) if quarter_turns is None else quarter_turns * np.pi / 2
    cos = np.cos(angle)[:, None]
    sin = np.sin(angle)[:, None]
    x = cameras.rotations[:, :, 0]
    y = cameras.rotations[:, :, 1]
    return cos * x + sin * y, cos * y - sin * x
