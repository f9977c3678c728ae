import itertools
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from scene_search import Cameras, Views

# Training threads race by design. With one, every test gives the same result under any load.
os.environ |= {"NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """The user's own cache is neither read nor filled."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCENE_SEARCH_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture(scope="session")
def data():
    """The folder of real captures."""
    if not (folder := os.environ.get("SCENE_SEARCH_DATA")):
        pytest.skip("set SCENE_SEARCH_DATA to a folder with fox, bonsai, fern and lego")
    return Path(folder)


@pytest.fixture
def ring():
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    positions = np.stack([3 * np.cos(turn), 3 * np.sin(turn), 1 + 0.5 * np.sin(3 * turn)], axis=1)
    return Cameras.look_at(positions, (0, 0, 0), size=(16, 12))


class Compass:
    """A scene whose colour is the direction of each ray."""

    def __init__(self, cameras):
        self.cameras = cameras

    def render(self, cameras):
        rays = cameras.rays()
        return Views(cameras, 0.5 + rays / np.linalg.norm(rays, axis=-1, keepdims=True) / 2)


@pytest.fixture
def compass(ring):
    return Compass(ring)


@pytest.fixture(scope="session")
def fair():
    from scene_search.synthetic import Fair

    return Fair(1, photos=32, size=(160, 100))


@pytest.fixture(scope="session")
def photos(fair, tmp_path_factory):
    return fair.photograph(tmp_path_factory.mktemp("photos"))


@pytest.fixture
def capture(photos, tmp_path):
    """A copy of `photos` that a test may change."""
    return shutil.copytree(photos, tmp_path / "capture")


@pytest.fixture(scope="session")
def scene(photos):
    import nerf

    return nerf.train(photos, rays=2_500_000, holdout=8)


@pytest.fixture(scope="session")
def scene_file(scene, tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "fair.scene"
    scene.save(path)
    return path


@pytest.fixture
def spoiled():
    """Gives copies of some JSON, each with one value replaced by one of another kind."""

    def copies(value):
        places = value.keys() if isinstance(value, dict) else [0] if isinstance(value, list) else ()
        for place in places:
            for wrong in [None, "x", -1, 0, 10**400, [], [[]], {"a": 1}, *copies(value[place])]:
                copy = value.copy()
                copy[place] = wrong
                yield copy

    return copies


@pytest.fixture
def ticking(monkeypatch):
    """Training's clock moves on by a fixed step each time that it is read."""
    clock = SimpleNamespace(perf_counter=itertools.count(0, 0.01).__next__)
    monkeypatch.setattr("nerf.fitting.budget.time", clock)
