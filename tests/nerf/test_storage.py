from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import nerf
from scene_search import InputError


def test_a_saved_scene_renders_the_same(scene, scene_file):
    loaded, camera = nerf.load(scene_file), scene.cameras[3]
    assert loaded.cameras == scene.cameras and loaded.info == scene.info
    assert loaded.id == scene.id
    assert np.array_equal(loaded.still(camera).color, scene.still(camera).color)


def test_a_version_1_file_renders_as_it_did():
    folder = Path(__file__).with_name("data")
    scene = nerf.load(folder / "version_1.scene")
    expected = np.asarray(Image.open(folder / "version_1.png"), int)
    assert np.abs(scene.render(scene.cameras[0]).to_uint8()[0] - expected).mean() < 0.1
    assert np.abs(scene.photo(0).to_uint8()[0] - expected).mean() < 30


def test_saving_never_overwrites_by_accident_or_leaves_half_a_file(scene, tmp_path, monkeypatch):
    path = tmp_path / "a.scene"
    path.write_text("earlier")
    with pytest.raises(InputError, match="exists"):
        scene.save(path)

    def disk_full(temporary, data):
        temporary.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", disk_full)
    with pytest.raises(OSError):
        scene.save(path, overwrite=True)
    assert [p.read_text() for p in tmp_path.iterdir()] == ["earlier"]


def test_damaged_foreign_and_newer_files_are_named(scene_file, tmp_path):
    path, whole = tmp_path / "bad.scene", scene_file.read_bytes()
    flipped = whole[:-50] + bytes([whole[-50] ^ 1]) + whole[-49:]
    newer = whole.replace(b'format_version\\": 1', b'format_version\\": 9')
    cases = [
        (b"", "not a scene"),
        (whole[:-9], "cut short"),
        (flipped, "damaged"),
        (newer, "upgrade"),
    ]
    for content, cause in cases:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"bad.scene: .*{cause}"):
            nerf.load(path)
    save_file({"weights": np.zeros(3)}, path)
    with pytest.raises(InputError, match="not a scene"):
        nerf.load(path)
