import runpy
import subprocess
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import nerf
from nerf.capture.writing import write_transforms
from scene_search import InputError

encode = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "phone.py"))["encode"]


def assert_same_turns(found, true):
    first, second = (Rotation.from_matrix(c.rotations.copy()) for c in (found, true))
    angles = [np.degrees((each[0].inv() * each).magnitude()) for each in (first, second)]
    assert angles[0] == pytest.approx(angles[1], abs=3)


def test_bare_photos_of_any_kind_are_posed_once_and_stand_upright(
    fair, tmp_path, monkeypatch, walk
):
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


def test_photos_in_a_folder_for_each_camera_are_posed_masked_and_mended(
    fair, tmp_path, cache, walk
):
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


def test_a_phone_video_gives_sharp_upright_evenly_exposed_frames(fair, tmp_path, walk):
    pictures = fair.still(cameras := walk(16)).to_uint8()
    encode(pictures, tmp_path / "a.MOV")
    capture = nerf.read_capture(tmp_path / "a.MOV")
    numbers = [int(photo.path.stem) for photo in capture.photos]
    assert len(numbers) >= 12 and not {3, 10} & set(numbers)
    assert_same_turns(capture.cameras, cameras[numbers])
    frames = np.array([capture.read(i)[..., :3] for i in range(len(capture))])
    gains = frames.mean(axis=(1, 2, 3)) / pictures[numbers].mean(axis=(1, 2, 3))
    assert np.ptp(gains) < 0.05 and np.abs(frames / gains.mean() - pictures[numbers]).mean() < 8


def test_a_pan_from_one_spot_is_refused_with_advice(fair, tmp_path, walk):
    encode(fair.still(walk(12, radius=0.02)).to_uint8(), tmp_path / "a.mp4", hdr=False, spoil=False)
    with pytest.raises(InputError, match="a.mp4.*instead of turning on one spot"):
        nerf.read_capture(tmp_path / "a.mp4")
