"""Running jobs that release the GIL on every core."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

# By process id, since a forked child inherits its parent's pool but none of the pool's threads.
_pools: dict[int, ThreadPoolExecutor] = {}


def cores() -> int:
    """Return how many threads to use: Numba's setting, which `NUMBA_NUM_THREADS` overrides."""
    from numba import config

    return int(config.NUMBA_NUM_THREADS)


def parallel[Item, Out](job: Callable[[Item], Out], items: Iterable[Item]) -> list[Out]:
    """Call a function on each item, on `cores()` threads, and return the results in order.

    Several threads may call this at once. Their jobs queue for the same workers.

    Args:
        job: the function. It must not call `parallel` or wait for another job, either of which
            could leave no worker free.
        items: its arguments.
    """
    return list(_pool().map(job, items))


def _pool() -> ThreadPoolExecutor:
    process = os.getpid()
    if process not in _pools:
        # If threads race to here, all get the pool that was stored first. The others start nothing.
        _pools.setdefault(process, ThreadPoolExecutor(cores()))
    return _pools[process]
