import json
import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from scipy.spatial.transform import Rotation

import nerf
from nerf import explain
from nerf.fitting.budget import Budget, decibels
from nerf.quality import psnr
from scene_search import Cameras, InputError
from scene_search.protocols import views as viewing


def error(a, b):
    return decibels(np.square(a.color - b.color).mean())


def between(fair):
    """Cameras halfway between neighbouring photos."""
    positions = (fair.cameras.positions[:-1] + fair.cameras.positions[1:])[::5] / 2
    return Cameras.look_at(positions, (0, 0, 0.5), fov=40, size=(120, 80))


def test_new_views_have_the_true_colour_and_depth_and_no_floaters(scene, fair):
    cameras = between(fair)
    views, truth = scene.render(cameras), fair.render(cameras)
    assert scene.info["psnr"] > 22 and error(views, fair.still(cameras)) > 20
    assert np.median(np.abs(views.depth / truth.depth - 1)) < 0.02
    assert (views.depth < 0.5 * truth.depth).mean() < 0.005
    assert scene.up == pytest.approx([0, 0, 1], abs=0.01)


def test_stills_have_detail_that_the_field_lacks(photos):
    scene = nerf.train(photos, rays=1_500_000, holdout=8, downscale=2)
    test = nerf.read_capture(photos).split(8)[1]
    field, still = (psnr(render, test, scene.background) for render in (scene.render, scene.still))
    assert still > field + 0.5


def test_a_scene_keeps_its_training_photos_and_not_the_held_out_ones(scene, fair):
    assert np.allclose(scene.cameras.poses, fair.cameras[np.arange(32) % 8 > 0].poses)
    assert len(scene.stored_photos) == 28
    assert error(scene.photo(0), fair.still(fair.cameras[1])) > 26


def test_a_saved_scene_renders_the_same(scene, scene_file):
    loaded, camera = nerf.load(scene_file), scene.cameras[3]
    assert loaded.cameras == scene.cameras and loaded.info == scene.info
    assert loaded.id == scene.id
    assert np.array_equal(loaded.still(camera).color, scene.still(camera).color)


def test_a_version_1_file_renders_as_it_did():
    folder = Path(__file__).with_name("data")
    scene = nerf.load(folder / "version_1.scene")
    expected = np.asarray(Image.open(folder / "version_1.png"), int)
    assert np.abs(scene.render(scene.cameras[0]).to_uint8()[0] - expected).mean() < 0.1
    assert np.abs(scene.photo(0).to_uint8()[0] - expected).mean() < 30


def test_a_still_of_nothing_is_the_background(scene):
    far = scene.frame.centre + 10 * scene.frame.scale
    view = scene.still(Cameras.look_at(far, 2 * far, size=(9, 7)))
    assert np.allclose(view.color, scene.background) and np.isinf(view.depth).all()


def test_batching_does_not_change_a_view(scene):
    assert np.array_equal(
        scene.render(scene.cameras[:3])[2].color, scene.render(scene.cameras[2]).color
    )
    assert len(scene.render(scene.cameras[:0])) == 0


def test_saving_never_overwrites_by_accident_or_leaves_half_a_file(scene, tmp_path, monkeypatch):
    path = tmp_path / "a.scene"
    path.write_text("earlier")
    with pytest.raises(InputError, match="exists"):
        scene.save(path)

    def disk_full(temporary, data):
        temporary.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", disk_full)
    with pytest.raises(OSError):
        scene.save(path, overwrite=True)
    assert [p.read_text() for p in tmp_path.iterdir()] == ["earlier"]


def test_damaged_foreign_and_newer_files_are_named(scene_file, tmp_path):
    path, whole = tmp_path / "bad.scene", scene_file.read_bytes()
    flipped = whole[:-50] + bytes([whole[-50] ^ 1]) + whole[-49:]
    newer = whole.replace(b'format_version\\": 1', b'format_version\\": 9')
    cases = [
        (b"", "not a scene"),
        (whole[:-9], "cut short"),
        (flipped, "damaged"),
        (newer, "upgrade"),
    ]
    for content, cause in cases:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"bad.scene: .*{cause}"):
            nerf.load(path)
    save_file({"weights": np.zeros(3)}, path)
    with pytest.raises(InputError, match="not a scene"):
        nerf.load(path)


def test_ctrl_c_keeps_a_scene_that_can_be_continued(photos, monkeypatch, tmp_path):
    spend = Budget.spend

    def interrupted(budget, rays, error):
        spend(budget, rays, error)
        if budget.rays > 300_000:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stopped:
        patch.setattr(Budget, "spend", interrupted)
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


def test_a_large_still_is_made_in_bands_with_no_seam_and_little_memory(scene, monkeypatch):
    camera = scene.cameras[0].resized((640, 400))
    whole = scene.still(camera).to_uint8()
    monkeypatch.setattr(viewing, "BAND_PIXELS", 640 * 7)
    tracemalloc.start()
    banded = scene.still(camera).to_uint8()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.abs(banded.astype(int) - whole).max() <= 1
    assert peak < 30 * 640 * 400  # colour, depth and opacity take 20 bytes a pixel


def test_several_threads_train_and_render_as_one_does(photos, scene, scene_file, tmp_path):
    script = """
import sys, numpy as np, nerf
scene = nerf.load(sys.argv[1])
np.save(sys.argv[3], scene.still(scene.cameras[0]).color)
assert nerf.train(sys.argv[2], rays=2_500_000, holdout=8).info["psnr"] > 21
"""
    command = [sys.executable, "-c", script, scene_file, photos, tmp_path / "still.npy"]
    subprocess.run(command, env=os.environ | {"NUMBA_NUM_THREADS": "3"}, check=True)
    assert np.array_equal(np.load(tmp_path / "still.npy"), scene.still(scene.cameras[0]).color)


def test_explanations_show_the_surface(scene, fair, photos, tmp_path):
    camera, pixel = scene.cameras[0], (20.5, 90.5)
    ((points, weights),) = explain.ray_samples(scene, camera, pixel)
    surface = camera.positions[0] + fair.render(camera).depth[0, 90, 20] * camera.rays()[0, 90, 20]
    assert weights @ points / weights.sum() == pytest.approx(surface, abs=0.4)
    capture = nerf.read_capture(photos)
    for figure in (
        explain.plot_rays(scene, camera, [pixel]),
        explain.plot_photo(scene, capture, 0),
    ):
        figure.savefig(tmp_path / "figure.png", dpi=40)
        assert np.asarray(Image.open(tmp_path / "figure.png")).std() > 10


@pytest.mark.parametrize(
    "bad",
    [{"seconds": 0}, {"downscale": 0.5}, {"holdout": 1}, {"model": "big"}, {"device": "cuda"}],
)
def test_bad_settings_are_refused(photos, bad):
    with pytest.raises(InputError):
        nerf.train(photos, **bad)


@pytest.mark.filterwarnings("ignore:.*photos are absent")
@pytest.mark.parametrize(
    ("name", "downscale", "floor"),
    [("fox", 8, 25), ("bonsai", 8, 22), ("fern", 8, 22), ("lego", 8, 26)],
)
def test_real_captures_train_with_no_bounds_given(data, name, downscale, floor):
    scene = nerf.train(data / name, downscale=downscale, holdout=8, rays=3_000_000)
    assert scene.info["psnr"] > floor
