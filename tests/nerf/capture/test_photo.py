import numpy as np
import pytest
from PIL import Image

from scene_search import InputError


def with_orientation(number):
    (exif := Image.Exif())[0x0112] = number
    return exif


def test_exif_rotation_leaves_pixels_alone_and_sets_up(tmp_path, save, grey, describe):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a.jpg", grey(), exif=exif)
    capture = describe(tmp_path, ["a.jpg"], w=8, h=4)
    assert capture.read(0).shape == (4, 8, 4)
    assert capture.up == pytest.approx([-1, 0, 0])
    with pytest.raises(InputError, match="8x4 but its camera is 4x8"):
        describe(tmp_path, ["a.jpg"], w=4, h=8)


@pytest.mark.parametrize("mode", ["L", "P", "I;16", "CMYK", "LA"])
def test_every_pixel_format_gives_the_same_colour(tmp_path, mode, grey, describe):
    plain = Image.fromarray(grey(102))
    deep = Image.fromarray(np.full((4, 8), 102 * 257, np.uint16))
    (deep if mode == "I;16" else plain.convert(mode)).save(tmp_path / "a.tiff")
    assert describe(tmp_path, ["a.tiff"]).read(0)[0, 0].tolist() == [102, 102, 102, 255]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_oriented_as_a_png_is(tmp_path, orientation, save, describe):
    pixels = np.arange(96, dtype=np.uint8).reshape(4, 8, 3)
    captures = []
    for name in ("a.png", "a.tif"):
        save(tmp_path / name, pixels, exif=with_orientation(orientation))
        captures.append(describe(tmp_path, [name], w=8, h=4))
        assert np.array_equal(captures[-1].read(0)[..., :3], pixels)
    assert np.array_equal(captures[0].up, captures[1].up)


def test_a_tiff_that_was_posed_upright_is_turned_once(tmp_path, save, describe):
    pixels = np.arange(96, dtype=np.uint8).reshape(4, 8, 3)
    save(tmp_path / "a.tif", pixels, exif=with_orientation(6))
    capture = describe(tmp_path, ["a.tif"], w=4, h=8)
    assert np.array_equal(capture.read(0)[..., :3], np.rot90(pixels, -1))
    assert capture.up == pytest.approx([0, 1, 0])


def test_float_pixels_are_read_and_unknown_scales_are_refused(tmp_path, save, describe):
    save(tmp_path / "a.tif", np.full((4, 8), 0.4, np.float32))
    assert describe(tmp_path, ["a.tif"]).read(0)[0, 0].tolist() == [102, 102, 102, 255]
    for pixels, cause in [(np.float32(102), "from 102 to 102"), (np.uint16(4000), "12 of its 16")]:
        save(tmp_path / "a.tif", np.full((4, 8), pixels))
        with pytest.raises(InputError, match=f"a.tif: .*{cause}"):
            describe(tmp_path, ["a.tif"]).read(0)


def test_a_fault_of_ours_is_not_blamed_on_the_file(tmp_path, monkeypatch, save, grey, describe):
    save(tmp_path / "a.png", grey())
    capture = describe(tmp_path, ["a.png"])
    monkeypatch.setattr("nerf.capture.photo.to_srgb", lambda: None)
    with pytest.raises(TypeError):
        capture.read(0)


def test_both_kinds_of_mask_remove_pixels(tmp_path, save, grey, describe):
    left = np.zeros((4, 8), np.uint8)
    left[:, :4] = 1
    for name, pixels in {"a": grey(), "b": grey(), "mask": left, "dynamic_mask_b": left}.items():
        save(tmp_path / f"{name}.png", pixels)
    capture = describe(tmp_path, [{"file_path": "a.png", "mask_path": "mask.png"}, "b.png"])
    kept = [capture.downscaled(2).read(i)[0, :, 3].tolist() for i in range(2)]
    assert kept == [[255, 255, 0, 0], [0, 0, 255, 255]]


@pytest.mark.parametrize("kind", ["grey.png", "grey.jpg", "white.png", "deep.png"])
def test_a_mask_means_the_same_however_it_was_saved(tmp_path, kind, save, grey, describe):
    kept = np.hypot(*(np.indices((48, 64)) - 25)) > 15
    level = kept * np.uint8(255)
    layers = {"grey": level, "deep": kept * np.uint16(65535)}
    layers |= {"white": np.dstack([level | 255, level])}
    save(tmp_path / kind, layers[kind[:-4]])
    save(tmp_path / "a.png", grey(size=(64, 48)))
    capture = describe(tmp_path, [{"file_path": "a.png", "mask_path": kind}])
    assert np.array_equal(capture.read(0)[..., 3] > 0, kept)


@pytest.mark.parametrize("paint", [(0, 0, 0, 255), (255, 0, 0, 100)])
@pytest.mark.parametrize("ground", [0, 255])
def test_what_is_painted_over_on_a_clear_layer_is_never_shown(
    tmp_path, paint, ground, save, grey, describe
):
    layer = np.full((4, 8, 4), (ground, ground, ground, 0), np.uint8)
    layer[:, :3] = paint
    save(tmp_path / "a.png", grey())
    save(tmp_path / "dynamic_mask_a.png", layer)
    assert (describe(tmp_path, ["a.png"]).read(0)[0, :, 3] > 0).tolist() == [0] * 3 + [1] * 5
    (tmp_path / "dynamic_mask_a.png").rename(tmp_path / "mask.png")
    capture = describe(tmp_path, [{"file_path": "a.png", "mask_path": "mask.png"}])
    if any(paint[:3]):
        assert not capture.read(0)[:, :3].any()
    else:
        with pytest.raises(InputError, match="mask.png.*black on a transparent ground"):
            capture.read(0)
