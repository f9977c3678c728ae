from functools import partial

import numpy as np
import pytest

from scene_search import (
    EGPS,
    GRS,
    PIBS,
    PoseSpace,
)
from scene_search.testing import check_strategy


@pytest.mark.parametrize("strategy", [GRS, PIBS, EGPS])
def test_the_papers_strategies_keep_the_contract(strategy):
    check_strategy(strategy, rejects_bad_tells=True, beats_random=strategy is not GRS)


@pytest.mark.parametrize("strategy", [PIBS, partial(EGPS, crossover=1, step=(1e-3, 1e-3))])
def test_children_of_poses_either_side_of_the_seam_stay_near_it(ring, strategy):
    space = PoseSpace.around(ring)
    searcher = strategy(space, seed=0)
    searcher.observe(space.cameras([[0.5, 0.5, 0.5, yaw, 0.5] for yaw in (0.97, 0.03)]), [1, 1])
    yaw = space.points(searcher.ask(100).cameras)[:, 3]
    assert np.minimum(yaw, 1 - yaw).max() < 0.06
    assert (yaw < 0.5).any() and (yaw > 0.5).any()


def test_pibs_interpolates_between_the_best_poses(ring):
    space = PoseSpace.around(ring, up=(0, 0, 1))
    strategy, (a, b) = PIBS(space, seed=0, best=2), ring[[0, 2]]
    strategy.observe(ring, np.isin(np.arange(12), [0, 2]))
    cameras = strategy.ask(20).cameras
    along = np.linalg.norm(cameras.positions - a.positions, axis=1)
    share = along / np.linalg.norm(b.positions - a.positions)
    assert np.allclose(
        cameras.positions, a.positions + share[:, None] * (b.positions - a.positions)
    )
    turn = np.arccos(cameras.forward @ a.forward[0]) / np.arccos(b.forward[0] @ a.forward[0])
    assert turn == pytest.approx(share, abs=0.01)
