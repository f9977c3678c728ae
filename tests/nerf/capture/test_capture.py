import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import nerf
from nerf.capture.capture import flatten
from nerf.fitting.rays import DIRECTION, PHOTO, TARGET, Rays
from scene_search import InputError

POSE = np.eye(4).tolist()


def save(path, pixels, **options):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.asarray(pixels)).save(path, **options)


def grey(level=100, size=(8, 4)):
    return np.full((size[1], size[0], 3), level, np.uint8)


def describe(folder, frames, name="transforms.json", **top):
    frames = [{"file_path": f} if isinstance(f, str) else f for f in frames]
    frames = [{"transform_matrix": POSE} | frame for frame in frames]
    (folder / name).write_text(json.dumps({"camera_angle_x": 1, "frames": frames} | top))
    return nerf.read_capture(folder)


def test_blender_has_bare_names_alpha_and_its_own_test_split(tmp_path):
    for name in ("train/r_10", "train/r_2", "test/r_0"):
        save(tmp_path / f"{name}.png", np.full((4, 8, 4), (255, 0, 0, 128), np.uint8))
    describe(tmp_path, ["./train/r_10", "./train/r_2"], "transforms_train.json")
    capture = describe(tmp_path, ["./test/r_0"], "transforms_test.json")
    training, test = capture.split(holdout=2)
    assert [p.path.stem for p in training.photos + test.photos] == ["r_2", "r_10", "r_0"]
    color, counted = flatten(capture.read(0), np.ones(3))
    assert color[0, 0] == pytest.approx([1, 0.5, 0.5], abs=0.01) and counted.all()


def test_windows_paths_spaces_and_rounded_downscaled_copies(tmp_path):
    save(tmp_path / "images_4" / "my photo.jpg", grey(size=(26, 13)))
    capture = describe(tmp_path, ["images\\my photo.jpg"], fl_x=80, w=102, h=50)
    assert capture.cameras.focal[0] == pytest.approx([80 * 26 / 102, 80 * 13 / 50])
    with pytest.raises(InputError, match='"w" and "h" are needed'):
        describe(tmp_path, ["images/my photo.jpg"], fl_x=80)


def test_missing_photos_are_an_error_unless_instant_ngp_culled_them(tmp_path):
    save(tmp_path / "a.png", grey())
    with pytest.raises(InputError, match=r"frame 1: .*b.png not found; also tried"):
        describe(tmp_path, ["a.png", "b.png"])
    with pytest.warns(UserWarning, match="1 of 2 photos are absent"):
        assert len(describe(tmp_path, [{"file_path": "a.png", "sharpness": 9}, "b.png"])) == 1


def test_both_kinds_of_mask_remove_pixels(tmp_path):
    left = np.zeros((4, 8), np.uint8)
    left[:, :4] = 1
    for name, pixels in {"a": grey(), "b": grey(), "mask": left, "dynamic_mask_b": left}.items():
        save(tmp_path / f"{name}.png", pixels)
    capture = describe(tmp_path, [{"file_path": "a.png", "mask_path": "mask.png"}, "b.png"])
    kept = [capture.downscaled(2).read(i)[0, :, 3].tolist() for i in range(2)]
    assert kept == [[255, 255, 0, 0], [0, 0, 255, 255]]


def test_a_fisheyes_corners_past_its_model_are_masked(tmp_path):
    save(tmp_path / "a.png", grey(size=(200, 200)))
    counted = describe(tmp_path, ["a.png"], fl_x=60, is_fisheye=True).read(0)[..., 3] > 0
    assert counted.mean() == pytest.approx(np.pi * (60 * np.radians(89)) ** 2 / 200**2, abs=0.03)


def test_nerfstudio_split_lists(tmp_path):
    for name in "abc":
        save(tmp_path / f"{name}.png", grey())
    capture = describe(
        tmp_path, ["a.png", "b.png", "c.png"], train_filenames=["./b.png"], val_filenames=["a.png"]
    )
    assert [[p.path.stem for p in part.photos] for part in capture.split()] == [["b"], ["a"]]


def test_exif_rotation_leaves_pixels_alone_and_sets_up(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a.jpg", grey(), exif=exif)
    capture = describe(tmp_path, ["a.jpg"], w=8, h=4)
    assert capture.read(0).shape == (4, 8, 4)
    assert capture.up == pytest.approx([-1, 0, 0])
    with pytest.raises(InputError, match="8x4 but its camera is 4x8"):
        describe(tmp_path, ["a.jpg"], w=4, h=8)


@pytest.mark.parametrize("mode", ["L", "P", "I;16", "CMYK", "LA"])
def test_every_pixel_format_gives_the_same_colour(tmp_path, mode):
    plain = Image.fromarray(grey(102))
    deep = Image.fromarray(np.full((4, 8), 102 * 257, np.uint16))
    (deep if mode == "I;16" else plain.convert(mode)).save(tmp_path / "a.tiff")
    assert describe(tmp_path, ["a.tiff"]).read(0)[0, 0].tolist() == [102, 102, 102, 255]


def test_llff_axes_hidden_files_and_counts(tmp_path):
    down, right, back = (0, 0, -1), (0, 1, 0), (1, 0, 0)
    row = [*np.column_stack([down, right, back, (5, 6, 7), (16, 32, 40)]).ravel(), 1, 9]
    np.save(tmp_path / "poses_bounds.npy", [row, row])
    for name in ("images_4/1.png", "images_4/2.PNG", "images_4/._1.png", "images_8/1.png"):
        save(tmp_path / name, grey())
    cameras = nerf.read_capture(tmp_path).cameras
    assert cameras.poses[0, :3].T.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0], [5, 6, 7]]
    assert cameras.focal[0].tolist() == [10, 10]
    save(tmp_path / "images_4" / "3.png", grey())
    with pytest.raises(InputError, match="2 poses, but 3 photos"):
        nerf.read_capture(tmp_path)


@pytest.mark.parametrize("name", ["transforms.json", "photo_008.jpg", "photo_003.jpg"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_cut_file_is_named_before_training_starts(photos, tmp_path, name, share):
    file = shutil.copytree(photos, tmp_path / "copy") / name
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(InputError, match=name):
        nerf.train(file.parent, holdout=8, seconds=3600)


@pytest.mark.parametrize("fisheye", [False, True])
def test_training_rays_pass_through_their_pixels(tmp_path, fisheye):
    y, x = np.mgrid[:37, :50]
    save(tmp_path / "a.png", np.dstack([x, y, 0 * x]).astype(np.uint8))
    save(tmp_path / "mask.png", (x < 40).astype(np.uint8))
    moved = (np.eye(4) + np.eye(4, k=3)).tolist()
    frames = [
        {"file_path": "a.png", "mask_path": "mask.png", "transform_matrix": m}
        for m in (POSE, moved)
    ]
    rays = Rays(describe(tmp_path, frames, k1=0.1, p2=0.01, is_fisheye=fisheye))
    drawn = rays.draw(3000, np.random.default_rng(0))
    drawn, camera = drawn[drawn[:, PHOTO] == 1], rays.cameras[1]
    pixels = camera.project(camera.positions + drawn[:, DIRECTION : DIRECTION + 3])[0][0]
    assert pixels == pytest.approx(drawn[:, TARGET : TARGET + 2] * 255 + 0.5, abs=0.02)
    assert pixels.max(axis=0) == pytest.approx([39.5, 36.5], abs=0.02)


def with_orientation(number):
    (exif := Image.Exif())[0x0112] = number
    return exif


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_oriented_as_a_png_is(tmp_path, orientation):
    pixels = np.arange(96, dtype=np.uint8).reshape(4, 8, 3)
    captures = []
    for name in ("a.png", "a.tif"):
        save(tmp_path / name, pixels, exif=with_orientation(orientation))
        captures.append(describe(tmp_path, [name], w=8, h=4))
        assert np.array_equal(captures[-1].read(0)[..., :3], pixels)
    assert np.array_equal(captures[0].up, captures[1].up)


def test_a_tiff_that_was_posed_upright_is_turned_once(tmp_path):
    pixels = np.arange(96, dtype=np.uint8).reshape(4, 8, 3)
    save(tmp_path / "a.tif", pixels, exif=with_orientation(6))
    capture = describe(tmp_path, ["a.tif"], w=4, h=8)
    assert np.array_equal(capture.read(0)[..., :3], np.rot90(pixels, -1))
    assert capture.up == pytest.approx([0, 1, 0])


def test_float_pixels_are_read_and_unknown_scales_are_refused(tmp_path):
    save(tmp_path / "a.tif", np.full((4, 8), 0.4, np.float32))
    assert describe(tmp_path, ["a.tif"]).read(0)[0, 0].tolist() == [102, 102, 102, 255]
    for pixels, cause in [(np.float32(102), "from 102 to 102"), (np.uint16(4000), "12 of its 16")]:
        save(tmp_path / "a.tif", np.full((4, 8), pixels))
        with pytest.raises(InputError, match=f"a.tif: .*{cause}"):
            describe(tmp_path, ["a.tif"]).read(0)


@pytest.mark.parametrize("kind", ["grey.png", "grey.jpg", "white.png", "deep.png"])
def test_a_mask_means_the_same_however_it_was_saved(tmp_path, kind):
    kept = np.hypot(*(np.indices((48, 64)) - 25)) > 15
    level = kept * np.uint8(255)
    layers = {"grey": level, "deep": kept * np.uint16(65535)}
    layers |= {"white": np.dstack([level | 255, level])}
    save(tmp_path / kind, layers[kind[:-4]])
    save(tmp_path / "a.png", grey(size=(64, 48)))
    capture = describe(tmp_path, [{"file_path": "a.png", "mask_path": kind}])
    assert np.array_equal(capture.read(0)[..., 3] > 0, kept)


@pytest.mark.parametrize("name", ["masks/b.png", "masks/b.jpg.png", "masks_4/B.JPG"])
def test_a_folder_of_masks_is_used_beside_any_poses(tmp_path, name):
    row = [*np.column_stack([[0, -1, 0], [1, 0, 0], [0, 0, 1], (0, 0, 0), (4, 8, 9)]).ravel(), 1, 9]
    np.save(tmp_path / "poses_bounds.npy", [row, row])
    for path, level in {"images/a.jpg": 100, "images/b.jpg": 100, name: 0}.items():
        save(tmp_path / path, grey(level))
    for capture in nerf.read_capture(tmp_path), describe(tmp_path, ["images/a", "images/b"]):
        assert [capture.read(i)[..., 3].max() for i in range(2)] == [255, 0]
    (tmp_path / name).rename((tmp_path / name).with_stem("other"))
    with pytest.warns(UserWarning, match="no mask is used"):
        nerf.read_capture(tmp_path)


@pytest.mark.parametrize("prefix", ["/content/drive/x/", "D:\\scans\\x\\", "./data/x/", "../x/"])
def test_photos_are_found_after_their_capture_has_moved(tmp_path, prefix):
    for name in ("images/a.png", "images/b.png", "labels/a.png"):
        save(tmp_path / name, grey())
    frames = [{"file_path": f"{prefix}images/a.png", "mask_path": f"{prefix}labels/a.png"}]
    photos = describe(tmp_path, [*frames, f"{prefix}renamed/b.png"], fl_x=8).photos
    found = [path.relative_to(tmp_path).as_posix() for path in (photos[0].mask, photos[1].path)]
    assert found == ["labels/a.png", "images/b.png"]
    with pytest.raises(
        InputError, match=f"none of its 1 .*{re.escape(str(tmp_path))}.images.c.png"
    ):
        describe(tmp_path, [{"file_path": f"{prefix}images/c.png", "sharpness": 9}])


def test_two_photos_are_never_taken_for_one(tmp_path):
    save(tmp_path / "images" / "a.png", grey())
    with pytest.raises(InputError, match="would both be"):
        describe(tmp_path, ["left/a.png", "right/a.png"])


@pytest.mark.filterwarnings("ignore")
def test_any_wrong_value_is_an_input_error(tmp_path, spoiled):
    save(tmp_path / "a.png", grey())
    frame = {"file_path": "a.png", "mask_path": "a.png", "transform_matrix": POSE, "w": 8, "h": 4}
    top = {"frames": [frame], "fl_x": 5, "y_fov": 40, "cx": 4, "k1": 0, "camera_model": "OPENCV"}
    top |= {"scale": 1, "offset": [0, 0, 0], "aabb": [[0, 0, 0], [1, 1, 1]], "n_frames": 1}
    top |= {"applied_transform": POSE, "applied_scale": 1, "train_filenames": ["a.png"]}
    refused = 0
    for wrong in spoiled(top):
        (tmp_path / "transforms.json").write_text(json.dumps(wrong))
        try:
            nerf.read_capture(tmp_path)
        except InputError as error:
            refused += "transforms.json" in str(error)
    assert refused > 100


def test_a_fault_of_ours_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    save(tmp_path / "a.png", grey())
    capture = describe(tmp_path, ["a.png"])
    monkeypatch.setattr("nerf.capture.photo.to_srgb", lambda: None)
    with pytest.raises(TypeError):
        capture.read(0)


@pytest.mark.parametrize("paint", [(0, 0, 0, 255), (255, 0, 0, 100)])
@pytest.mark.parametrize("ground", [0, 255])
def test_what_is_painted_over_on_a_clear_layer_is_never_shown(tmp_path, paint, ground):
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


def test_a_missing_mask_is_not_mistaken_for_its_photo_and_others_are_still_sought(tmp_path):
    for name in ("a.png", "b.png", "masks/b.png"):
        save(tmp_path / name, grey())
    frames = [{"file_path": "a.png", "mask_path": "labels/a.png"}, "b.png"]
    with pytest.raises(InputError, match="labels.a.png not found"):
        describe(tmp_path, frames)
    save(tmp_path / "labels/a.png", grey())
    masks = [photo.mask for photo in describe(tmp_path, frames).photos]
    assert masks == [tmp_path / "labels/a.png", tmp_path / "masks/b.png"]


def test_colmaps_masks_may_lie_beside_a_folder_of_any_name(tmp_path):
    for name in ("shots/a.png", "masks/a.png.png"):
        save(tmp_path / name, grey())
    (model := tmp_path / "shots/sparse/0").mkdir(parents=True)
    (model / "cameras.txt").write_text("1 PINHOLE 8 4 6 6 4 2\n")
    (model / "images.txt").write_text("1 1 0 0 0 0 0 0 1 a.png\n\n")
    assert nerf.read_capture(tmp_path / "shots").photos[0].mask == tmp_path / "masks/a.png.png"
