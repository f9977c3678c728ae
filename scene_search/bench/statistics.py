"""The intervals and tests by which the bench compares strategies."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from scene_search.geometry.cameras import Array

_RESAMPLES = 1000  # chosen by hand; more make an interval's ends steadier


def interval(values: Array) -> Array:
    """Return the (2, ...) ends of the 95% bootstrap interval of a mean over tasks and seeds.

    Each resample draws tasks with replacement, and then seeds with replacement within each, so the
    interval covers both kinds of luck. The draws are the same at every call.

    Args:
        values: (tasks, seeds, ...).
    """
    rng = np.random.default_rng(0)
    tasks, seeds = values.shape[:2]
    drawn_tasks = rng.integers(tasks, size=(_RESAMPLES, tasks, 1))
    drawn_seeds = rng.integers(seeds, size=(_RESAMPLES, tasks, seeds))
    means = values[drawn_tasks, drawn_seeds].mean(axis=(1, 2))
    return np.quantile(means, [0.025, 0.975], axis=0)


def paired_p_value(first: Array, second: Array) -> float:
    """Return the two-sided p-value of Wilcoxon's signed-rank test that two strategies are alike.

    The pairs are the tasks' means, since the seeds of one task are not independent of it. With a
    single task, they are its seeds.

    Args:
        first: (tasks, seeds) one strategy's results.
        second: (tasks, seeds) the other's.
    """
    by_run = first - second
    differences = by_run.mean(axis=1) if len(by_run) > 1 else by_run[0]
    if not differences.any():
        return 1.0
    return float(stats.wilcoxon(differences).pvalue)


def holm(p_values: Sequence[float]) -> Array:
    """Return `p_values`, in the same order, with Holm's correction for having made several tests.

    Of n, the smallest is multiplied by n, the next by n - 1, and so on. None may then be below one
    that was smaller, or above 1.
    """
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(p_values), 0, -1)
    corrected = np.minimum(np.maximum.accumulate(scaled), 1)
    return corrected[np.argsort(order)]
