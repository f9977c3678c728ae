import numpy as np
import pytest
from PIL import Image

import nerf
from nerf import explain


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
