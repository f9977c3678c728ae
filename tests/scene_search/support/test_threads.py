import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scene_search.support import threads
from scene_search.support.threads import parallel


def test_threads_that_start_the_pool_at_once_share_it_and_get_their_own_results(monkeypatch):
    callers = 4
    all_starting = threading.Barrier(callers, timeout=30)
    workers = set()

    def one_core():
        all_starting.wait()
        return 1

    def job(item):
        workers.add(threading.current_thread())
        return -item

    monkeypatch.setattr(threads, "_pools", {})
    monkeypatch.setattr(threads, "cores", one_core)
    batches = [range(100 * caller, 100 * caller + 20) for caller in range(callers)]
    with ThreadPoolExecutor(callers) as pool:
        results = list(pool.map(lambda batch: parallel(job, batch), batches))
    assert results == [[-item for item in batch] for batch in batches]
    assert len(workers) == 1


def test_a_jobs_error_reaches_the_caller_and_the_pool_goes_on():
    with pytest.raises(ZeroDivisionError):
        parallel(lambda item: 1 / item, [1, 0, 2])
    assert parallel(abs, [-1, 2]) == [1, 2]
