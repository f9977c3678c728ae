import contextlib
import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scene_search import Cameras, InputError, Shots
from scene_search.geometry.worlds import Worlds, transformed
from scene_search.io.camera_paths import as_trained, read_camera_path

APPLIED = np.array([[1, 0, 0, 2], [0, 0, 1, 0], [0, -1, 0, 1], [0, 0, 0, 1]])
TOP = {"scale": 0.5, "offset": [1, 2, 3], "applied_transform": APPLIED[:3].tolist()}


@pytest.mark.parametrize("to", ["nerfstudio", "ngp"])
@pytest.mark.parametrize("fps", [None, 10])
def test_an_exported_path_reads_back(ring, tmp_path, to, fps):
    cameras = Cameras(ring.poses[:4], [[40], [50], [60], [70]], (36, 64))
    worlds = Worlds.of_transforms(ring, TOP, False)
    path = Shots(cameras, worlds, fps).export(to, tmp_path / "path.json")
    read = read_camera_path(path, worlds, (36, 64))
    assert np.allclose(read.poses, cameras.poses) and np.allclose(read.focal, cameras.focal)


def test_a_runs_scale_already_includes_the_applied_scale(ring, tmp_path):
    turn = np.eye(4)
    turn[:3] = np.column_stack([Rotation.from_rotvec([1, 2, 3]).as_matrix(), [4, 5, 6]])
    run = {"transform": (turn @ APPLIED)[:3].tolist(), "scale": 0.1 * 3}
    (tmp_path / "run.json").write_text(json.dumps(run))
    worlds = Worlds.of_transforms(ring, TOP | {"applied_scale": 3}, False)
    poses = transformed(ring, as_trained(worlds, tmp_path / "run.json").nerfstudio).poses
    assert np.allclose(poses[:, :3], (turn @ ring.poses)[:, :3] * (1, 1, 1, 0.1))


def test_the_real_tools_paths_are_read(data):
    folder = data / "formats" / "camera-paths"
    orbit = read_camera_path(folder / "nerfstudio.json", Worlds(), (8, 8))
    assert (len(orbit), orbit.shape) == (96, (800, 450)) and orbit.fov[0, 1] == pytest.approx(50)
    keys = read_camera_path(folder / "instant-ngp.json", Worlds(), (16, 9))
    assert len(keys) == 6 and keys.fov[0, 1] == pytest.approx(50.625)
    for cameras in (orbit, keys):  # both circle their subject, upright
        assert ((cameras.forward * cameras.positions).sum(axis=1) < 0).all()
        assert cameras.rotations[:, 2, 1].min() > 0.5


@pytest.mark.parametrize("to", ["nerfstudio", "ngp"])
def test_any_wrong_value_is_an_input_error(ring, tmp_path, spoiled, to):
    path = Shots(ring[:1], fps=1).export(to, tmp_path / "path.json")
    refused = 0
    for top in spoiled(json.loads(path.read_text())):
        path.write_text(json.dumps(top))
        refused += 1
        with contextlib.suppress(InputError):
            read_camera_path(path, Worlds(), (8, 8))
            refused -= 1
    assert refused > 20


def test_another_lens_is_refused(ring, tmp_path):
    path = Shots(ring).export("nerfstudio", tmp_path / "path.json")
    path.write_text(path.read_text().replace("perspective", "fisheye"))
    with pytest.raises(InputError, match="its camera is fisheye"):
        read_camera_path(path, Worlds(), (8, 8))
