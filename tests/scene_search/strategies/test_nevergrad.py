import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from scene_search import (
    Nevergrad,
    PoseSpace,
    search,
)
from scene_search.strategies.names import make_strategy
from scene_search.testing import check_strategy

OPTIMISERS = ["NGOpt", "NgIohTuned", "CMA", "TwoPointsDE", "PSO", "OnePlusOne", "Cobyla"]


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
