"""The quick suite: generated scenes and cheap criteria, with no download and no torch."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from scene_search.bench.runs import Task
from scene_search.engine.workers import Recipe
from scene_search.geometry.cameras import Array
from scene_search.protocols.views import Views

_GOAL = np.array([[0.62, 0.78, 0.95], [0.2, 0.5, 0.2], [0.8, 0.2, 0.2], [0.7, 0.65, 0.5]])


def quick_suite(scenes: Iterable[int] = (0, 1)) -> list[Task]:
    """Four criteria on the `Fair` of each seed in `scenes`."""
    from scene_search.synthetic import Fair

    options = {"size": (192, 192), "resolution": 24, "zoom": (1, 3)}
    return [
        Task(f"fair {n}, {f.__name__}", Recipe(Fair, n, photos=24, size=(640, 400)), f, options)
        for n in scenes
        for f in (red, detail, palette, thirds)
    ]


def red(views: Views) -> Array:
    """Rewards closing in on something, as saliency does."""
    return _lead(views.color, 0).mean(axis=(1, 2))


def detail(views: Views) -> Array:
    """Rough, with many shallow peaks, as image quality is."""
    return np.add(*(np.abs(np.diff(views.color, axis=k)).mean(axis=(1, 2, 3)) for k in (1, 2)))


def palette(views: Views) -> Array:
    """Wants sky, leaves, red and paving in one frame, as a description wants several things."""
    nearness = np.exp(-np.square(views.color[..., None, :] - _GOAL).sum(axis=-1) / 0.05)
    return np.sqrt(nearness.mean(axis=(1, 2))).sum(axis=1)


def thirds(views: Views) -> Array:
    """Wants something green at a third of the frame and nowhere else, as composition would."""
    y, x = (np.indices(views.cameras.shape) + 0.5) / np.reshape(views.cameras.shape, (2, 1, 1))
    spot = np.exp(-(np.square(x - 1 / 3) + np.square(y - 1 / 3)) / 0.04)
    green = _lead(views.color, 1)
    energy = (np.square(green).sum(axis=(1, 2)) + 0.01) * np.square(spot).sum()
    return (green * spot).sum(axis=(1, 2)) / np.sqrt(energy)


def _lead(color: Array, channel: int) -> Array:
    return (color[..., channel] - np.delete(color, channel, axis=-1).max(axis=-1)).clip(0)
