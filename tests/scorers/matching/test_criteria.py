import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import scorers
from scene_search import PoseSpace, search
from scorers import Blend, Require


@pytest.mark.parametrize("on_depth", [False, True])
def test_matching_recovers_a_pose(fair, on_depth):
    space = PoseSpace.around(fair.cameras, up=fair.up, resolution=64, roll=(-20, 20))
    truth = space.cameras(space.points(fair.cameras[2]) + (0.01, -0.015, 0.05, 0.005, 0.05, 0.1))
    lens = space.deliver(truth).replace(distortion=(0.2, 0, 0, 0, 0, 0), principal=(75, 50))
    target = fair.render(space.deliver(truth) if on_depth else lens)
    scorer = (
        scorers.MatchDepth(target.depth[0])
        if on_depth
        else scorers.Match(target.color[0], lens=lens)
    )
    found = search(fair, scorer, space=space, budget=120, starts=4, top=1).cameras
    turn = Rotation.from_matrix(found.rotations[0] @ truth.rotations[0].T).magnitude()
    assert np.degrees(turn) < 2 and np.linalg.norm(found.positions - truth.positions) < 0.19


@pytest.mark.parametrize("wrap", [lambda s: 2 * s, Blend, lambda s: s + Require(np.max, 0)])
def test_a_tolerance_stops_the_search_however_the_match_is_wrapped(fair, wrap):
    photo = fair.render(PoseSpace.around(fair.cameras, up=fair.up).level(fair.cameras[2])).color[0]
    result = search(fair, wrap(scorers.Match(photo, tolerance=0.03)), budget=80, top=1)
    assert result.stopped == "target" and not result.history
    assert result.best[0].parts["match"] > -0.03
