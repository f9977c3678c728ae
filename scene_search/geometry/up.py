"""Which way is up in a capture."""

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, unit


def estimate_up(cameras: Cameras, quarter_turns: Array | None = None) -> Array:
    """The (3,) direction that makes the cameras most nearly level.

    People hold a camera level but tilt it freely, so up is the direction at right angles to
    every camera's right axis. Where those axes all agree, as in a forward-facing capture, the
    mean of the cameras' own up axes settles it.

    Args:
        quarter_turns: (N,) clockwise turns that show each photo upright, as EXIF records them.
    """
    angle = np.zeros(len(cameras)) if quarter_turns is None else quarter_turns * np.pi / 2
    cos, sin = np.cos(angle)[:, None], np.sin(angle)[:, None]
    x, y = cameras.rotations[:, :, 0], cameras.rotations[:, :, 1]
    rights, tops = cos * x + sin * y, cos * y - sin * x
    prior = tops.mean(axis=0)
    up = prior = unit(prior) if np.linalg.norm(prior) > 1e-6 else tops[0]
    for _ in range(8):  # reweighting discounts photos that were taken on their side
        weights = 1 / (1 + (rights @ up / 0.3) ** 2) ** 2
        spread = (rights.T * weights) @ rights / weights.sum()
        up = unit(np.linalg.solve(spread + 0.003 * np.eye(3), prior))
    return up
