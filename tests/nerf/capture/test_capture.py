import shutil

import numpy as np
import pytest

import nerf
from nerf.fitting.rays import DIRECTION, PHOTO, TARGET, Rays
from scene_search import InputError

POSE = np.eye(4).tolist()


def test_a_fisheyes_corners_past_its_model_are_masked(tmp_path, save, grey, describe):
    save(tmp_path / "a.png", grey(size=(200, 200)))
    counted = describe(tmp_path, ["a.png"], fl_x=60, is_fisheye=True).read(0)[..., 3] > 0
    assert counted.mean() == pytest.approx(np.pi * (60 * np.radians(89)) ** 2 / 200**2, abs=0.03)


@pytest.mark.parametrize("name", ["transforms.json", "photo_008.jpg", "photo_003.jpg"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_cut_file_is_named_before_training_starts(photos, tmp_path, name, share):
    file = shutil.copytree(photos, tmp_path / "copy") / name
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(InputError, match=name):
        nerf.train(file.parent, holdout=8, seconds=3600)


@pytest.mark.parametrize("fisheye", [False, True])
def test_training_rays_pass_through_their_pixels(tmp_path, fisheye, save, describe):
    y, x = np.mgrid[:37, :50]
    save(tmp_path / "a.png", np.dstack([x, y, 0 * x]).astype(np.uint8))
    save(tmp_path / "mask.png", (x < 40).astype(np.uint8))
    moved = (np.eye(4) + np.eye(4, k=3)).tolist()
    frames = [
        {"file_path": "a.png", "mask_path": "mask.png", "transform_matrix": m}
        for m in (POSE, moved)
    ]
    rays = Rays(describe(tmp_path, frames, k1=0.1, p2=0.01, is_fisheye=fisheye))
    drawn = rays.draw(3000, np.random.default_rng(0))
    drawn, camera = drawn[drawn[:, PHOTO] == 1], rays.cameras[1]
    pixels = camera.project(camera.positions + drawn[:, DIRECTION : DIRECTION + 3])[0][0]
    assert pixels == pytest.approx(drawn[:, TARGET : TARGET + 2] * 255 + 0.5, abs=0.02)
    assert pixels.max(axis=0) == pytest.approx([39.5, 36.5], abs=0.02)
