import errno
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import nerf
from nerf import loading, planning
from nerf.fitting import budget
from nerf.fitting.budget import Budget
from scene_search import InputError

QUICK = {"rays": 100_000, "downscale": 4}


@pytest.fixture
def trainings(tmp_path, monkeypatch):
    """The calls that `nerf.trained` makes, each kept short, with a cache of the test's own."""
    calls = []

    def train(*args, **options):
        calls.append(args)
        return nerf.train(*args, **options, **QUICK)

    monkeypatch.setenv("SCENE_SEARCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loading, "train", train)
    return calls


def stop_at(monkeypatch, rays, error):
    spend = Budget.spend

    def stopping(self, *args):
        spend(self, *args)
        if self.rays > rays:
            monkeypatch.setattr(Budget, "spend", spend)
            raise error

    monkeypatch.setattr(Budget, "spend", stopping)


def mask_the_middle(capture):
    (capture / "masks").mkdir()
    mask = np.full((100, 160), 255, np.uint8)
    mask[30:70, 50:110] = 0
    for photo in capture.glob("*.jpg"):
        Image.fromarray(mask).save(capture / "masks" / f"{photo.stem}.png")


@pytest.mark.parametrize("model", ["fast", "ngp"])
def test_rays_and_one_thread_make_training_repeatable(photos, model):
    options = {"model": model, "rays": 300_000 if model == "fast" else 1000, "downscale": 4}
    first, again, other = (nerf.train(photos, seed=seed, **options).id for seed in (0, 0, 1))
    assert first == again != other


def test_after_a_kill_the_same_call_does_only_what_is_left(photos, scene, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "CHECKPOINT_SECONDS", 0)
    options = {"rays": 2_500_000, "holdout": 8, "out": tmp_path / "a.scene"}
    stop_at(monkeypatch, 2_200_000, SystemExit)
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


def test_an_interrupted_file_is_finished_only_by_the_same_call(photos, tmp_path, monkeypatch):
    stop_at(monkeypatch, 1, KeyboardInterrupt)
    with pytest.raises(nerf.Interrupted):
        nerf.train(photos, out=tmp_path / "a.scene", **QUICK)
    assert "stopped early" in nerf.load(tmp_path / "a.scene").notes[0]
    with pytest.raises(InputError, match="exists"):
        nerf.train(photos, out=tmp_path / "a.scene", seed=1, **QUICK)
    assert not nerf.train(photos, out=tmp_path / "a.scene", **QUICK).notes


def test_resuming_after_masking_forgets_what_is_masked(capture):
    for path in capture.glob("*.jpg"):
        pixels = np.array(Image.open(path))
        pixels[35:65, 55:105] = 255, 0, 255
        Image.fromarray(pixels).save(path, quality=95)

    def magenta(scene):
        views = scene.photo(0), scene.render(scene.cameras[0])
        return [(np.abs(v.color - (1, 0, 1)).max(axis=-1) < 0.25).mean() for v in views]

    before = nerf.train(capture, rays=400_000, downscale=2)
    assert min(magenta(before)) > 0.03
    mask_the_middle(capture)
    with pytest.warns(UserWarning, match="now masked"):
        after = nerf.train(capture, resume=before, rays=50_000)
    assert magenta(after) == [0, 0] and after.info["rays"] > 450_000


def test_a_cached_scene_goes_when_its_capture_is_masked(capture, trainings, tmp_path):
    first = nerf.trained(capture)
    assert nerf.trained(capture).id == first.id and len(trainings) == 1
    mask_the_middle(capture)
    nerf.read_capture(capture)
    assert not list(tmp_path.glob("cache/**/*.scene"))


def test_a_cached_scene_goes_when_one_of_its_photos_does(capture, trainings, tmp_path):
    nerf.trained(capture)
    top = json.loads((capture / "transforms.json").read_text())
    (capture / top["frames"].pop()["file_path"]).unlink()
    (capture / "transforms.json").write_text(json.dumps(top))
    nerf.read_capture(capture)
    assert not list(tmp_path.glob("cache/**/*.scene"))


def test_a_damaged_scene_or_a_new_trainer_means_training_again(
    photos, trainings, tmp_path, monkeypatch
):
    first = nerf.trained(photos)
    (path,) = tmp_path.glob("cache/**/*.scene")
    path.write_bytes(path.read_bytes()[:-100])
    assert nerf.trained(photos).id == nerf.load(path).id == first.id
    monkeypatch.setattr(planning, "code_of", lambda *packages: "newer")
    nerf.trained(photos)
    assert len(trainings) == 3


@pytest.mark.filterwarnings("ignore:waiting for another run")
def test_two_runs_on_a_cold_cache_train_once(photos, trainings):
    together = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        ids = set(pool.map(lambda _: (together.wait(), nerf.trained(photos).id)[1], range(2)))
    assert len(ids) == len(trainings) == 1


def test_a_full_cache_does_not_cost_the_training(photos, trainings, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("safetensors.numpy.save", full)
    with pytest.warns(UserWarning, match="not kept.*No space"):
        assert nerf.trained(photos).info["rays"] >= QUICK["rays"]


def test_half_a_training_never_replaces_a_scene(photos, tmp_path, monkeypatch):
    first = nerf.train(photos, out=(out := tmp_path / "a.scene"), **QUICK)
    options = {"out": out, "overwrite": True, "rays": 300_000}
    stop_at(monkeypatch, 150_000, KeyboardInterrupt)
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


def test_a_cached_scene_goes_when_its_capture_has_moved(capture, trainings, tmp_path):
    nerf.trained(capture)
    nerf.read_capture(capture.rename(tmp_path / "elsewhere"))
    assert not list(tmp_path.glob("cache/**/*.scene"))
