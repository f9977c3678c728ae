import hashlib
import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import nerf
from nerf.capture.writing import write_transforms
from nerf.posing import video
from scene_search import Cameras, InputError, Shots, film, search

encode = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "phone.py"))["encode"]


def walk(count, radius=9.0):
    turn = np.linspace(0, 0.8, count)
    around = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
    places = (9 - radius, 0, 4) + radius * around
    return Cameras.look_at(places, places - 9 * around - (0, 0, 3.5), size=(320, 240))


def assert_same_turns(found, true):
    first, second = (Rotation.from_matrix(c.rotations.copy()) for c in (found, true))
    angles = [np.degrees((each[0].inv() * each).magnitude()) for each in (first, second)]
    assert angles[0] == pytest.approx(angles[1], abs=3)


def test_bare_photos_of_any_kind_are_posed_once_and_stand_upright(fair, tmp_path, monkeypatch):
    pillow_heif.register_heif_opener()
    (sideways := Image.Exif())[0x0112] = 6
    for i, pixels in enumerate(fair.still(cameras := walk(12)).to_uint8()):
        if i % 6:
            Image.fromarray(np.rot90(pixels)).save(
                tmp_path / f"a {i}.JPG", exif=sideways, quality=95
            )
        else:
            Image.fromarray(pixels).save(tmp_path / f"a {i}.{'heic' if i else 'png'}", quality=95)
    Image.new("RGB", (320, 240)).save(tmp_path / "lens cap.jpg")
    (tmp_path / "._a 1.JPG").write_text("from macOS")
    before, capture = sorted(tmp_path.iterdir()), nerf.read_capture(tmp_path)
    assert (len(capture), capture.offered) == (12, 13) and sorted(tmp_path.iterdir()) == before
    assert capture.cameras.forward @ capture.up == pytest.approx(cameras.forward[:, 2], abs=0.12)
    assert capture.cameras.rotations[0, :, 1] @ capture.up > 0.8
    copy = nerf.read_capture(write_transforms(capture, tmp_path / "posed", False))
    assert np.allclose(copy.cameras.poses, capture.cameras.poses) and np.allclose(
        copy.up, capture.up
    )
    assert np.allclose(copy.worlds.nerfstudio, capture.worlds.nerfstudio)
    monkeypatch.setattr(subprocess, "Popen", None)
    assert nerf.read_capture(tmp_path).cameras == capture.cameras


def test_photos_in_a_folder_for_each_camera_are_posed_masked_and_mended(fair, tmp_path, cache):
    for i, pixels in enumerate(fair.still(cameras := walk(12)).to_uint8()):
        (folder := tmp_path / f"cam{i // 6}").mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{i % 6}.jpg", quality=95)
    (tmp_path / "masks" / "cam1").mkdir(parents=True)
    Image.new("L", (320, 240)).save(tmp_path / "masks" / "cam1" / "2.jpg.png")
    before, capture = set(cache.glob("poses/*/kept/images.bin")), nerf.read_capture(tmp_path)
    assert_same_turns(capture.cameras, cameras)
    assert [i for i in range(12) if not capture.read(i).any()] == [8]
    (model,) = set(cache.glob("poses/*/kept/images.bin")) - before
    model.write_bytes(model.read_bytes()[:-9])
    assert_same_turns(nerf.read_capture(tmp_path).cameras, cameras)


def test_poses_that_the_first_release_found_keep_their_world(tmp_path, monkeypatch, cache):
    for i in range(8):
        Image.new("RGB", (320, 240)).save(tmp_path / f"{i}.png")
    stamped = [
        (str(p), [(p.stat().st_size, p.stat().st_mtime_ns)]) for p in sorted(tmp_path.glob("*"))
    ]
    name = hashlib.sha256(repr([("poses 1", []), stamped]).encode()).hexdigest()[:20]
    Shots(cameras := walk(8)).export("colmap", tmp_path / "model")
    text = tmp_path / "model" / "images.txt"
    text.write_text(re.sub(r"\S*?(\d+)\.png", lambda m: f"{int(m[1]) - 1}.jpg", text.read_text()))
    (earlier := cache / "poses" / name).mkdir(parents=True)
    convert = "import sys, pycolmap; pycolmap.Reconstruction(sys.argv[1]).write(sys.argv[2])"
    subprocess.run([sys.executable, "-c", convert, text.parent, earlier], check=True)
    shutil.rmtree(text.parent)
    monkeypatch.setattr(subprocess, "Popen", None)
    for _ in range(2):
        assert np.allclose(nerf.read_capture(tmp_path).cameras.poses, cameras.poses)
    assert not earlier.exists()


def test_a_phone_video_gives_sharp_upright_evenly_exposed_frames(fair, tmp_path):
    pictures = fair.still(cameras := walk(16)).to_uint8()
    encode(pictures, tmp_path / "a.MOV")
    capture = nerf.read_capture(tmp_path / "a.MOV")
    numbers = [int(photo.path.stem) for photo in capture.photos]
    assert len(numbers) >= 12 and not {3, 10} & set(numbers)
    assert_same_turns(capture.cameras, cameras[numbers])
    frames = np.array([capture.read(i)[..., :3] for i in range(len(capture))])
    gains = frames.mean(axis=(1, 2, 3)) / pictures[numbers].mean(axis=(1, 2, 3))
    assert np.ptp(gains) < 0.05 and np.abs(frames / gains.mean() - pictures[numbers]).mean() < 8


def test_a_pan_from_one_spot_is_refused_with_advice(fair, tmp_path):
    encode(fair.still(walk(12, radius=0.02)).to_uint8(), tmp_path / "a.mp4", hdr=False, spoil=False)
    with pytest.raises(InputError, match="a.mp4.*instead of turning on one spot"):
        nerf.read_capture(tmp_path / "a.mp4")


def test_a_video_that_is_cut_short_is_refused(fair, tmp_path):
    path = film(fair, Shots(walk(40).resized((64, 48)), fps=10), tmp_path, still=False)
    (tmp_path / "frames").mkdir()
    assert len(video.extract(path, tmp_path / "frames", False)) > 20
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="tour.mp4: .*(cut short|damaged)"):
        nerf.read_capture(path)


def test_frames_are_spread_by_motion_and_not_by_time():
    scenery = np.random.default_rng(0).uniform(0, 255, (20, 8, 8))
    chosen = video.choose(np.ones(119), scenery[[0] * 100 + [*range(1, 20)]])
    assert chosen == [0, *range(100, 119)]


@pytest.mark.parametrize("content", [b"", b"text" * 500, b"ffconcat version 1.0\nfile other.mp4\n"])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match="a.mp4: "):
        nerf.read_capture(tmp_path / "a.mp4")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script")
def test_a_crash_of_pycolmap_is_an_error_and_is_not_remembered(tmp_path, monkeypatch, cache):
    for i in range(8):
        Image.new("RGB", (32, 32)).save(tmp_path / f"{i}.png")
    (tmp_path / "python").write_text("#!/bin/sh\necho bad luck >&2\nkill -9 $$\n")
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    before = set(cache.glob("poses/*"))
    with pytest.raises(InputError, match="pycolmap failed.*bad luck"):
        nerf.read_capture(tmp_path)
    assert set(cache.glob("poses/*")) == before


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_another_world_changes_only_the_coordinates(photos, scene, tmp_path, scale):
    top, turn = (
        json.loads((photos / "transforms.json").read_text()),
        Rotation.from_rotvec([1, 2, 0.5]),
    )
    shift = scale * np.array([1e4, -3e3, 500])
    for frame in top["frames"]:
        pose = turn.as_matrix() @ np.array(frame["transform_matrix"])[:3]
        pose[:, 3] = scale * pose[:, 3] + shift
        frame |= {"transform_matrix": pose.tolist(), "file_path": str(photos / frame["file_path"])}
    (tmp_path / "transforms.json").write_text(json.dumps(top))
    other = nerf.train(tmp_path, rays=2_500_000, holdout=8)
    assert other.info["psnr"] == pytest.approx(scene.info["psnr"], abs=0.4)
    found = [search(s, np.std, strategy="grs", budget=40, size=(32, 20)) for s in (scene, other)]
    here, there = (np.concatenate([r.camera.positions for r in f.history[:30]]) for f in found)
    assert np.allclose(turn.inv().apply(there - shift) / scale, here, atol=1e-4)
    assert found[0].best[0].score == pytest.approx(found[1].best[0].score, rel=0.1)
