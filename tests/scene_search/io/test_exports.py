import base64
import json
import subprocess
import sys

import numpy as np
import pygltflib
import pytest
from scipy.spatial.transform import Rotation

from scene_search import Cameras, InputError, Shots, read_cameras
from scene_search.geometry.worlds import Worlds


@pytest.fixture(params=[(64, 36), (36, 64)], ids=["landscape", "portrait"])
def cameras(ring, request):
    return Cameras(ring.poses[:4], [[40], [50], [60], [70]], request.param)


def exported(shots, to, folder, **options):
    return json.loads(shots.export(to, folder / to, **options).read_text())


def test_transforms_state_each_intrinsic_once(cameras, tmp_path):
    top = exported(Shots(cameras), "transforms", tmp_path)
    assert "w" in top and "fl_x" not in top and not top.keys() & top["frames"][0].keys()
    assert np.allclose(read_cameras(tmp_path / "transforms").rays(), cameras.rays())
    assert "camera_angle_x" in exported(
        Shots(cameras[[0, 0]]), "transforms", tmp_path, overwrite=True
    )


def test_pycolmap_reads_the_same_rays(cameras, tmp_path):
    script = """
import sys, pycolmap
for _, image in sorted(pycolmap.Reconstruction(sys.argv[1]).images.items()):
    print(*image.project_point([0.3, -0.2, 0.5]))
"""
    folder = Shots(cameras).export("colmap", tmp_path / "model")
    lines = subprocess.check_output([sys.executable, "-c", script, folder], text=True).splitlines()
    assert np.allclose(np.loadtxt(lines), cameras.project([[0.3, -0.2, 0.5]])[0][:, 0])


def test_nerfstudio_paths_are_in_model_space(ring, cameras, tmp_path):
    applied = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    worlds = Worlds.of_transforms(ring, {"applied_transform": applied[:3].tolist()}, False)
    path = exported(Shots(ring, worlds), "nerfstudio", tmp_path)["camera_path"]
    poses = np.reshape([key["camera_to_world"] for key in path], (-1, 4, 4))
    assert np.allclose(poses[:, :3, 3].mean(axis=0), 0) and np.isclose(
        abs(poses[:, :3, 3]).max(), 1
    )
    assert np.allclose(poses[:, :2, 1].mean(axis=0), 0)

    turn = np.column_stack([Rotation.from_rotvec([1, 2, 3]).as_matrix(), [4, 5, 6]])
    (tmp_path / "run.json").write_text(
        json.dumps({"transform": (turn @ applied).tolist(), "scale": 0.1})
    )
    options = {"dataparser": tmp_path / "run.json", "overwrite": True}
    path = exported(Shots(cameras, worlds), "nerfstudio", tmp_path, **options)["camera_path"]
    poses = np.reshape([key["camera_to_world"] for key in path], (-1, 4, 4))
    assert np.allclose(poses[:, :3], turn @ cameras.poses * (1, 1, 1, 0.1))
    height = cameras.shape[0]
    assert [height / 2 / np.tan(np.radians(k["fov"]) / 2) for k in path] == pytest.approx(
        [40, 50, 60, 70]
    )


def test_ngp_paths_use_the_datasets_scale_and_pass_through_each_view(ring, cameras, tmp_path):
    worlds = Worlds.of_transforms(ring, {"scale": 0.5, "offset": [1, 2, 3]}, False)
    keys = exported(Shots(cameras, worlds), "ngp", tmp_path)["path"]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    back = [2, 0, 1]
    assert np.allclose(
        np.array([k["T"] for k in keys[::3]])[:, back], cameras.positions / 2 + (1, 2, 3)
    )
    assert np.allclose(
        Rotation.from_quat([k["R"] for k in keys[::3]]).apply([0, 0, 1])[:, back], cameras.forward
    )


def test_gltf_cameras_land_in_blenders_world(cameras, tmp_path):
    blender = Rotation.from_euler("x", 90, degrees=True)  # as its importer turns them
    file = pygltflib.GLTF2().load(Shots(cameras).export("gltf", tmp_path / "a.gltf"))
    for node, camera in zip(file.nodes, cameras, strict=True):
        assert np.allclose(blender.apply(node.translation), camera.positions)
        assert np.allclose(
            (blender * Rotation.from_quat(node.rotation)).as_matrix(), camera.rotations
        )
        assert np.degrees(file.cameras[node.camera].perspective.yfov) == pytest.approx(
            camera.fov[0, 1]
        )

    file = pygltflib.GLTF2().load(Shots(cameras, fps=2).export("gltf", tmp_path / "b.gltf"))
    data = base64.b64decode(file.buffers[0].uri.partition(",")[2])
    view = file.bufferViews[file.accessors[file.animations[0].samplers[0].output].bufferView]
    places = np.frombuffer(data, "<f4", 12, view.byteOffset).reshape(4, 3).astype(float)
    assert np.allclose(blender.apply(places), cameras.positions, atol=1e-6)
    assert file.accessors[0].max == [1.5]


def test_losses_are_announced_and_files_are_kept(cameras, tmp_path):
    with pytest.warns(UserWarning, match="off-centre"):
        Shots(cameras.replace(principal=5)).export("ngp", tmp_path / "a")
    with pytest.raises(InputError, match="exists"):
        Shots(cameras).export("gltf", tmp_path / "a")
