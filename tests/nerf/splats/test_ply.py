from dataclasses import replace

import numpy as np
import pytest

import nerf
from nerf.splats import Splats, reference


@pytest.mark.parametrize(
    ("comment", "up"),
    [
        ("Vertical Axis: z", (0, 0, 1)),
        ("Vertical Axis: y", (0, 1, 0)),
        ("Vertical axis: y", (0, -1, 0)),
        ("Vertical axis: z", (0, 0, 1)),
        ("Vertical axis: 0 0 -1", (0, 0, 1)),
        ("Vertical axis: 0.6 -0.8 0", (0.6, -0.8, 0)),
    ],
)
def test_a_ply_may_state_up(cloud, ply, tmp_path, comment, up):
    (tmp_path / "a.ply").write_bytes(ply(cloud(), comment=f"comment {comment}\n"))
    scene = nerf.load(tmp_path / "a.ply")
    assert scene.up == pytest.approx(up) and not scene.notes


@pytest.mark.parametrize(
    ("comment", "antialiased"),
    [
        ("SplatRenderMode: mip", True),
        ("antialiased 1", True),
        ("postshot.anti_aliasing=1", True),
        ("SplatRenderMode: default", False),
        ("antialiased 0", False),
    ],
)
def test_a_ply_may_be_marked_as_antialiased(cloud, ply, camera, tmp_path, comment, antialiased):
    (tmp_path / "a.ply").write_bytes(ply(cloud(), comment=f"comment {comment}\n"))
    color = nerf.load(tmp_path / "a.ply").render(camera).color
    right, wrong = (
        np.abs(color - Splats(replace(cloud(), antialiased=mode)).render(camera).color).max()
        for mode in (antialiased, not antialiased)
    )
    assert right < 0.005 < 0.02 < wrong


def test_2d_gaussians_are_flat(cloud, ply, camera, tmp_path):
    (tmp_path / "a.ply").write_bytes(ply(cloud(), ["scale_2"]))
    flat = replace(cloud(), scales=cloud().scales * (1, 1, 1e-6))
    color = nerf.load(tmp_path / "a.ply").render(camera).color[0]
    assert np.abs(color - reference.render(flat, camera)[0]).max() < 0.005


def test_map_coordinates_keep_their_digits(cloud, ply, camera, tmp_path):
    shift = np.array([583_000, -40, 4_507_000.0])
    far = replace(cloud(), positions=cloud().positions + shift)
    (tmp_path / "a.ply").write_bytes(ply(far, kind="double"))
    poses = camera.poses.copy()
    poses[:, :3, 3] += shift
    color = nerf.load(tmp_path / "a.ply").render(camera.replace(poses=poses)).color
    assert np.abs(color - Splats(cloud()).render(camera).color).max() < 0.005
