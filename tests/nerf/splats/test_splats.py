import contextlib
import gzip
import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import nerf
from nerf.splats import Gaussians, Splats, read_gaussians, reference
from scene_search import Cameras, InputError, Shots, search
from scene_search.geometry.cameras import unit
from scene_search.io.transforms import to_frames

CAMERA = Cameras.look_at((1.5, -2, 0.5), (0, 0, 0), size=(150, 130)).replace(principal=(70, 60))


def cloud(count=400, terms=15):
    rng = np.random.default_rng(0)
    normal = lambda *shape: rng.standard_normal((count, *shape), np.float32)  # noqa: E731
    scales, opacities = np.exp(0.8 * normal(3) - 3), rng.uniform(0.01, 0.99, count).astype("f")
    return Gaussians(
        normal(3), scales, normal(4), opacities, 0.5 + normal(3) / 4, normal(terms, 3) / 9
    )


def ply(g, drop=(), comment="", kind="float"):
    rest = g.harmonics.transpose(0, 2, 1).reshape(len(g), -1)
    groups = {"f_dc_": (g.colors - 0.5) / 0.28209479, "f_rest_": rest, "scale_": np.log(g.scales)}
    columns = dict(zip("xyz", g.positions.T, strict=True))
    columns["opacity"] = np.log(g.opacities / (1 - g.opacities))
    for prefix, values in (groups | {"rot_": g.rotations}).items():
        columns |= {f"{prefix}{i}": column for i, column in enumerate(values.T)}
    names = sorted(columns.keys() - set(drop))
    header = f"ply\nformat binary_little_endian 1.0\n{comment}element vertex {len(g)}\n"
    header += "".join(f"property {kind} {name}\n" for name in names) + "end_header\n"
    rows = np.column_stack([columns[name] for name in names])
    return header.encode() + rows.astype("<f4" if kind == "float" else "<f8").tobytes()


def spz(count=2):
    return struct.pack("<4sII4B", b"NGSP", 2, count, 1, 12, 0, 0) + bytes(range(100, 156))


@pytest.mark.parametrize("terms", [0, 3, 8, 15])
def test_a_ply_of_any_degree_renders_as_the_reference_does(tmp_path, terms):
    (tmp_path / "a.ply").write_bytes(ply(gaussians := cloud(terms=terms)))
    view = nerf.load(tmp_path / "a.ply").render(CAMERA)
    color, depth, opacity = reference.render(gaussians, CAMERA)
    assert np.abs(view.color[0] - color).max() < 0.005 and color.std() > 0.1
    assert np.abs(view.opacity[0] - opacity).max() < 0.005
    assert np.abs(view.depth[0] - depth)[opacity > 0.5].max() < 0.03


def test_rendering_is_the_same_in_any_batch_and_at_any_scale():
    small = cloud()
    large = replace(small, positions=1000 * small.positions + 5000, scales=1000 * small.scales)
    poses = CAMERA.poses * (1, 1, 1, 1000) + (0, 0, 0, 5000)
    views = Splats(large).render(CAMERA.replace(poses=poses)[[0, 0, 0]])
    assert np.abs(views.color - Splats(small).render(CAMERA).color).max() < 0.005


def test_inrias_cameras_are_found_and_wrong_ones_are_not_used(tmp_path):
    (path := tmp_path / "point_cloud" / "iteration_7" / "point_cloud.ply").parent.mkdir(
        parents=True
    )
    path.write_bytes(ply(cloud()))
    entry = {"rotation": (CAMERA.rotations[0] * (1, -1, -1)).tolist(), "position": [1.5, -2, 0.5]}
    entry |= {"fx": 90, "fy": 90, "width": 80, "height": 60}
    (tmp_path / "cameras.json").write_text(json.dumps([entry]))
    scene = nerf.load(path)
    assert np.allclose(scene.cameras.poses, CAMERA.poses) and scene.up[2] > 0.9
    (tmp_path / "cameras.json").write_text(json.dumps([entry | {"position": [0, 0, 900]}]))
    with pytest.warns(UserWarning, match="see none"):
        assert len(nerf.load(path).cameras) > 10


@pytest.mark.parametrize("up", [(0, 0, 1), (0, 1, 0), (0.2, -1, -0.5)])
def test_a_place_gets_its_up_from_the_floor_and_viewpoints_inside(fair, up):
    cameras = fair.cameras[::2].resized((80, 50))
    views = fair.render(cameras)
    depth = np.where(np.isfinite(views.depth), views.depth, np.nan)
    points = cameras.positions[:, None, None] + depth[..., None] * cameras.rays()
    normals = unit(np.cross(np.gradient(points, axis=1), np.gradient(points, axis=2)))
    kept = np.isfinite(normals.sum(axis=-1) + depth)
    turn = Rotation.align_vectors(up, (0, 0, 1))[0]
    x, y, z = turn.apply(normals[kept]).T
    shapes = (
        np.outer(depth[kept], (0.012, 0.012, 0.001)),
        np.column_stack([1.001 + z, -y, x, 0 * x]),
    )
    looks = np.full(len(x), 0.9), views.color[kept], np.empty((len(x), 0, 3))
    scene = Splats(Gaussians(turn.apply(points[kept]), *shapes, *looks))
    places = turn.inv().apply(scene.cameras.positions.copy())
    assert scene.up @ unit(up) > 0.999 and np.abs(places).max() < 10.5 and places[:, 2].min() > 0
    assert search(scene, np.std, size=(16, 16), budget=8, starts=6).best


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ply", b"", "no PLY header"),
        ("a.ply", ply(cloud())[:-1], "cut short"),
        ("a.ply", ply(cloud(), ["scale_0", "rot_3"]), "lacks scale_0, rot_3; a plain point cloud"),
        ("a.ply", ply(cloud(), ["f_rest_44"]), "no whole degree"),
        ("a.ply", ply(cloud()).replace(b"vertex 400", b"vertex 9000000000"), "limit"),
        ("a.ply", ply(replace(cloud(), positions=np.full((400, 3), np.nan))), "not finite"),
        ("a.splat", b"", "claims 0"),
        ("a.splat", bytes(33), "cut short"),
        ("a.spz", gzip.compress(spz(2**31)), "limit"),
        ("a.spz", gzip.compress(spz(20_000_000)), "cut short"),
        ("a.spz", gzip.compress(spz())[:-9], "ended before"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_explained(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        nerf.load(tmp_path / name)


@settings(max_examples=150)
@given(st.data(), st.sampled_from([".ply", ".splat", ".spz"]))
def test_damage_is_an_input_error_or_a_finite_picture(tmp_path_factory, data, kind):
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


def test_an_spz_that_was_turned_over_takes_the_cameras_of_its_ply(data, tmp_path):
    (tmp_path / "a.spz").symlink_to(data / "splats" / "biker.spz")
    cameras = nerf.load(data / "splats" / "biker.compressed.ply").cameras
    (tmp_path / "cameras.json").write_text(json.dumps({"frames": to_frames(cameras)}))
    with pytest.warns(UserWarning, match="turned to match"):
        scene = nerf.load(tmp_path / "a.spz")
    assert np.allclose(scene.cameras.positions, cameras.positions * (1, -1, -1))
    assert "turned" in scene.notes[0]


def ball_as_spz(extension=b""):
    """With nothing in its shape to say which way is up."""
    fixed = np.round(cloud().positions * 4096).astype("<i4")[..., None].view("u1")[..., :3]
    header = struct.pack("<4sII4B", b"NGSP", 2, 400, 0, 12, 2 * bool(extension), 0)
    rest = bytes([200] * 400 + [128] * 1200 + [128] * 1200 + [128] * 1200)
    return gzip.compress(header + fixed.tobytes() + rest + extension)


@pytest.mark.parametrize("up", [(0, -1, 0), (0, 1, 0), (0, 0, 1)])
def test_an_spz_keeps_its_plys_axes_and_real_cameras_outrank_a_guess(tmp_path, up):
    (tmp_path / "a.spz").write_bytes(ball_as_spz())
    guessed = nerf.load(tmp_path / "a.spz")
    assert guessed.up.tolist() == [0, -1, 0] and "guessed to be (0, -1, 0)" in guessed.notes[0]
    cameras = nerf.load(tmp_path / "a.spz", up=up).cameras
    (tmp_path / "cameras.json").write_text(json.dumps({"frames": to_frames(cameras)}))
    scene = nerf.load(tmp_path / "a.spz")
    assert np.allclose(scene.cameras.poses, cameras.poses) and not scene.notes
    assert scene.up == pytest.approx(up, abs=0.01)


@pytest.mark.parametrize(("axes", "up"), [(4, [0, 1, 0]), (6, [0, -1, 0]), (12, [0, 0, 1])])
def test_an_spz_may_state_its_axes(tmp_path, axes, up):
    other = struct.pack("<II", 0xADBE0002, 12) + bytes(12)
    (tmp_path / "a.spz").write_bytes(ball_as_spz(other + struct.pack("<III", 0xADBE0003, 4, axes)))
    assert nerf.load(tmp_path / "a.spz").up.tolist() == up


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
def test_a_ply_may_state_up(tmp_path, comment, up):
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
def test_a_ply_may_be_marked_as_antialiased(tmp_path, comment, antialiased):
    (tmp_path / "a.ply").write_bytes(ply(cloud(), comment=f"comment {comment}\n"))
    color = nerf.load(tmp_path / "a.ply").render(CAMERA).color
    right, wrong = (
        np.abs(color - Splats(replace(cloud(), antialiased=mode)).render(CAMERA).color).max()
        for mode in (antialiased, not antialiased)
    )
    assert right < 0.005 < 0.02 < wrong


def test_2d_gaussians_are_flat(tmp_path):
    (tmp_path / "a.ply").write_bytes(ply(cloud(), ["scale_2"]))
    flat = replace(cloud(), scales=cloud().scales * (1, 1, 1e-6))
    color = nerf.load(tmp_path / "a.ply").render(CAMERA).color[0]
    assert np.abs(color - reference.render(flat, CAMERA)[0]).max() < 0.005


def test_map_coordinates_keep_their_digits(tmp_path):
    shift = np.array([583_000, -40, 4_507_000.0])
    far = replace(cloud(), positions=cloud().positions + shift)
    (tmp_path / "a.ply").write_bytes(ply(far, kind="double"))
    poses = CAMERA.poses.copy()
    poses[:, :3, 3] += shift
    color = nerf.load(tmp_path / "a.ply").render(CAMERA.replace(poses=poses)).color
    assert np.abs(color - Splats(cloud()).render(CAMERA).color).max() < 0.005


def test_the_id_changes_with_any_gaussian_and_cameras_export(tmp_path):
    moved = cloud()
    moved.positions[5, 0] += 0.01
    scene = Splats(cloud())
    assert scene.id == Splats(cloud()).id != Splats(moved).id
    path = Shots(scene.cameras, scene.worlds).export("nerfstudio", tmp_path / "path.json")
    first = json.loads(path.read_text())["camera_path"][0]["camera_to_world"]
    assert np.allclose(first, scene.cameras.poses[0].ravel())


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
