"""Vertices in the compact form that a scene file holds."""

from collections.abc import Callable

import numpy as np

from nerf.kernels.compiling import kernel, step
from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError
from scene_search.support.threads import cores, parallel

# These are part of the file format.
_FIXED_POINT = 512  # steps to a unit of raw colour or log density
_VIEW_RANGE = 4.0  # the largest size of a coefficient of view dependence


def pack(vertices: Array) -> tuple[Array, Array]:
    """Round `vertices` (V, 16) for storing. The optimiser's state and doubt are left out.

    Returns:
        (V, 4) int16 colour and log density, and (V, 9) int8 view dependence.
    """
    base = np.empty((len(vertices), 4), np.int16)
    view = np.empty((len(vertices), 9), np.int8)
    _on_every_core(_pack, vertices, base, view)
    return base, view


def unpack(vertices: Array, base: Array, view: Array) -> None:
    """Fill `vertices` (V, 16) from the `base` (V, 4) and `view` (V, 9) that `pack` returned."""
    for name, packed, columns in ("base", base, 4), ("view", view, 9):
        expected = (len(vertices), columns)
        if packed.shape != expected:
            raise InputError(
                f"its vertices do not fit its octree: {name} is {packed.shape}, not {expected}"
            )
    _on_every_core(_unpack, vertices, base, view)


def _on_every_core(convert: Callable[..., None], *tables: Array) -> None:
    """Call `convert` on matching runs of the tables' rows."""
    parts = zip(*(np.array_split(table, cores()) for table in tables), strict=True)
    parallel(lambda part: convert(*part), parts)


@kernel
def _pack(vertices: Array, base: Array, view: Array) -> None:
    """Write colour and log density in fixed point, and view dependence as a signed square root.

    Most view dependence is slight, and the root spends most of a byte's 255 levels near zero.
    """
    for i in range(len(vertices)):
        for k in range(4):
            base[i, k] = np.rint(min(max(vertices[i, k] * _FIXED_POINT, -32767), 32767))
        for k in range(9):
            value = vertices[i, _view_column(k)] / _VIEW_RANGE
            view[i, k] = np.rint(np.copysign(127 * np.sqrt(min(abs(value), 1)), value))


@kernel
def _unpack(vertices: Array, base: Array, view: Array) -> None:
    """Undo `_pack`, up to its rounding."""
    for i in range(len(vertices)):
        for k in range(4):
            vertices[i, k] = base[i, k] * np.float32(1 / _FIXED_POINT)
        for k in range(9):
            root = np.float32(view[i, k])
            vertices[i, _view_column(k)] = root * abs(root) * np.float32(_VIEW_RANGE / 127**2)


@step
def _view_column(k: int) -> int:
    """Return the column of a vertex's k-th coefficient of view dependence, skipping the extras."""
    return 4 + k + k // 3
