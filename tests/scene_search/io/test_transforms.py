import contextlib
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scene_search import InputError, read_cameras, testing
from scene_search.io.transforms import to_frames

POSE = {"transform_matrix": np.eye(4).tolist()}
LENS = {"fl_x": 50, "w": 40, "h": 20}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("json") / "transforms.json"

    def write_and_read(content):
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return read_cameras(path)

    return write_and_read


@given(cameras=testing.cameras(), fisheye=st.booleans())
def test_cameras_survive_a_round_trip(read, cameras, fisheye):
    cameras = cameras.replace(
        distortion=(0.1, 0, 0.02, 0, 0, 0.01 * (not fisheye)), fisheye=fisheye
    )
    assert read({"frames": to_frames(cameras)}) == cameras


@pytest.mark.parametrize(
    "focal",
    [
        {"fl_y": 20},
        {"camera_angle_x": math.pi / 2},
        {"x_fov": 90, "fl_x": 7},
        {"fl_x": 20, "camera_angle_x": 1},
    ],
)
def test_every_way_to_state_a_focal_length(read, focal):
    assert read({"w": 40.0, "h": 20, "frames": [POSE]} | focal).focal[0] == pytest.approx([20, 20])


def test_frames_beat_the_top_level_except_in_nerfstudio(read):
    file = LENS | {"frames": [POSE | {"fl_x": 70}, POSE]}
    assert read(file).focal[:, 0].tolist() == [70, 50]
    with pytest.warns(UserWarning, match="disagree on fl_x"):
        assert read(file | {"camera_model": "OPENCV"}).focal[:, 0].tolist() == [50, 50]


def test_comments_a_byte_order_mark_and_scaled_axes_are_read(read):
    scaled = {"transform_matrix": np.diag([2, 2, 2, 1]).tolist(), "file_path": "a//b/*.png"}
    text = "\ufeff// exported\r\n" + json.dumps(LENS | {"frames": [scaled]}) + "/* end */"
    assert read(text) == read(LENS | {"frames": [POSE]})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR lens"),
        ({"latlong": False}, "latlong lens"),
        ({"transform_matrix": np.diag([1, 1, -1, 1]).tolist()}, "mirrored"),
        ({"transform_matrix": np.diag([1, 1, 2, 1]).tolist()}, "sheared: it scales by 1 to 2"),
        ({"transform_matrix": (np.eye(4) + np.eye(4, k=-3)).tolist()}, "transposed"),
        ({"transform_matrix": [[math.nan] * 4] * 4}, "finite"),
        ({"camera_angle_x": 60}, "radians"),
        ({"w": 1e9}, "32768"),
    ],
)
def test_errors_name_the_file_the_frame_and_the_cause(read, change, cause):
    with pytest.raises(InputError, match=f"transforms.json, frame 1: .*{cause}"):
        read(LENS | {"frames": [POSE, POSE | change]})


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=6,
)
KEYS = [
    "frames",
    "n_frames",
    "transform_matrix",
    "fl_x",
    "x_fov",
    "w",
    "cx",
    "k1",
    "camera_model",
    "distortion_params",
]


@pytest.mark.parametrize("key", KEYS)
@given(value=JSON, at_top=st.booleans())
def test_any_value_gives_rigid_cameras_or_an_input_error(read, key, value, at_top):
    top, frame = ({key: value}, {}) if at_top else ({}, {key: value})
    with contextlib.suppress(InputError):
        cameras = read(LENS | {"frames": [POSE | frame]} | top)
        assert np.allclose(cameras.rotations @ cameras.rotations.transpose(0, 2, 1), np.eye(3))
