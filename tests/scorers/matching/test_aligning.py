import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scene_search import Cameras, Views
from scorers.matching.aligning import align, at_side


@pytest.fixture(scope="module")
def truth(fair):
    return at_side(fair.cameras[2], 96)


def displaced(camera, zoom=1.0):
    """The camera turned by about 5 degrees, and moved by about 0.4."""
    pose = camera.poses[0].copy()
    pose[:3, :3] @= Rotation.from_rotvec([2, -4, 2], degrees=True).as_matrix()
    pose[:3, 3] += (0.3, -0.2, 0.15)
    return camera.replace(poses=pose, focal=camera.focal * zoom)


def aligned(fair, camera, target, **options):
    for _ in range(3):
        camera, _ = align(fair.render(camera), target, **options)
    return camera


def assert_close(found, truth):
    turn = Rotation.from_matrix(found.rotations[0] @ truth.rotations[0].T).magnitude()
    assert np.degrees(turn) < 1
    assert np.linalg.norm(found.positions - truth.positions) < 0.15
    assert found.focal == pytest.approx(truth.focal, rel=0.01)


@pytest.mark.parametrize("zoom", [1.0, 1.1])
@pytest.mark.parametrize("on_depth", [False, True])
def test_a_pose_is_recovered(fair, truth, on_depth, zoom):
    view = fair.render(truth)
    target = np.log(view.depth[0].clip(max=100))[..., None] if on_depth else view.color[0]
    start = displaced(truth, zoom)
    assert_close(aligned(fair, start, target, zoom=zoom != 1, on_depth=on_depth), truth)


def test_another_exposure_and_a_thing_in_the_way_are_ignored(fair, truth):
    target = 0.8 * fair.render(truth).color[0]
    target[40:70, 30:55] = (1, 0, 1)
    assert_close(aligned(fair, displaced(truth), target, zoom=False), truth)


def test_a_better_match_costs_less(fair, truth):
    view = fair.render(truth)
    _, own = align(view, view.color[0], zoom=False)
    _, other = align(view, fair.render(at_side(fair.cameras[15], 96)).color[0], zoom=False)
    assert own < other / 100


def test_a_blank_target_leaves_the_camera_where_it_was(fair, truth):
    found, cost = align(fair.render(truth), np.full((96, 154, 3), 0.5), zoom=True)
    assert found.poses == pytest.approx(truth.poses)
    assert np.isfinite(cost)


@pytest.mark.parametrize(("color", "depth"), [(0.5, np.inf), (np.nan, 1.0)])
def test_a_view_with_nothing_to_align_costs_infinity(color, depth):
    camera = Cameras(np.eye(4), 10, (12, 8))
    view = Views(camera, np.full((1, 8, 12, 3), color), np.full((1, 8, 12), depth))
    found, cost = align(view, np.zeros((8, 12, 3)), zoom=False)
    assert found == camera
    assert cost == np.inf
