import gzip
import json
import struct
from compression import zstd

import numpy as np
import pytest

import nerf
from nerf.splats import read_gaussians
from scene_search.io.transforms import to_frames


def ball_as_spz(gaussians, extension=b""):
    """With nothing in its shape to say which way is up."""
    fixed = np.round(gaussians.positions * 4096).astype("<i4")[..., None].view("u1")[..., :3]
    header = struct.pack("<4sII4B", b"NGSP", 2, 400, 0, 12, 2 if extension else 0, 0)
    rest = bytes([200] * 400 + [128] * 1200 + [128] * 1200 + [128] * 1200)
    return gzip.compress(header + fixed.tobytes() + rest + extension)


@pytest.mark.parametrize("up", [(0, -1, 0), (0, 1, 0), (0, 0, 1)])
def test_an_spz_keeps_its_plys_axes_and_real_cameras_outrank_a_guess(cloud, tmp_path, up):
    (tmp_path / "a.spz").write_bytes(ball_as_spz(cloud()))
    guessed = nerf.load(tmp_path / "a.spz")
    assert guessed.up.tolist() == [0, -1, 0] and "guessed to be (0, -1, 0)" in guessed.notes[0]
    cameras = nerf.load(tmp_path / "a.spz", up=up).cameras
    (tmp_path / "cameras.json").write_text(json.dumps({"frames": to_frames(cameras)}))
    scene = nerf.load(tmp_path / "a.spz")
    assert np.allclose(scene.cameras.poses, cameras.poses) and not scene.notes
    assert scene.up == pytest.approx(up, abs=0.01)


@pytest.mark.parametrize(("axes", "up"), [(4, [0, 1, 0]), (6, [0, -1, 0]), (12, [0, 0, 1])])
def test_an_spz_may_state_its_axes(cloud, tmp_path, axes, up):
    other = struct.pack("<II", 0xADBE0002, 12) + bytes(12)
    (tmp_path / "a.spz").write_bytes(
        ball_as_spz(cloud(), other + struct.pack("<III", 0xADBE0003, 4, axes))
    )
    assert nerf.load(tmp_path / "a.spz").up.tolist() == up


def test_version_4_holds_the_attributes_of_version_3_in_streams(tmp_path):
    rng = np.random.default_rng(0)
    attributes = [rng.bytes(5 * width) for width in (9, 1, 3, 3, 4, 9)]
    old_header, header = (struct.pack("<4sII4B", b"NGSP", v, 5, 1, 12, 0, 6) for v in (3, 4))
    (tmp_path / "3.spz").write_bytes(gzip.compress(old_header + b"".join(attributes)))
    streams = [zstd.compress(attribute) for attribute in attributes]
    table = np.array([[*map(len, streams)], [*map(len, attributes)]], "<u8").T.tobytes()
    (tmp_path / "4.spz").write_bytes(header + struct.pack("<I12x", 32) + table + b"".join(streams))
    np.testing.assert_equal(
        vars(read_gaussians(tmp_path / "4.spz")), vars(read_gaussians(tmp_path / "3.spz"))
    )
