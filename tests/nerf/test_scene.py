import dataclasses
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nerf
from nerf.fitting.budget import decibels
from nerf.quality import psnr
from scene_search import Cameras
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


def test_a_still_of_nothing_is_the_background(scene):
    far = scene.frame.centre + 10 * scene.frame.scale
    view = scene.still(Cameras.look_at(far, 2 * far, size=(9, 7)))
    assert np.allclose(view.color, scene.background) and np.isinf(view.depth).all()


def test_batching_does_not_change_a_view(scene):
    assert np.array_equal(
        scene.render(scene.cameras[:3])[2].color, scene.render(scene.cameras[2]).color
    )
    assert len(scene.render(scene.cameras[:0])) == 0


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


@pytest.mark.parametrize(("model", "rays"), [("fast", 300_000), ("ngp", 2000)])
def test_threads_that_share_a_scene_get_what_one_would(photos, model, rays):
    capture = nerf.read_capture(photos)[:4].downscaled(3)
    shared = nerf.train(capture, model=model, rays=rays, device="cpu")
    alone = dataclasses.replace(shared)
    threads = 4
    together = threading.Barrier(threads)

    def pictures(scene, thread):
        index = thread % 3
        camera = scene.cameras[index]
        rendered = scene.render(camera)
        return rendered.color, rendered.depth, scene.still(camera).color, scene.photo(index).color

    def race(thread):
        together.wait()
        return pictures(shared, thread)

    with ThreadPoolExecutor(threads) as pool:
        raced = list(pool.map(race, range(threads)))
    for thread, results in enumerate(raced):
        for result, expected in zip(results, pictures(alone, thread), strict=True):
            assert np.array_equal(result, expected)
    assert not np.array_equal(raced[0][0], raced[1][0])


def test_a_copy_or_a_pickle_renders_the_same_and_starts_with_an_empty_memo(scene):
    original = dataclasses.replace(scene)
    still = original.still(scene.cameras[0])
    original.memo.get("work", lambda: "first")
    for copy in dataclasses.replace(original), pickle.loads(pickle.dumps(original)):
        assert copy.memo.get("work", lambda: "second") == "second"
        assert np.array_equal(copy.still(scene.cameras[0]).color, still.color)
    assert original.memo.get("work", lambda: "second") == "first"
