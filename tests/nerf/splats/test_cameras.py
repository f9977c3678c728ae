import json

import numpy as np
import pytest

import nerf
from scene_search.io.transforms import to_frames


def test_inrias_cameras_are_found_and_wrong_ones_are_not_used(cloud, ply, camera, tmp_path):
    path = tmp_path / "point_cloud" / "iteration_7" / "point_cloud.ply"
    path.parent.mkdir(parents=True)
    path.write_bytes(ply(cloud()))
    entry = {"rotation": (camera.rotations[0] * (1, -1, -1)).tolist(), "position": [1.5, -2, 0.5]}
    entry |= {"fx": 90, "fy": 90, "width": 80, "height": 60}
    (tmp_path / "cameras.json").write_text(json.dumps([entry]))
    scene = nerf.load(path)
    assert np.allclose(scene.cameras.poses, camera.poses) and scene.up[2] > 0.9
    (tmp_path / "cameras.json").write_text(json.dumps([entry | {"position": [0, 0, 900]}]))
    with pytest.warns(UserWarning, match="see none"):
        assert len(nerf.load(path).cameras) > 10


def test_an_spz_that_was_turned_over_takes_the_cameras_of_its_ply(data, tmp_path):
    (tmp_path / "a.spz").symlink_to(data / "splats" / "biker.spz")
    cameras = nerf.load(data / "splats" / "biker.compressed.ply").cameras
    (tmp_path / "cameras.json").write_text(json.dumps({"frames": to_frames(cameras)}))
    with pytest.warns(UserWarning, match="turned to match"):
        scene = nerf.load(tmp_path / "a.spz")
    assert np.allclose(scene.cameras.positions, cameras.positions * (1, -1, -1))
    assert "turned" in scene.notes[0]
