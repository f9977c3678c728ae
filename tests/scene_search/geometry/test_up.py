import numpy as np
import pytest

from scene_search import Cameras
from scene_search.geometry.up import estimate_up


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
