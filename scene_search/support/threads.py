"""Running jobs that release the GIL on every core."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Out = TypeVar("Out")


def cores() -> int:
    """How many threads to use: Numba's setting, which `NUMBA_NUM_THREADS` overrides."""
    from numba import config

    return int(config.NUMBA_NUM_THREADS)


@cache
def _pool(process: int) -> ThreadPoolExecutor:  # a forked child needs threads of its own
    return ThreadPoolExecutor(cores())


def parallel(job: Callable[[Item], Out], items: Iterable[Item]) -> list[Out]:
    """`job` of every item, in order. A job must not call `parallel` itself."""
    return list(_pool(os.getpid()).map(job, items))
