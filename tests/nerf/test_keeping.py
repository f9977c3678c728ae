import pytest

import nerf
from nerf.fitting import budget
from nerf.fitting.budget import Budget
from scene_search import InputError

QUICK = {"rays": 100_000, "downscale": 4}


def test_after_a_kill_the_same_call_does_only_what_is_left(
    photos, scene, tmp_path, monkeypatch, stop_at
):
    monkeypatch.setattr(budget, "CHECKPOINT_SECONDS", 0)
    options = {"rays": 2_500_000, "holdout": 8, "out": tmp_path / "a.scene"}
    stop_at(2_200_000, SystemExit)
    with pytest.raises(SystemExit):
        nerf.train(photos, **options)
    assert nerf.load(tmp_path / "a.scene.checkpoint").info["rays"] > 2_200_000

    spent, spend = [], Budget.spend
    monkeypatch.setattr(Budget, "spend", lambda self, *a: (spent.append(a[0]), spend(self, *a)))
    finished = nerf.train(photos, **options)
    assert sum(spent) < 400_000 and finished.info["rays"] >= 2_500_000
    assert finished.info["psnr"] == pytest.approx(scene.info["psnr"], abs=0.3)
    assert [path.name for path in tmp_path.iterdir()] == ["a.scene"]
    with pytest.raises(InputError, match="exists"):
        nerf.train(photos, **options)


def test_an_interrupted_file_is_finished_only_by_the_same_call(photos, tmp_path, stop_at):
    stop_at(1, KeyboardInterrupt)
    with pytest.raises(nerf.Interrupted):
        nerf.train(photos, out=tmp_path / "a.scene", **QUICK)
    assert "stopped early" in nerf.load(tmp_path / "a.scene").notes[0]
    with pytest.raises(InputError, match="exists"):
        nerf.train(photos, out=tmp_path / "a.scene", seed=1, **QUICK)
    assert not nerf.train(photos, out=tmp_path / "a.scene", **QUICK).notes


def test_half_a_training_never_replaces_a_scene(photos, tmp_path, stop_at):
    first = nerf.train(photos, out=(out := tmp_path / "a.scene"), **QUICK)
    options = {"out": out, "overwrite": True, "rays": 300_000}
    stop_at(150_000, KeyboardInterrupt)
    with pytest.raises(nerf.Interrupted) as stopped:
        nerf.train(photos, resume=nerf.load(out), **options)
    assert nerf.load(out).id == first.id
    assert nerf.load(stopped.value.path).id == stopped.value.scene.id
    more = nerf.train(photos, resume=nerf.load(out), **options).info["rays"] - first.info["rays"]
    assert 300_000 <= more < 400_000 and list(tmp_path.iterdir()) == [out]


def test_another_checkpoint_is_not_overwritten_unasked(photos, tmp_path):
    (mine := tmp_path / "a.scene.checkpoint").write_text("mine")
    with pytest.raises(InputError, match="a.scene.checkpoint is not of this capture"):
        nerf.train(photos, out=tmp_path / "a.scene", **QUICK)
    assert mine.read_text() == "mine"
