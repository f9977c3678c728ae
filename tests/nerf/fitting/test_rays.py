import pytest

import nerf
from nerf.fitting.rays import Rays
from scene_search.support.progress import Cancelled, Monitor


def test_cancelling_stops_the_reading_of_photos_part_way(photos, monkeypatch):
    capture = nerf.read_capture(photos)
    monitor = Monitor()
    read = nerf.Capture.read
    numbers = []

    def read_and_cancel(self, index):
        monitor.cancel()
        numbers.append(index)
        return read(self, index)

    monkeypatch.setattr(nerf.Capture, "read", read_and_cancel)
    with monitor.watching(), pytest.raises(Cancelled):
        Rays(capture)
    assert 0 < len(numbers) < len(capture)
