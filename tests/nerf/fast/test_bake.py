import numpy as np
import pytest

from nerf.fast.bake import bake
from scene_search import Cameras
from scene_search.support.progress import Cancelled, Monitor


@pytest.mark.parametrize("when", ["density", "colour"])
def test_a_cancelled_bake_samples_no_further_chunk(ring, monkeypatch, when):
    cameras = Cameras.look_at(ring.positions / 30, (0, 0, 0), size=(16, 12))
    monkeypatch.setattr("nerf.fast.bake._CHUNK", 100)
    monitor = Monitor()
    chunks_after = set()

    def ball(points, directions):
        if when == "density" or np.ptp(directions, axis=0).any():
            monitor.cancel()
            chunks_after.add(points.tobytes())
        return np.full(points.shape, 0.5), 1e3 * (np.linalg.norm(points, axis=1) < 0.05)

    with monitor.watching(), pytest.raises(Cancelled):
        bake(ball, cameras, np.full(len(cameras), 0.1), leaves=2000)
    assert len(chunks_after) == 1
