"""Views: the pictures that a renderer returns and a scorer reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.errors import InputError

BAND_PIXELS = 1 << 21  # a larger picture is worked on a band at a time, to bound the memory
_SCORED_PIXELS = 3840 * 2160  # scorers need many bytes a pixel, so they get no more than 4K
_SOLID_OPACITY = 0.5
# Filters and highlights overshoot 0..1 a little, and here and there. A picture that has more than
# this share of its values outside this range is on another scale. Both were chosen by hand.
_PLAUSIBLE = (-0.25, 2)
_IMPLAUSIBLE_SHARE = 1e-3


@dataclass(frozen=True, eq=False)
class Views:
    """A batch of pictures with the cameras that took them.

    Attributes:
        cameras: N cameras of one size.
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
        object.__setattr__(self, "color", _unit_layer("color", self.color, (*shape, 3)))
        if self.depth is not None:
            depth = _layer("depth", self.depth, shape)
            object.__setattr__(self, "depth", depth.astype(np.float32, copy=False))
        if self.opacity is not None:
            object.__setattr__(self, "opacity", _unit_layer("opacity", self.opacity, shape))

    def __len__(self) -> int:
        return len(self.cameras)

    def __getitem__(self, index: int | slice | ArrayLike) -> Views:
        rows = np.atleast_1d(np.arange(len(self))[index])  # type: ignore[index]
        depth = None if self.depth is None else self.depth[rows]
        opacity = None if self.opacity is None else self.opacity[rows]
        return Views(self.cameras[rows], self.color[rows], depth, opacity)

    @classmethod
    def concatenate(cls, batches: Sequence[Views]) -> Views:
        """Join several `batches` of one picture size, in order."""
        return cls(
            Cameras.concatenate([batch.cameras for batch in batches]),
            np.concatenate([batch.color for batch in batches]),
            _joined([batch.depth for batch in batches]),
            _joined([batch.opacity for batch in batches]),
        )

    def to_uint8(self) -> Array:
        """Return the colour (N, H, W, 3) in levels from 0 to 255, as image files hold it."""
        levels = np.empty(self.color.shape, np.uint8)
        for rows in bands(*self.cameras.shape):
            levels[:, rows] = np.nan_to_num(self.color[:, rows]).clip(0, 1) * 255 + 0.5
        return levels


def solid_depth(views: Views) -> Array:
    """Return the depth (N, H, W) of `views` where mostly opaque, and infinity elsewhere."""
    if views.depth is None:
        raise InputError("this needs depth, and the renderer gives none")
    solid = views.depth >= 0  # not NaN
    if views.opacity is not None:
        solid &= views.opacity > _SOLID_OPACITY
    return np.where(solid, views.depth, np.float32(np.inf))


def bands(height: int, width: int) -> list[slice]:
    """Split a picture of this `height` and `width` into runs of rows, of at most BAND_PIXELS."""
    step = max(BAND_PIXELS // max(width, 1), 1)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def for_scoring(camera: Cameras) -> Cameras:
    """Return one delivered `camera`, shrunk to 4K if it is larger."""
    scale = (_SCORED_PIXELS / camera.size.prod()) ** 0.5
    return camera.resized(np.ceil(camera.size * scale)) if scale < 1 else camera


def _joined(layers: list[Array | None]) -> Array | None:
    present = [layer for layer in layers if layer is not None]
    return np.concatenate(present) if present else None


def _layer(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.asarray(values)
    both_empty = array.size == 0 and shape[0] == 0
    if array.shape != shape and not both_empty:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return array


def _unit_layer(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A layer that runs from 0 to 1, as float32."""
    array = _layer(name, values, shape)
    if array.dtype == np.uint8:
        return array / np.float32(255)
    low, high = _PLAUSIBLE
    if array.size and not (array.min() >= low and array.max() <= high):
        outside = np.isfinite(array) & ((array < low) | (array > high))
        if outside.mean() > _IMPLAUSIBLE_SHARE:
            raise InputError(
                f"a view's {name} must run from 0 to 1, or be uint8; this {array.dtype} one runs "
                f"from {np.nanmin(array):.3g} to {np.nanmax(array):.3g}"
            )
    return array.astype(np.float32, copy=False)
