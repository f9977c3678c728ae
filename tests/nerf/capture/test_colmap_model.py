import contextlib
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nerf.capture.colmap_model import read_model
from scene_search import InputError

LENS = struct.pack("<QIIQQ4d", 1, 7, 2, 64, 48, 50, 32, 24, 0.1)
IMAGES = (
    struct.pack("<QI7dI", 1, 3, 1, 0, 0, 0, 1, 2, 3, 7)
    + b"a b.png\0"
    + struct.pack("<Q3d", 1, 0, 0, 0)
)
TEXTS = b"7 SIMPLE_RADIAL 64 48 50 32 24 0.1\n", b"# note\n3 1 0 0 0 1 2 3 7 a b.png\n1.0 2.0 -1\n"


def model(folder, lenses, images, kind):
    (folder / f"cameras.{kind}").write_bytes(lenses)
    (folder / f"images.{kind}").write_bytes(images)
    return read_model(folder / f"images.{kind}")


def test_text_as_editors_leave_it_equals_binary(tmp_path):
    binary = model(tmp_path, LENS, IMAGES, "bin")
    assert binary == model(tmp_path, *TEXTS, "txt")
    assert np.allclose(binary["a b.png"].positions, (-1, -2, -3))
    stripped = b"\xef\xbb\xbf3 1 0 0 0 1 2 3 7 a b.png\r\n4 1 0 0 0 1 2 3 7 sub\\c.png\r\n"
    assert [*model(tmp_path, TEXTS[0], stripped, "txt")] == ["a b.png", "sub/c.png"]


def test_a_rational_lens_is_followed_and_others_are_named(tmp_path):
    lens = b"7 FULL_OPENCV 640 480 500 500 320 240 0.3 0.1 0 0 0.01 0.4 0.05 0.02"
    camera = model(tmp_path, lens, TEXTS[1], "txt")["a b.png"]
    x, r2 = 0.6, 0.36
    bent = (
        x
        * (1 + 0.3 * r2 + 0.1 * r2**2 + 0.01 * r2**3)
        / (1 + 0.4 * r2 + 0.05 * r2**2 + 0.02 * r2**3)
    )
    assert camera.project([[x - 1, -2, -2]])[0][0, 0] == pytest.approx(
        (320 + 500 * bent, 240), abs=0.05
    )
    with pytest.raises(InputError, match="cameras.txt: line 1: the FOV lens"):
        model(tmp_path, b"7 FOV 64 48 50 50 32 24 1", TEXTS[1], "txt")


def test_cut_and_inflated_files_are_refused(tmp_path):
    for end in range(len(IMAGES)):
        with pytest.raises(InputError, match="images.bin.*cut short"):
            model(tmp_path, LENS, IMAGES[:end], "bin")
    with pytest.raises(InputError, match="limit"):
        model(tmp_path, LENS, struct.pack("<Q", 2**60), "bin")


@given(st.data(), st.sampled_from([(LENS, IMAGES, "bin"), (*TEXTS, "txt")]), st.integers(0, 1))
def test_damage_is_an_input_error_or_a_sound_camera(tmp_path_factory, data, files, which):
    files = [bytearray(files[0]), bytearray(files[1]), files[2]]
    at = data.draw(st.integers(0, len(files[which]) - 1))
    files[which][at : at + data.draw(st.integers(0, 8))] = data.draw(st.binary(max_size=8))
    with contextlib.suppress(InputError):
        for camera in model(tmp_path_factory.mktemp("fuzz"), *files).values():
            assert np.allclose(camera.rotations[0] @ camera.rotations[0].T, np.eye(3))


@pytest.mark.parametrize(
    ("number", "name", "lens"), [(14, "SIMPLE_FISHEYE", [50]), (15, "FISHEYE", [50, 50])]
)
def test_plain_fisheyes_are_equidistant(tmp_path, number, name, lens):
    packed = struct.pack(f"<QIIQQ{len(lens) + 2}d", 1, 7, number, 64, 48, *lens, 32, 24)
    text = f"7 {name} 64 48 {' '.join(map(str, lens))} 32 24".encode()
    for cameras in model(tmp_path, packed, IMAGES, "bin"), model(tmp_path, text, TEXTS[1], "txt"):
        pixel = cameras["a b.png"].project([[np.tan(0.6) - 1, -2, -2]])[0][0, 0]
        assert pixel == pytest.approx((32 + 50 * 0.6, 24), abs=0.01)
