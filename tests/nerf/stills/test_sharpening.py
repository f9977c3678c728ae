from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nerf.stills.sharpening import Stills


def test_threads_sharpen_as_one_does_and_render_each_depth_map_once(scene):
    cameras = scene.cameras[[0, 0, 0, 1, 1, 2]]
    rendered = []

    def render(camera):
        rendered.append(camera.poses.tobytes())
        return scene.render(camera)

    stills = Stills(scene.stored_photos, render, scene.frame)
    views = scene.render(cameras)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda index: stills.sharpen(views, index), range(len(views))))
    assert np.array_equal(views.color, scene.still(cameras).color)
    assert 0 < len(rendered) == len(set(rendered))
