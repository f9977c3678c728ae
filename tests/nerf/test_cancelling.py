import pytest

from nerf.cancelling import cancellable_parallel
from scene_search.support.progress import Cancelled, Monitor


def test_no_job_starts_after_a_cancellation():
    monitor = Monitor()
    started = []

    def job(number):
        started.append(number)
        if number == 3:
            monitor.cancel()

    with monitor.watching(), pytest.raises(Cancelled):
        cancellable_parallel(job, range(1000))
    assert started == [0, 1, 2, 3]
    assert cancellable_parallel(abs, [-1, -2]) == [1, 2]
