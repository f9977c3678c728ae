import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scene_search import Cameras, InputError, PoseSpace, testing


@given(st.data())
def test_a_space_holds_its_capture_levelled(data):
    cameras = data.draw(testing.cameras())
    space = PoseSpace.around(cameras)
    level = space.level(cameras)
    assert space.contains(level).all()
    assert np.allclose(level.positions, cameras.positions)
    assert np.allclose(level.forward, cameras.forward, atol=1e-6)
    assert np.abs(level.rotations[:, :, 0] @ space.up).max() < 1e-9


@given(testing.spaces())
def test_cameras_survive_the_unit_box_and_json(space):
    cameras = space.sample(5, np.random.default_rng(0))
    again = PoseSpace.from_dict(json.loads(json.dumps(space.to_dict())))
    assert again.contains(cameras).all()
    assert np.allclose(again.cameras(again.points(cameras)).poses, cameras.poses, atol=1e-6)


def test_a_full_circle_has_no_seam(ring):
    space = PoseSpace.around(ring)
    assert space.periodic.tolist() == [False, False, False, True, False]
    before, after = [0.5, 0.5, 0.5, 0.99, 0.5], [0.5, 0.5, 0.5, 0.01, 0.5]
    assert space.difference(after, before)[3] == pytest.approx(0.02)
    assert np.allclose(space.cameras([0.5, 0.5, 0.5, 1.01, 0.5]).poses, space.cameras(after).poses)


@pytest.mark.parametrize("first", range(12))
def test_an_arc_is_tight_wherever_it_lies(ring, first):
    space = PoseSpace.around(ring[np.arange(first, first + 4) % 12], up=(0, 0, 1))
    assert np.ptp(space.ranges["yaw"]) == pytest.approx(90)
    assert not space.periodic.any()


def test_angles_turn_the_documented_way():
    fixed = dict.fromkeys("xyz", (0, 0))
    space = PoseSpace(fixed | {"yaw": (0, 90), "pitch": (0, 30), "roll": (0, 90), "zoom": (1, 4)})
    assert space.names[-2:] == ("zoom", "roll")
    plain, left, raised, zoomed, rolled = space.cameras(np.eye(7)[2:])
    assert plain.forward[0] == pytest.approx([1, 0, 0])
    assert left.forward[0] == pytest.approx([0, 1, 0])
    assert raised.forward[0, 2] == pytest.approx(0.5)
    assert zoomed.focal == pytest.approx(4 * plain.focal)
    assert rolled.rotations[0, :, 0] == pytest.approx([0, 0, -1])


def test_narrowing_and_widening(ring):
    space = PoseSpace.around(ring)
    level = space.level(ring)
    assert not space.scaled(position=0.5).contains(level).any()
    assert not space.with_ranges(pitch=(10, 20)).contains(level).any()
    wide = space.scaled(position=2, angles=100)
    assert np.ptp(wide.ranges["x"]) == pytest.approx(2 * np.ptp(space.ranges["x"]))
    assert wide.ranges["pitch"] == (-90, 90)
    assert not space.contains(level.replace(focal=level.focal * 2)).any()


def test_aimed_cameras_show_their_target_at_the_place_asked_for(ring):
    space = PoseSpace.around(ring, size=(300, 200))
    target = np.array([0.3, -0.2, 0.1])
    cameras = space.aim(ring.positions, target, zoom=2, place=(0.2, 0.7))
    pixels, _ = cameras.project([target])
    assert np.allclose(pixels, (60, 140))
    assert np.allclose(space.zoom(cameras), 2)
    assert np.allclose(cameras.rotations[:, :, 0] @ space.up, 0)


def test_an_extended_space_holds_new_cameras_and_old(ring):
    space = PoseSpace.around(ring[:3], up=(0, 0, 1))
    outside = space.aim(2 * ring.positions[[3, 4]], np.array([0, 0, 4.0]), zoom=2)
    extended = space.extended_to(outside)
    assert not space.contains(outside).any()
    assert extended.contains(outside).all()
    assert extended.contains(space.sample(20, np.random.default_rng(0))).all()
    assert not extended.periodic.any()


def test_candidates_are_small_and_framed_as_delivered(ring):
    space = PoseSpace.around(ring, size=(1920, 1080))
    candidate = space.level(ring[0])
    delivered = space.deliver(candidate)
    assert (candidate.shape, delivered.shape) == ((224, 398), (1080, 1920))
    assert delivered.fov == pytest.approx(candidate.fov, rel=1e-3)
    assert delivered.fov[0, 0] == pytest.approx(ring.fov[0, 0])  # no wider than a photo


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"pitch": (0, 100)}, r"pitch must lie within ±90 degrees, not \(0, 100\)"),
        ({"zoom": (0, 2)}, "zoom must be positive"),
        ({"x": (1, 0)}, "x must be a finite range"),
        ({"tilt": (0, 1)}, "no range 'tilt'"),
        ({"size": (0, 5)}, "width and height .* not 0"),
        ({"size": (20_000, 20_000)}, "over the limit"),
        ({"resolution": 0}, "resolution must be"),
        ({"fov": 180}, "fov must"),
    ],
)
def test_bad_settings_are_refused(ring, bad, message):
    with pytest.raises(InputError, match=message):
        PoseSpace.around(ring, **bad)


def test_a_space_needs_a_camera():
    with pytest.raises(InputError, match="at least one"):
        PoseSpace.around(Cameras(np.empty((0, 4, 4)), 1, (1, 1)))
