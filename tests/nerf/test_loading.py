import errno
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import nerf
from nerf import loading, planning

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


def test_a_cached_scene_goes_when_its_capture_is_masked(
    capture, trainings, tmp_path, mask_the_middle
):
    first = nerf.trained(capture)
    assert nerf.trained(capture).id == first.id and len(trainings) == 1
    assert list(tmp_path.glob("cache/**/*.scene"))
    mask_the_middle(capture)
    nerf.read_capture(capture)
    assert not list(tmp_path.glob("cache/**/*.scene"))


def test_a_cached_scene_goes_when_one_of_its_photos_does(capture, trainings, tmp_path):
    nerf.trained(capture)
    assert list(tmp_path.glob("cache/**/*.scene"))
    top = json.loads((capture / "transforms.json").read_text())
    (capture / top["frames"].pop()["file_path"]).unlink()
    (capture / "transforms.json").write_text(json.dumps(top))
    nerf.read_capture(capture)
    assert not list(tmp_path.glob("cache/**/*.scene"))


def test_a_cached_scene_goes_when_its_capture_has_moved(capture, trainings, tmp_path):
    nerf.trained(capture)
    assert list(tmp_path.glob("cache/**/*.scene"))
    nerf.read_capture(capture.rename(tmp_path / "elsewhere"))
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
