import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import nerf
from nerf.capture import Photo
from nerf.quality import psnr
from nerf.stills import photos as stored_photos
from scene_search import InputError, search
from scene_search.support.progress import Cancelled, Monitor


@pytest.mark.parametrize("model", ["fast", "ngp"])
def test_rays_and_one_thread_make_training_repeatable(photos, model):
    options = {"model": model, "rays": 300_000 if model == "fast" else 1000, "downscale": 4}
    first, again, other = (nerf.train(photos, seed=seed, **options).id for seed in (0, 0, 1))
    assert first == again != other


def test_ctrl_c_keeps_a_scene_that_can_be_continued(photos, tmp_path, stop_at):
    stop_at(300_000, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt) as stopped:
        nerf.train(photos, rays=3_000_000, holdout=8)
    stopped.value.scene.save(tmp_path / "cut.scene")
    cut, test = nerf.load(tmp_path / "cut.scene"), nerf.read_capture(photos).split(8)[1]
    before = psnr(cut.render, test, cut.background)
    assert cut.info["interrupted"] and before > 15

    more = nerf.train(photos, resume=cut, rays=1_000_000)
    assert more.info["psnr"] > before + 1.5 and more.info["held_out"] == 4
    assert more.info["rays"] > 1_300_000
    assert psnr(cut.render, test, cut.background) == before
    with pytest.raises(InputError, match="another holdout"):
        nerf.train(photos, resume=cut, holdout=4)


def test_resuming_after_masking_forgets_what_is_masked(capture, mask_the_middle):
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


def test_quality_does_not_depend_on_the_world(scene, photos, tmp_path):
    file = shutil.copytree(photos, tmp_path / "moved") / "transforms.json"
    content, turn = json.loads(file.read_text()), Rotation.from_rotvec([1, 2, 0.5]).as_matrix()
    for frame in content["frames"]:
        pose = turn @ np.array(frame["transform_matrix"])[:3]
        pose[:, 3] = 1000 * pose[:, 3] + 5e6
        frame["transform_matrix"] = pose.tolist()
    file.write_text(json.dumps(content))
    moved = nerf.train(file, rays=2_500_000, holdout=8)
    assert moved.info["psnr"] == pytest.approx(scene.info["psnr"], abs=0.7)
    depths = [np.median(s.render(s.cameras[0]).depth) for s in (scene, moved)]
    assert depths[1] == pytest.approx(1000 * depths[0], rel=0.03)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_another_world_changes_only_the_coordinates(photos, scene, tmp_path, scale):
    top, turn = (
        json.loads((photos / "transforms.json").read_text()),
        Rotation.from_rotvec([1, 2, 0.5]),
    )
    shift = scale * np.array([1e4, -3e3, 500])
    for frame in top["frames"]:
        pose = turn.as_matrix() @ np.array(frame["transform_matrix"])[:3]
        pose[:, 3] = scale * pose[:, 3] + shift
        frame |= {"transform_matrix": pose.tolist(), "file_path": str(photos / frame["file_path"])}
    (tmp_path / "transforms.json").write_text(json.dumps(top))
    other = nerf.train(tmp_path, rays=2_500_000, holdout=8)
    assert other.info["psnr"] == pytest.approx(scene.info["psnr"], abs=0.4)
    found = [search(s, np.std, strategy="grs", budget=40, size=(32, 20)) for s in (scene, other)]
    here, there = (np.concatenate([r.camera.positions for r in f.history[:30]]) for f in found)
    assert np.allclose(turn.inv().apply(there - shift) / scale, here, atol=1e-4)
    assert found[0].best[0].score == pytest.approx(found[1].best[0].score, rel=0.1)


def test_alpha_means_empty_and_a_mask_means_ignored(fair, photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "cut-out")
    content = json.loads((folder / "transforms.json").read_text())
    scenery = [-1, *(i for i, t in enumerate(fair.things) if t.name in ("ground", "house"))]
    alpha = ~np.isin(fair.labels(fair.cameras), scenery)
    mask = np.full((100, 160), 255, np.uint8)
    mask[40:60, 70:90] = 0
    Image.fromarray(mask).save(folder / "mask.png")

    def trained(hidden, rays):
        """With this colour in the masked pixels, and in the erased ones."""
        for i, color in enumerate(fair.render(fair.cameras).to_uint8()):
            rgba, frame = np.dstack([color, alpha[i] * np.uint8(255)]), content["frames"][i]
            rgba[~alpha[i], :3] = hidden
            if i % 2:
                rgba[mask == 0], frame["mask_path"] = (*hidden, 255), "mask.png"
            frame["file_path"] = f"{i}.png"
            Image.fromarray(rgba).save(folder / frame["file_path"])
        (folder / "transforms.json").write_text(json.dumps(content))
        return nerf.train(folder, rays=rays)

    views = trained((255, 0, 255), 2_000_000).still(fair.cameras[1])
    assert ((views.opacity[0] > 0.5) == alpha[1]).mean() > 0.95
    assert np.median(views.color[0][~alpha[1]]) > 0.99
    # Not one bit of the field or of the stored photos depends on what was hidden.
    assert trained((255, 0, 255), 200_000).id == trained((0, 255, 0), 200_000).id


@pytest.mark.filterwarnings("ignore:.*photos are absent")
@pytest.mark.parametrize(
    ("name", "downscale", "floor"),
    [("fox", 8, 25), ("bonsai", 8, 22), ("fern", 8, 22), ("lego", 8, 26)],
)
def test_real_captures_train_with_no_bounds_given(data, name, downscale, floor):
    scene = nerf.train(data / name, downscale=downscale, holdout=8, rays=3_000_000)
    assert scene.info["psnr"] > floor


@pytest.mark.parametrize("model", ["fast", "ngp"])
def test_another_thread_cancels_a_training_and_its_scene_is_saved(photos, tmp_path, model):
    under_way = threading.Event()

    def on_step(step):
        if step.label == "Training" and step.done > 0:
            under_way.set()

    def train():
        with monitor.watching():
            nerf.train(photos, model=model, seconds=120, downscale=4, out=tmp_path / "a.scene")

    monitor = Monitor(on_step)
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(train)
        assert under_way.wait(120)
        monitor.cancel()
        stopped = training.exception()
    assert isinstance(stopped, nerf.Interrupted) and isinstance(stopped, Cancelled)
    info = stopped.scene.info
    assert info["interrupted"] and info["rays"] > 0 and info["seconds"] < 30
    assert list(tmp_path.iterdir()) == [stopped.path]
    assert nerf.load(stopped.path).id == stopped.scene.id


def cancel_at_first_call(monkeypatch, monitor, owner, name):
    """Returns the list that every call of that function is added to."""
    original = getattr(owner, name)
    calls = []

    def cancelling(*args):
        calls.append(args)
        monitor.cancel()
        return original(*args)

    monkeypatch.setattr(owner, name, cancelling)
    return calls


def test_cancelling_the_test_keeps_the_training_for_the_same_call(photos, tmp_path, monkeypatch):
    options = {"rays": 100_000, "downscale": 4, "holdout": 4, "out": tmp_path / "a.scene"}
    monitor = Monitor()
    renders = cancel_at_first_call(monkeypatch, monitor, nerf.Scene, "render")
    with monitor.watching(), pytest.raises(nerf.Interrupted) as stopped:
        nerf.train(photos, **options)
    assert len(renders) == 1 and stopped.value.scene.info["psnr"] is None
    finished = nerf.train(photos, **options)
    assert finished.info["psnr"] > 10
    assert finished.info["rays"] == stopped.value.scene.info["rays"]


@pytest.mark.parametrize(("owner", "step"), [(Photo, "open"), (stored_photos, "_encode")])
def test_cancelling_while_photos_are_read_leaves_nothing(
    photos, tmp_path, monkeypatch, owner, step
):
    monitor = Monitor()
    calls = cancel_at_first_call(monkeypatch, monitor, owner, step)
    with monitor.watching(), pytest.raises(Cancelled) as stopped:
        nerf.train(photos, out=tmp_path / "a.scene")
    assert len(calls) == 1 and not isinstance(stopped.value, nerf.Interrupted)
    assert not list(tmp_path.iterdir())
