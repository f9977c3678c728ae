import json
import re

import numpy as np
import pytest

import nerf
from nerf.capture.capture import flatten
from scene_search import InputError

POSE = np.eye(4).tolist()


def test_blender_has_bare_names_alpha_and_its_own_test_split(tmp_path, save, describe):
    for name in ("train/r_10", "train/r_2", "test/r_0"):
        save(tmp_path / f"{name}.png", np.full((4, 8, 4), (255, 0, 0, 128), np.uint8))
    describe(tmp_path, ["./train/r_10", "./train/r_2"], "transforms_train.json")
    capture = describe(tmp_path, ["./test/r_0"], "transforms_test.json")
    training, test = capture.split(holdout=2)
    assert [p.path.stem for p in training.photos + test.photos] == ["r_2", "r_10", "r_0"]
    color, counted = flatten(capture.read(0), np.ones(3))
    assert color[0, 0] == pytest.approx([1, 0.5, 0.5], abs=0.01) and counted.all()


def test_windows_paths_spaces_and_rounded_downscaled_copies(tmp_path, save, grey, describe):
    save(tmp_path / "images_4" / "my photo.jpg", grey(size=(26, 13)))
    capture = describe(tmp_path, ["images\\my photo.jpg"], fl_x=80, w=102, h=50)
    assert capture.cameras.focal[0] == pytest.approx([80 * 26 / 102, 80 * 13 / 50])
    with pytest.raises(InputError, match='"w" and "h" are needed'):
        describe(tmp_path, ["images/my photo.jpg"], fl_x=80)


def test_missing_photos_are_an_error_unless_instant_ngp_culled_them(tmp_path, save, grey, describe):
    save(tmp_path / "a.png", grey())
    with pytest.raises(InputError, match=r"frame 1: .*b.png not found; also tried"):
        describe(tmp_path, ["a.png", "b.png"])
    with pytest.warns(UserWarning, match="1 of 2 photos are absent"):
        assert len(describe(tmp_path, [{"file_path": "a.png", "sharpness": 9}, "b.png"])) == 1


def test_nerfstudio_split_lists(tmp_path, save, grey, describe):
    for name in "abc":
        save(tmp_path / f"{name}.png", grey())
    capture = describe(
        tmp_path, ["a.png", "b.png", "c.png"], train_filenames=["./b.png"], val_filenames=["a.png"]
    )
    assert [[p.path.stem for p in part.photos] for part in capture.split()] == [["b"], ["a"]]


@pytest.mark.parametrize("prefix", ["/content/drive/x/", "D:\\scans\\x\\", "./data/x/", "../x/"])
def test_photos_are_found_after_their_capture_has_moved(tmp_path, prefix, save, grey, describe):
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


def test_two_photos_are_never_taken_for_one(tmp_path, save, grey, describe):
    save(tmp_path / "images" / "a.png", grey())
    with pytest.raises(InputError, match="would both be"):
        describe(tmp_path, ["left/a.png", "right/a.png"])


@pytest.mark.filterwarnings("ignore")
def test_any_wrong_value_is_an_input_error(tmp_path, spoiled, save, grey):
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


def test_a_missing_mask_is_not_mistaken_for_its_photo_and_others_are_still_sought(
    tmp_path, save, grey, describe
):
    for name in ("a.png", "b.png", "masks/b.png"):
        save(tmp_path / name, grey())
    frames = [{"file_path": "a.png", "mask_path": "labels/a.png"}, "b.png"]
    with pytest.raises(InputError, match="labels.a.png not found"):
        describe(tmp_path, frames)
    save(tmp_path / "labels/a.png", grey())
    masks = [photo.mask for photo in describe(tmp_path, frames).photos]
    assert masks == [tmp_path / "labels/a.png", tmp_path / "masks/b.png"]
