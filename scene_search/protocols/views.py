"""What a renderer returns, and the Renderer protocol."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.errors import InputError

BAND_PIXELS = 1 << 21  # a larger picture is worked on a band at a time, to bound the memory
_SCORED_PIXELS = 3840 * 2160


def bands(height: int, width: int) -> list[slice]:
    """Runs of rows that cover a picture, each of about BAND_PIXELS or fewer."""
    step = max(BAND_PIXELS // max(width, 1), 1)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def for_scoring(camera: Cameras) -> Cameras:
    """One delivered camera, shrunk to 4K if it is larger. Scorers need many bytes a pixel."""
    scale = (_SCORED_PIXELS / camera.size.prod()) ** 0.5
    return camera.resized(np.ceil(camera.size * scale)) if scale < 1 else camera


@dataclass(frozen=True, eq=False)
class Views:
    """A batch of pictures with the cameras that took them.

    Attributes:
        color: (N, H, W, 3) float32 sRGB from 0 to 1. uint8 is converted.
        depth: (N, H, W) z-depth in world units, infinite where nothing was hit; optional.
        opacity: (N, H, W) from 0 to 1; optional.
    """

    cameras: Cameras
    color: Array
    depth: Array | None = None
    opacity: Array | None = None

    def __post_init__(self) -> None:
        shape = (len(self.cameras), *self.cameras.shape)
        for name, expected in (("color", (*shape, 3)), ("depth", shape), ("opacity", shape)):
            if (given := getattr(self, name)) is None:
                continue
            array = np.asarray(given)
            if array.shape != expected and (array.size or shape[0]):
                raise ValueError(f"{name} must have shape {expected}, not {array.shape}")
            if array.dtype == np.uint8 and name != "depth":
                array = array / np.float32(255)
            elif name != "depth":
                _check_range(name, array)
            object.__setattr__(self, name, array.astype(np.float32, copy=False))

    def __len__(self) -> int:
        return len(self.cameras)

    def __getitem__(self, index: int | slice | ArrayLike) -> Views:
        rows = np.atleast_1d(np.arange(len(self))[index])  # type: ignore[index]
        depth, opacity = (None if a is None else a[rows] for a in (self.depth, self.opacity))
        return Views(self.cameras[rows], self.color[rows], depth, opacity)

    @classmethod
    def concatenate(cls, batches: Sequence[Views]) -> Views:
        """Several batches of one size, in order."""
        layers = ([getattr(b, name) for b in batches] for name in ("color", "depth", "opacity"))
        joined: list[Any] = [None if each[0] is None else np.concatenate(each) for each in layers]
        return cls(Cameras.concatenate([batch.cameras for batch in batches]), *joined)

    def to_uint8(self) -> Array:
        """(N, H, W, 3) colour as image files hold it."""
        levels = np.empty(self.color.shape, np.uint8)
        for rows in bands(*self.cameras.shape):
            levels[:, rows] = np.nan_to_num(self.color[:, rows]).clip(0, 1) * 255 + 0.5
        return levels


def _check_range(name: str, values: Array) -> None:
    """Filters and highlights overshoot a little, and here and there. Another scale does more."""
    if not values.size or (values.min() >= -0.25 and values.max() <= 2):
        return
    outside = np.isfinite(values) & ((values < -0.25) | (values > 2))
    if outside.mean() > 1e-3:
        low, high = np.nanmin(values), np.nanmax(values)
        raise InputError(
            f"a view's {name} must run from 0 to 1, or be uint8; "
            f"this {values.dtype} one runs from {low:.3g} to {high:.3g}"
        )


class Renderer(Protocol):
    """Anything that turns cameras into views.

    It may also have a method `still(cameras)`: slower and better, for delivered pictures.
    """

    def render(self, cameras: Cameras) -> Views: ...


class Scene(Renderer, Protocol):
    """A renderer that knows its capture's cameras, and optionally the world's `up` (3,)."""

    @property
    def cameras(self) -> Cameras: ...


def render(renderer: Renderer, cameras: Cameras, *, still: bool = False) -> Views:
    """Call a renderer, which may return bare colour in place of Views."""
    better = getattr(renderer, "still", None) if still else None
    views = (better or renderer.render)(cameras)
    views = views if isinstance(views, Views) else Views(cameras, views)
    if better and views.depth is None:  # a still may be colour alone
        return replace(render(renderer, cameras), color=views.color)
    return views
