import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from scene_search import (
    EGPS,
    GRS,
    Cancelled,
    Conclusion,
    Criterion,
    Goal,
    InputError,
    Lead,
    Log,
    Monitor,
    PoseSpace,
    Recipe,
    Verdict,
    search,
)
from scene_search.synthetic import Fair


def central(views):
    return -np.linalg.norm(views.cameras.positions - (0, 0, 1), axis=1)


def scripted(values):
    values = iter(values)
    return lambda image: next(values)


def test_a_search_spends_its_budget_exactly_and_improves(compass):
    result = search(compass, central, budget=101)
    assert (len(result.start), result.evaluations, result.stopped) == (12, 101, "budget")
    assert result.status == "improved"
    assert result.best[0].score == max(r.score for r in result.history) > -0.5
    assert len(result.finals) == 24


def test_one_seed_gives_one_run(compass):
    first, again, other = (search(compass, central, budget=30, seed=s) for s in (1, 1, 2))
    assert first.history == again.history != other.history


@pytest.mark.parametrize(("sign", "cvir", "mcvir"), [(1, 50, 100 * 5.5 / 7.5), (-1, -1200, None)])
def test_improvement_rates(compass, sign, cvir, mcvir):
    values = sign * np.array([*range(1, 13), 18, *[112 / 9 + (sign < 0)] * 9])
    result = search(compass, scripted(values), budget=10, raw=True)
    if sign > 0:
        assert (result.cvir, result.mcvir) == pytest.approx((cvir, mcvir))
        assert (result.gain, result.mean_gain) == pytest.approx((6, 5.5))
    else:
        assert result.cvir < cvir and result.mcvir < 0


def test_a_gain_on_negative_scores_is_positive(compass):
    result = search(compass, scripted([-4] * 12 + [-1]), budget=1)
    assert (result.cvir, result.mcvir, result.status) == (75, 75, "improved")


def test_a_zero_baseline_has_a_gain_but_no_percentage(compass):
    result = search(compass, scripted([0] * 12 + [3]), budget=1)
    assert (result.cvir, result.gain, result.status) == (None, 3, "improved")


def test_it_says_when_nothing_beat_the_training_poses(compass):
    result = search(compass, lambda image: 1, budget=20)
    assert (result.status, result.cvir) == ("no_improvement", 0)
    assert result.summary().startswith("Nothing beat the training poses")
    assert result.best[0].phase == "start"


def test_failures_are_counted_and_never_win(compass):
    result = search(
        compass, scripted(itertools.cycle([np.inf, np.nan, -np.inf, -5])), budget=40, raw=True
    )
    assert (result.evaluations, result.failures) == (40, 30)
    assert {record.score for record in result.best} == {-5}


def test_a_search_where_everything_fails_says_so(compass, tmp_path):
    result = search(compass, lambda image: np.nan, budget=9)
    assert (result.best, result.cvir, result.status) == ([], None, "no_improvement")
    assert "failed" in (result.save(tmp_path) / "report.html").read_text()


def test_the_best_views_are_distinct(compass):
    def one_pose(views):
        return central(views) + views.cameras.forward[:, 0]

    result = search(compass, one_pose, budget=400, top=4)
    cameras = result.cameras
    assert len(cameras) == 4
    assert [r.score for r in result.best] == sorted((r.score for r in result.best), reverse=True)
    for a, b in itertools.combinations(cameras, 2):
        turn = np.degrees(np.arccos(min(a.forward[0] @ b.forward[0], 1)))
        assert np.linalg.norm(a.positions - b.positions) > 0.5 or turn > 8


def test_a_narrowed_space_never_returns_a_training_pose_outside_it(compass):
    space = PoseSpace.around(compass.cameras).scaled(position=0.3)
    result = search(compass, lambda views: -central(views), space=space, budget=24, target=2.9)
    assert (result.status, result.stopped) == ("no_improvement", "budget")
    assert space.contains(result.cameras).all()


def test_better_poses_outside_the_space_do_not_stall_the_search(compass):
    def trap(views):  # the photos score high; inside, the best place is the centre
        return np.where(central(views) < -2.9, 5 + views.cameras.positions[:, 0], central(views))

    space = PoseSpace.around(compass.cameras).scaled(position=0.5)
    strategy = partial(EGPS, population=8)
    assert search(compass, trap, space=space, strategy=strategy).best[0].score > -0.1


def test_target_seconds_and_callbacks_stop_it(compass):
    reached = search(compass, central, target=-1, budget=1000)
    assert (
        reached.stopped == "target" and reached.best[0].score >= -1 and reached.evaluations < 1000
    )
    assert search(compass, central, target=-100).evaluations == 0
    assert search(compass, central, seconds=1e-9).stopped == "seconds"
    seen = []
    callbacks = [seen.append, lambda p: p.evaluations >= 16]
    stopped = search(compass, central, strategy="grs", callbacks=callbacks)
    assert (stopped.stopped, [p.evaluations for p in seen]) == ("callback", [8, 16])


def test_a_bare_renderer_searches_a_given_space(ring):
    class Grey:
        def render(self, cameras):
            return np.full((len(cameras), *cameras.shape, 3), 0.5)

    with pytest.raises(InputError, match="needs a `space`"):
        search(Grey(), central)
    result = search(Grey(), central, space=PoseSpace.around(ring), strategy=GRS, budget=5)
    assert (result.start, result.cvir, result.evaluations) == ([], None, 5)


def test_the_progress_bar_goes_to_standard_error(compass, capsys):
    search(compass, central, budget=8, progress=True)
    out, err = capsys.readouterr()
    assert not out and "8/8" in err


@pytest.mark.parametrize(
    "bad",
    [{"budget": -1}, {"seconds": np.nan}, {"top": 0}, {"seed": -1}, {"starts": -2}, {"trust": 3}],
)
def test_bad_limits_are_refused_by_name_and_value(compass, bad):
    ((name, value),) = bad.items()
    with pytest.raises(InputError, match=f"^{name} .* {value}$"):
        search(compass, central, **bad)


def test_the_core_needs_numpy_and_scipy_alone():
    script = """
import sys
from scene_search import *
print([m for m in ("torch", "numba", "PIL", "matplotlib", "nevergrad", "tqdm") if m in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


class Sides(Criterion):
    """Wants the best view from each side of the ring, and words its own outcome."""

    def __init__(self, stop=None, subject=lambda x: int(x < 0)):
        self.stop = stop
        self.subject = subject

    def explain(self, views):
        x = views.cameras.positions[:, 0]
        return Verdict(np.abs(x), subjects=dict(enumerate(map(self.subject, x))))

    def prepare(self, survey):
        def conclude(title, groups):
            return Conclusion("sided", f"{title}: {[len(group) for group in groups]}", ("Both.",))

        leads = [Lead(np.array([x, 0, 0]), 1.0, 1.0, survey.starts[:0]) for x in (1.0, -1.0)]
        return self.as_prepared(leads=leads, goal=Goal((1, 0), self.stop, conclude))


def test_a_scorers_goal_groups_the_views_and_words_the_outcome(compass, tmp_path):
    result = search(compass, Sides(), budget=60, top=2, log=tmp_path / "log")
    assert (result.status, result.summary()) == ("sided", "Sides: [2, 2]\nNote: Both.")
    assert [record.subject for record in result.best] == [1, 0, 1, 0]
    assert np.sign(result.cameras.positions[:, 0]).tolist() == [-1, 1, -1, 1]
    assert [lead.centre[0] for lead in result.found] == [-1, 1] and result.baseline is None
    again = search(compass, Sides(), budget=60, top=2, log=Log(tmp_path / "log", resume=True))
    assert again.history == result.history
    assert [r.focus[0] for r in again.history] == [1 - 2 * r.subject for r in result.history]


def test_a_goal_that_cannot_be_met_costs_nothing(compass):
    result = search(compass, Sides(stop="closed"))
    assert (result.stopped, result.evaluations, result.start, result.best) == ("closed", 0, [], [])


def test_a_subject_must_be_one_of_the_leads(compass):
    with pytest.raises(ValueError, match="list of 2 leads; Sides gave 2"):
        search(compass, Sides(subject=lambda x: 2))


def test_a_cancelled_search_resumes_to_the_same_result(compass, tmp_path):
    monitor = Monitor(
        lambda step: step.label == "Searching" and step.done >= 12 and monitor.cancel()
    )
    with pytest.raises(Cancelled), monitor.watching():
        search(compass, central, budget=40, log=tmp_path / "log")
    assert len((tmp_path / "log").read_text().splitlines()) == 1 + 12 + 12
    resumed = search(compass, central, budget=40, log=Log(tmp_path / "log", resume=True))
    assert resumed.log_text() == search(compass, central, budget=40).log_text()


def test_workers_give_the_same_result_and_it_outlives_them():
    scene = Recipe(Fair, 1, photos=8, size=(320, 200))
    options = {"budget": 24, "size": (24, 16)}
    with ThreadPoolExecutor(2) as pool:
        shared = search(scene, np.std, executor=pool, **options)
    alone = search(scene, np.std, **options)
    assert shared.log_text() == alone.log_text()
    assert np.array_equal(shared.stills().color, alone.stills().color)
