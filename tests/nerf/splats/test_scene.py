import json

import numpy as np

from nerf.splats import Splats
from scene_search import Shots


def test_the_id_changes_with_any_gaussian_and_cameras_export(cloud, tmp_path):
    moved = cloud()
    moved.positions[5, 0] += 0.01
    scene = Splats(cloud())
    assert scene.id == Splats(cloud()).id != Splats(moved).id
    path = Shots(scene.cameras, scene.worlds).export("nerfstudio", tmp_path / "path.json")
    first = json.loads(path.read_text())["camera_path"][0]["camera_to_world"]
    assert np.allclose(first, scene.cameras.poses[0].ravel())


def test_the_photos_id_follows_the_gaussians_the_background_and_the_code(cloud, ring, monkeypatch):
    scene = Splats(cloud())
    assert scene.photos_id == Splats(cloud(), ring).photos_id
    ids = {scene.photos_id, Splats(cloud(399)).photos_id}
    scene.background = np.zeros(3)
    ids.add(scene.photos_id)
    monkeypatch.setattr("nerf.splats.scene.code_of", lambda package: "newer")
    ids.add(scene.photos_id)
    assert len(ids) == 4


def test_each_scene_has_a_memo_of_its_own(cloud):
    first, second = Splats(cloud()), Splats(cloud())
    assert first.memo.get("work", lambda: 1) == first.memo.get("work", lambda: 2) == 1
    assert second.memo.get("work", lambda: 3) == 3
