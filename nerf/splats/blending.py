"""Blending sorted splats into a band of a picture, eight pixels at a time."""

from typing import Any

import numpy as np
from numpy import float32

from nerf.kernels.compiling import kernel, step
from nerf.kernels.simd import address, as_ints, exp, less, load8, offset, prefetch, store, vector
from nerf.splats.projection import (
    FAINTEST,
    SPLAT_CENTRE,
    SPLAT_COLOR,
    SPLAT_COLUMNS,
    SPLAT_DEPTH,
    SPLAT_EXPONENT,
    SPLAT_OPACITY,
    SPLAT_ROWS,
    SPLAT_SIZE,
)
from scene_search.geometry.cameras import Array

# Each row of pixels is kept as five planes, so that eight neighbours are one vector.
_LIGHT = 0  # the share that is left
_RED = 1  # premultiplied, like the next two
_GREEN = 2
_BLUE = 3
_DEPTH = 4  # the sum of depth times weight, over the middle half of the light
_PLANES = 5

# gsplat's defaults.
_DARK = float32(1e-4)  # a pixel with less light left is finished
_MOST_ALPHA = float32(0.999)

_PREFETCH_SPLATS = 8  # how far ahead a splat starts loading; chosen by hand


def draw_band(
    splats: Array,
    order: Array,
    row_spans: Array,
    top: int,
    background: Array,
    layers: tuple[Array, Array, Array],
) -> None:
    """Draw some rows of a view.

    Args:
        splats: (S, SPLAT_SIZE) from `project`.
        order: (D,) int32, the rows of `splats` from near to far.
        row_spans: (D,) their SPLAT_ROWS, in that order.
        top: the band's first row.
        background: (3,) float32.
        layers: the band's colour (H, W, 3), z-depth (H, W) and opacity (H, W), to be filled.
    """
    color, depth, opacity = layers
    height, width = depth.shape
    planes = np.zeros((height, _PLANES, width + 8), float32)  # vectors may run past the edge
    planes[:, _LIGHT, :width] = 1
    _blend(splats, order, row_spans, top, planes, np.empty_like(order))
    _resolve(planes, background, color, depth, opacity)


@kernel
def _blend(
    splats: Array, order: Array, row_spans: Array, top: int, planes: Array, in_band: Array
) -> None:
    """Blend front to back the splats that touch a band, whose first row is `top`, into `planes`.

    A first pass lists those splats in `in_band`, without a branch. The second draws each in turn
    over its own box. The band's planes stay in cache, so splats need no sorting into tiles.
    """
    bottom = top + len(planes)
    count = 0
    for i in range(len(order)):
        in_band[count] = order[i]
        count += (row_spans[i] >> 16 >= top) & (row_spans[i] & 0xFFFF < bottom)
    for i in range(count):
        ahead = SPLAT_SIZE * in_band[min(i + _PREFETCH_SPLATS, count - 1)]
        prefetch(address(splats), ahead)
        prefetch(address(splats), ahead + SPLAT_SIZE - 1)  # it may straddle two cache lines
        splat = offset(address(splats), SPLAT_SIZE * in_band[i])
        _blend_splat(splat, address(planes), planes.shape[2], top, bottom)


@step
def _blend_splat(splat: Any, planes: Any, stride: int, top: int, bottom: int) -> None:
    """Blend one splat behind what a band holds, skipping any eight pixels that are all dark."""
    columns = as_ints(splat)[SPLAT_COLUMNS]
    rows = as_ints(splat)[SPLAT_ROWS]
    u, v = splat[SPLAT_CENTRE], splat[SPLAT_CENTRE + 1]
    a, b, c = splat[SPLAT_EXPONENT], splat[SPLAT_EXPONENT + 1], splat[SPLAT_EXPONENT + 2]
    opacity = splat[SPLAT_OPACITY]
    red, green, blue = splat[SPLAT_COLOR], splat[SPLAT_COLOR + 1], splat[SPLAT_COLOR + 2]
    z = splat[SPLAT_DEPTH]
    lanes = vector((0, 1, 2, 3, 4, 5, 6, 7))
    dark = lanes * 0 + _DARK
    for y in range(max(rows & 0xFFFF, top), min((rows >> 16) + 1, bottom)):
        row = offset(planes, (y - top) * _PLANES * stride)
        dy = float32(y) - v
        for x in range(columns & 0xFFFF, (columns >> 16) + 1, 8):
            light = load8(row, x + _LIGHT * stride)
            if not less(dark, light):
                continue
            dx = lanes + (float32(x) - u)
            alpha = min(exp((dx * a + b * dy) * dx + c * dy * dy) * opacity, _MOST_ALPHA)
            zero_if_faint = max((alpha - float32(FAINTEST)) * 1e20, 0.0)
            weight = light * min(alpha, zero_if_faint)
            behind = light - weight
            middle_weight = max(min(light, 0.75) - max(behind, 0.25), 0.0)
            store(row, x + _LIGHT * stride, behind)
            _add(row, x + _RED * stride, weight * red)
            _add(row, x + _GREEN * stride, weight * green)
            _add(row, x + _BLUE * stride, weight * blue)
            _add(row, x + _DEPTH * stride, middle_weight * z)


@step
def _add(row: Any, index: int, values: Any) -> None:
    store(row, index, load8(row, index) + values)


@kernel
def _resolve(planes: Array, background: Array, color: Array, depth: Array, opacity: Array) -> None:
    """Turn finished `planes` into colour, depth and opacity.

    The light that is left shows the background. As in the `fast` field, depth is the mean over the
    middle half of the light. It is infinite where about three quarters of the light, or more, pass.
    """
    for y in range(len(depth)):
        for x in range(depth.shape[1]):
            light = planes[y, _LIGHT, x]
            for c in range(3):
                color[y, x, c] = min(planes[y, _RED + c, x] + light * background[c], 1)
            opacity[y, x] = 1 - light
            middle_weight = min(0.75 - light, 0.5)
            depth[y, x] = planes[y, _DEPTH, x] / middle_weight if middle_weight > 1e-3 else np.inf
