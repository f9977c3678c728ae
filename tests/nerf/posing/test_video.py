import numpy as np
import pytest

import nerf
from nerf.posing import video
from scene_search import InputError, Shots, film
from scene_search.support.progress import Cancelled, Monitor


def test_a_video_that_is_cut_short_is_refused(fair, tmp_path, walk):
    path = film(fair, Shots(walk(40).resized((64, 48)), fps=10), tmp_path, still=False)
    (tmp_path / "frames").mkdir()
    assert len(video.extract(path, tmp_path / "frames", False)) > 20
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="tour.mp4: .*(cut short|damaged)"):
        nerf.read_capture(path)


def test_frames_are_spread_by_motion_and_not_by_time():
    scenery = np.random.default_rng(0).uniform(0, 255, (20, 8, 8))
    chosen = video.choose(np.ones(119), scenery[[0] * 100 + [*range(1, 20)]])
    assert chosen == [0, *range(100, 119)]


@pytest.mark.parametrize("content", [b"", b"text" * 500, b"ffconcat version 1.0\nfile other.mp4\n"])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match="a.mp4: "):
        nerf.read_capture(tmp_path / "a.mp4")


def test_reading_a_video_is_cancelled_at_the_next_frame(fair, tmp_path, walk, cache):
    path = film(fair, Shots(walk(40).resized((64, 48)), fps=10), tmp_path, still=False)
    before = set(cache.glob("poses/*"))
    steps = []

    def on_step(step):
        steps.append((step.label, step.done))
        if step.done == 5:
            monitor.cancel()

    monitor = Monitor(on_step)
    with monitor.watching(), pytest.raises(Cancelled):
        nerf.read_capture(path)
    assert steps[-1] == ("Reading video", 5)
    assert set(cache.glob("poses/*")) == before
