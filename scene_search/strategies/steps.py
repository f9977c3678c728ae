"""Step sizes that are drawn afresh for each candidate, so that large and small are both tried."""

import numpy as np

from scene_search.geometry.cameras import Array


def check_step(step: tuple[float, float]) -> None:
    """Raise ValueError unless `step` is a range of positive sizes."""
    if not 0 < step[0] <= step[1]:
        raise ValueError(f"step must be a positive range (low, high), not {step}")


def draw_steps(rng: np.random.Generator, step: tuple[float, float], count: int) -> Array:
    """Return (`count`, 1) sizes from `rng`, whose logarithms are uniform over the range `step`."""
    return np.exp(rng.uniform(np.log(step[0]), np.log(step[1]), (count, 1)))
