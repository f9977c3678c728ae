import numpy as np
import pytest

import scorers
from scene_search import Cameras, Survey


def test_geometry_is_exact(fair):
    down = Cameras.look_at((8, 0, 5), (8, 1e-4, 0), size=(30, 30))
    assert scorers.Distance(4)(fair.render(down))[0] == pytest.approx(-0.25, abs=1e-4)
    cameras, survey = fair.cameras.resized((32, 20)), Survey.of(fair)
    views, ground = fair.render(cameras), np.array([1.0, 1.0, 0.0])
    pixels = cameras.project(ground[None])[0][:, 0]
    rays = cameras.replace(size=(1, 1), principal=cameras.principal - pixels + 0.5)
    seen = fair.mask(rays, "ground")[:, 0, 0]
    assert 0 < seen.mean() < 1
    assert np.array_equal(scorers.Visible(ground, 1e-3).prepare(survey)(views), seen)
    assert np.array_equal(scorers.Hidden(ground, 1e-3).prepare(survey)(views), ~seen)
