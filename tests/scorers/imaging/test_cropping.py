import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scorers.imaging.cropping import crop, facing, upright

UP = np.array([0.0, 0.0, 1.0])


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_photo_on_its_side_is_stood_up_whole(ring, degrees):
    pose = ring.poses[0].copy()
    pose[:3, :3] @= Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    camera = ring[0].replace(poses=pose, principal=(7, 5))
    turned = upright(camera, UP, 16)
    assert turned.poses == pytest.approx(ring[0].poses)
    assert np.rot90(camera.rays()[0], degrees // 90) == pytest.approx(turned.rays()[0], abs=1e-5)


def test_a_crop_is_what_its_camera_sees_and_grey_outside_the_photo(compass, ring):
    photo = compass.render(ring[0].resized((160, 120)))
    close_up = facing(ring.positions[:1], np.array([0, 0.3, 0.1]), 0.4, UP, 24)
    assert crop(photo, close_up) == pytest.approx(compass.render(close_up).color[0], abs=0.005)
    wide = facing(ring.positions[:1], np.zeros(3), 6.0, UP, 24)
    assert crop(photo, wide)[0] == pytest.approx(0.5)
