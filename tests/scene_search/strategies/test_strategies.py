import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from scene_search import (
    EGPS,
    GRS,
    PIBS,
    Candidates,
    InputError,
    Nevergrad,
    PoseSpace,
    TellError,
    search,
)
from scene_search.strategies.names import make_strategy
from scene_search.testing import check_strategy

OPTIMISERS = ["NGOpt", "NgIohTuned", "CMA", "TwoPointsDE", "PSO", "OnePlusOne", "Cobyla"]


@pytest.mark.parametrize("strategy", [GRS, PIBS, EGPS])
def test_the_papers_strategies_keep_the_contract(strategy):
    check_strategy(strategy, rejects_bad_tells=True, beats_random=strategy is not GRS)


@pytest.mark.parametrize("name", ["scout", "pan", "optuna:tpe"])
def test_the_other_strategies_keep_the_contract(name):
    check_strategy(name, rejects_bad_tells=True, beats_random=name == "scout", examples=8)


def test_optunas_gaussian_process_uses_the_warm_start(compass):
    def east(views):
        return views.cameras.positions[:, 0] + views.cameras.positions[:, 1]

    result = search(compass, east, strategy="optuna:gp", budget=3, batch_size=1)
    assert result.status == "improved"


def test_pan_stays_where_the_photos_were_taken(compass):
    result = search(compass, np.mean, strategy="pan", budget=40)
    places = np.concatenate([record.camera.positions for record in result.history])
    assert np.abs(places[:, None] - compass.cameras.positions).max(axis=2).min(axis=1).max() < 1e-9


def test_scout_does_not_press_on_into_untrusted_space(scene):
    def high(views):  # best where no photo looked
        return views.cameras.forward @ scene.up

    space = PoseSpace.around(scene.cameras, up=scene.up, size=(16, 16), pitch=(-60, 60))
    result = search(scene, high, space=space, budget=100)
    assert result.stopped == "budget" and 0 < result.untrusted < 300 and result.gain > 0


@pytest.mark.parametrize("name", OPTIMISERS)
def test_nevergrad_keeps_the_contract(name):
    check_strategy(f"nevergrad:{name}", rejects_bad_tells=True, examples=4)


@pytest.mark.parametrize("name", ["CMA", "OnePlusOne"])
def test_nevergrad_climbs(name):
    check_strategy(f"nevergrad:{name}", only=["beats_random"])


@pytest.mark.parametrize("name", [*OPTIMISERS, "MetaModel"])
def test_nevergrad_runs_a_full_budget_from_a_warm_start(compass, name):
    def nearness(views):  # an exact bowl, so that surrogate models fit it and are used
        return -np.square(views.cameras.positions - (1, 0.5, 1.1)).sum(axis=1)

    result = search(compass, nearness, strategy=f"nevergrad:{name}", budget=400)
    assert (result.evaluations, result.status) == (400, "improved")


def test_nevergrad_restarts_when_a_run_outlasts_its_planned_budget(compass):
    strategy = partial(Nevergrad, optimizer="LHSSearch", budget=20)
    assert search(compass, np.mean, strategy=strategy, budget=70).evaluations == 70


def test_nevergrad_starts_at_the_best_observed_pose(ring):
    space = PoseSpace.around(ring)
    for best in (2, 9):
        strategy = make_strategy("nevergrad:CMA", space, seed=0)
        strategy.observe(ring, np.arange(12) == best)
        centre = strategy.ask(16).cameras.positions.mean(axis=0)
        assert np.linalg.norm(ring.positions - centre, axis=1).argmin() == best


def test_an_optimiser_that_cannot_batch_neither_blocks_nor_hangs_at_exit():
    script = """
import numpy as np, scene_search as s
space = s.PoseSpace.around(s.Cameras.look_at(np.eye(3) + 1, (0, 0, 0)))
strategy = s.Nevergrad(space, seed=0, optimizer="Cobyla")
print(len(strategy.ask(8)), len(strategy.ask(8)))
"""
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert (run.returncode, run.stdout) == (0, "1 0\n")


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


def test_the_order_and_grouping_of_tells_change_nothing(ring):
    one, other = (EGPS(PoseSpace.around(ring), seed=3) for _ in range(2))
    scores = np.array([1, 1, 2, 0, 2, 1.0])
    one.tell(one.ask(6), scores)
    asked = other.ask(6)
    other.tell([asked[5], asked[0]], scores[[5, 0]])
    other.tell(asked[4:0:-1], scores[4:0:-1])
    assert one.ask(9).cameras == other.ask(9).cameras


def test_a_twins_candidates_are_foreign(ring):
    one, twin = (GRS(PoseSpace.around(ring), seed=0) for _ in range(2))
    mine, theirs = one.ask(2), twin.ask(2)
    with pytest.raises(TellError, match="not asked"):
        one.tell(theirs, [0, 0])
    with pytest.raises(TellError):
        Candidates.concatenate([mine, theirs])


@pytest.mark.parametrize("name", ["egsp", "nevergrad:NGopt", "no_such_module:X", "os:nothing"])
def test_unknown_names_are_explained(ring, name):
    with pytest.raises(InputError, match="egps|NGOpt|cannot load"):
        make_strategy(name, PoseSpace.around(ring), seed=0)
