"""Hypothesis generators for cameras, spaces and scores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.geometry.space import PoseSpace

LAYOUTS = ("ring", "arc", "forward", "cloud")
DEGENERATE_LAYOUTS = ("single", "collinear", "pan", "overhead")


@st.composite
def cameras(draw: st.DrawFn, layouts: Sequence[str] = LAYOUTS + DEGENERATE_LAYOUTS) -> Cameras:
    """The cameras of a small capture, in a world of any scale, place and orientation."""
    layout = draw(st.sampled_from(layouts))
    count = 1 if layout == "single" else draw(st.integers(5, 12))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    positions, targets = _layout(layout, count, rng)
    size = draw(st.sampled_from([(32, 32), (48, 27), (24, 40)]))
    up = (0, 1, 0) if layout == "overhead" else (0, 0, 1)
    made = Cameras.look_at(positions, targets, up=up, fov=draw(st.floats(20, 100)), size=size)

    poses, scale = made.poses.copy(), 10.0 ** draw(st.integers(-3, 3))
    if draw(st.booleans()):
        poses[:, :3] = Rotation.from_quat(rng.normal(size=4)).as_matrix() @ poses[:, :3]
        poses[:, :3, 3] += rng.normal(size=3) * 100
    poses[:, :3, 3] *= scale
    return made.replace(poses=poses)


@st.composite
def spaces(draw: st.DrawFn, around: Cameras | None = None) -> PoseSpace:
    """A space around the given or generated cameras; at times resized, or with zoom or roll."""
    space = PoseSpace.around(draw(cameras()) if around is None else around)
    if draw(st.booleans()):
        space = space.with_ranges(zoom=(1, draw(st.floats(1, 8))))
    if draw(st.booleans()):
        space = space.with_ranges(roll=draw(st.sampled_from([(-15, 15), (-180, 180)])))
    return space.scaled(*draw(st.sampled_from([(1, 1), (0.5, 0.5), (2, 1.5)])))


def score_sequences(count: int, *, failures: bool = False) -> st.SearchStrategy[Array]:
    """(count,) scores with ties and either sign; with `failures`, NaN and infinity too."""
    score = st.floats(-1e6, 1e6) | st.sampled_from([0.0, 1.0])
    if failures:
        score = st.sampled_from([np.nan, np.inf, -np.inf]) | score
    return st.lists(score, min_size=count, max_size=count).map(np.array)


def _layout(name: str, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Positions and targets, each (count, 3) or (3,)."""
    turn = np.linspace(0, np.pi * (0.6 if name == "arc" else 2), count, endpoint=False)
    circle = np.stack([np.cos(turn), np.sin(turn), rng.uniform(0.1, 0.6, count)], axis=1)
    cloud, origin = rng.normal(size=(count, 3)), np.zeros(3)
    line, floor = np.outer(np.arange(count), (1, 0, 0)), cloud * (1, 1, 0)
    return {
        "forward": (0.3 * cloud, np.array([5.0, 0, 0])),
        "cloud": (cloud, cloud + unit(rng.normal(size=(count, 3)))),
        "collinear": (line, line + (0, 1, 0)),
        "pan": (origin, circle),
        "overhead": (floor, floor - (0, 0, 1)),
    }.get(name, (circle, origin))
