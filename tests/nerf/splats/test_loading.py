import contextlib
import gzip
import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

import nerf
from nerf.splats import read_gaussians
from scene_search import InputError
from scene_search.geometry.cameras import unit


def spz(count=2, *, magic=b"NGSP", version=2, degree=1, bits=12):
    return struct.pack("<4sII4B", magic, version, count, degree, bits, 0, 0) + bytes(
        range(100, 156)
    )


def test_bad_plys_are_explained(cloud, ply, tmp_path):
    contents = {
        "no PLY header": b"",
        "cut short": ply(cloud())[:-1],
        "lacks scale_0, rot_3; a plain point cloud": ply(cloud(), ["scale_0", "rot_3"]),
        "no whole degree": ply(cloud(), ["f_rest_44"]),
        "limit": ply(cloud()).replace(b"vertex 400", b"vertex 9000000000"),
        "not finite": ply(replace(cloud(), positions=np.full((400, 3), np.nan))),
    }
    for cause, content in contents.items():
        (tmp_path / "a.ply").write_bytes(content)
        with pytest.raises(InputError, match=f"a.ply: .*{cause}"):
            nerf.load(tmp_path / "a.ply")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.splat", b"", "claims 0"),
        ("a.splat", bytes(33), "cut short"),
        ("a.spz", gzip.compress(spz(2**31)), "limit"),
        ("a.spz", gzip.compress(spz(20_000_000)), "cut short"),
        ("a.spz", gzip.compress(spz())[:-9], "ended before"),
        ("a.spz", gzip.compress(spz(magic=b"JUNK")), "begins b'JUNK'"),
        ("a.spz", gzip.compress(spz(version=5)), "version is 5"),
        ("a.spz", gzip.compress(spz(degree=5)), "degree 5"),
        ("a.spz", gzip.compress(spz(bits=25)), "25 fractional bits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_packed_files_are_explained(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        nerf.load(tmp_path / name)


@settings(max_examples=150)
@given(st.data(), st.sampled_from([".ply", ".splat", ".spz"]))
def test_damage_is_an_input_error_or_a_finite_picture(cloud, ply, tmp_path_factory, data, kind):
    content = bytearray(
        {".ply": ply(cloud(9, 3)), ".splat": bytes(range(32, 64)) * 3, ".spz": spz()}[kind]
    )
    for _ in range(data.draw(st.integers(1, 3))):
        at, junk = data.draw(st.integers(0, len(content) - 1)), data.draw(st.binary(max_size=4))
        content[at : at + len(junk)] = junk
    path = tmp_path_factory.mktemp("fuzz") / f"a{kind}"
    path.write_bytes(gzip.compress(content) if kind == ".spz" else content)
    with contextlib.suppress(InputError):
        scene = nerf.load(path)
        assert np.isfinite(scene.render(scene.cameras[0].resized((24, 24))).color).all()


def test_real_files_of_the_same_splats_agree(data):
    inria, *others = (
        read_gaussians(data / "splats" / f"test-splat.3-points-from-train.{kind}")
        for kind in ("ply", "splat", "spz")
    )
    for other, flip in zip(others, (1, (1, -1, -1)), strict=True):
        assert np.allclose(other.positions * flip, inria.positions, atol=0.001)
        assert np.allclose(other.scales, inria.scales, rtol=0.04)
        assert np.allclose(other.colors, inria.colors.clip(0, 1), atol=0.01)
        assert np.allclose(np.abs(unit(other.rotations)), np.abs(unit(inria.rotations)), atol=0.01)

    paths = data / "splats" / "biker.compressed.ply", data / "splats" / "biker.spz"
    packed, zipped = map(read_gaussians, paths)
    assert KDTree(packed.positions).query(zipped.positions[::50] * (1, -1, -1))[0].max() < 0.001
    packed, zipped = map(nerf.load, paths)
    assert (packed.up.tolist(), zipped.up.tolist()) == ([0, -1, 0], [0, 1, 0])
    camera = packed.cameras[0].resized((128, 128))
    turned = camera.replace(poses=np.diag([1, -1, -1, 1]) @ camera.poses)
    assert np.abs(packed.render(camera).color - zipped.render(turned).color).mean() < 0.002
