"""The quick suite: generated scenes and cheap criteria, with no download and no torch.

Each criterion takes N views and returns (N,) scores. The constants were chosen by hand.
"""

from collections.abc import Iterable

import numpy as np

from scene_search.bench.runs import Task
from scene_search.engine.workers import Recipe
from scene_search.geometry.cameras import Array
from scene_search.protocols.views import Views

_RED = 0
_GREEN = 1
_PALETTE = np.array([[0.62, 0.78, 0.95], [0.2, 0.5, 0.2], [0.8, 0.2, 0.2], [0.7, 0.65, 0.5]])
_COLOR_TOLERANCE = 0.05  # the squared distance from a palette's colour at which it counts 1/e
_SPOT_SIZE = 0.04  # likewise, from the spot of `thirds`, in shares of the frame
_LEAST_ENERGY = 0.01  # keeps a trace of green from scoring as well as a tree


def quick_suite(scenes: Iterable[int] = (0, 1)) -> list[Task]:
    """Return a task for each of four criteria, on the `Fair` of each seed in `scenes`."""
    from scene_search.synthetic import Fair  # which loads Numba

    options = {"size": (192, 192), "resolution": 24, "zoom": (1, 3)}
    tasks = []
    for seed in scenes:
        for criterion in (red, detail, palette, thirds):
            scene = Recipe(Fair, seed, photos=24, size=(640, 400))
            tasks.append(Task(f"fair {seed}, {criterion.__name__}", scene, criterion, options))
    return tasks


def red(views: Views) -> Array:
    """Score `views` by how red they are. Like saliency, this rewards closing in on something."""
    return _excess(views.color, _RED).mean(axis=(1, 2))


def detail(views: Views) -> Array:
    """Score `views` by their local contrast. Like image quality, this has many shallow peaks."""
    down = np.abs(np.diff(views.color, axis=1)).mean(axis=(1, 2, 3))
    across = np.abs(np.diff(views.color, axis=2)).mean(axis=(1, 2, 3))
    return down + across


def palette(views: Views) -> Array:
    """Score `views` for showing sky, leaves, red and paving, as a text may name several things."""
    squared_distances = np.square(views.color[..., None, :] - _PALETTE).sum(axis=-1)
    shares = np.exp(-squared_distances / _COLOR_TOLERANCE).mean(axis=(1, 2))
    return np.sqrt(shares).sum(axis=1)


def thirds(views: Views) -> Array:
    """Score `views` for green at a third of the frame and nowhere else, as composition would.

    The score is the cosine between the picture's greenness and a Gaussian spot.
    """
    shape = views.cameras.shape
    y, x = (np.indices(shape) + 0.5) / np.reshape(shape, (2, 1, 1))
    spot = np.exp(-(np.square(x - 1 / 3) + np.square(y - 1 / 3)) / _SPOT_SIZE)
    green = _excess(views.color, _GREEN)
    energy = (np.square(green).sum(axis=(1, 2)) + _LEAST_ENERGY) * np.square(spot).sum()
    return (green * spot).sum(axis=(1, 2)) / np.sqrt(energy)


def _excess(color: Array, channel: int) -> Array:
    """Return by how much one channel of `color` (..., 3) exceeds both others, or else 0."""
    others = np.delete(color, channel, axis=-1).max(axis=-1)
    return (color[..., channel] - others).clip(0)
