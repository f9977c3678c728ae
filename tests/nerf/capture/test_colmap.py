import shutil

import numpy as np
import pytest
from PIL import Image

import nerf
from nerf.capture.colmap_model import read_model
from scene_search import InputError, Shots


@pytest.fixture
def folder(ring, tmp_path):
    """A fragment in sparse/0, the whole model in sparse/1, and half-size photos."""
    Shots(ring[:3]).export("colmap", tmp_path / "sparse" / "0")
    Shots(ring).export("colmap", tmp_path / "sparse" / "1")
    (tmp_path / "images_2").mkdir()
    for name in Shots(ring).names:
        Image.new("RGB", (8, 6), "red").save(tmp_path / "images_2" / name)
    return tmp_path


def test_the_largest_model_is_read_with_its_masks(ring, folder):
    (folder / "masks").mkdir()
    Image.new("L", (8, 6)).save(folder / "masks" / "view_02.png.png")
    for path in (folder, folder / "sparse" / "1"):
        capture = nerf.read_capture(path)
        assert np.allclose(capture.cameras.rays(), ring.resized((8, 6)).rays())
        assert [capture.read(i)[..., 3].max() for i in range(3)] == [255, 0, 255]


def test_a_fragment_is_refused(folder):
    shutil.rmtree(folder / "sparse" / "1")
    with pytest.raises(InputError, match="only 3 of 12"):
        nerf.read_capture(folder)


def test_real_models_agree_with_their_text_and_with_llff(data, tmp_path):
    rigs, both = data / "formats" / "colmap-rigs", data / "formats" / "colmap-and-llff"
    binary, text = (
        read_model(rigs / name) for name in ("sparse/0/images.bin", "sparse_txt/images.txt")
    )
    assert len(binary) == len(text) == 3
    assert all(np.allclose(binary[n].poses, text[n].poses) for n in text)
    (tmp_path / "images").mkdir()
    for name, camera in read_model(both / "sparse/0/images.bin").items():
        Image.new("RGB", tuple(camera.size[0] // 16)).save(tmp_path / "images" / name)
    (tmp_path / "sparse").symlink_to(both / "sparse")
    shutil.copy(both / "poses_bounds.npy", tmp_path)
    colmap, llff = (
        nerf.read_capture(tmp_path / name).cameras for name in (".", "poses_bounds.npy")
    )
    assert len(colmap) == 41 and np.allclose(colmap.poses, llff.poses, atol=1e-6)
    assert np.allclose(colmap.focal, llff.focal)
