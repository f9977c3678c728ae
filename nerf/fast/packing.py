"""Vertices in their compact stored form."""

from collections.abc import Callable

import numpy as np

from nerf.kernels.simd import kernel
from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError
from scene_search.support.threads import cores, parallel

# Colour and log density are in fixed point, and view dependence is on a square law.
_FIXED_POINT, _VIEW_RANGE = 512, 4.0


def pack(vertices: Array) -> tuple[Array, Array]:
    """(V, 4) int16 colour and log density, and (V, 9) int8 view dependence."""
    base, view = np.empty((len(vertices), 4), np.int16), np.empty((len(vertices), 9), np.int8)
    _convert(_pack, vertices, base, view)
    return base, view


def unpack(vertices: Array, base: Array, view: Array) -> None:
    """Fill `vertices` from what `pack` gave."""
    if (base.shape, view.shape) != ((len(vertices), 4), (len(vertices), 9)):
        raise InputError("its vertices do not fit its octree")
    _convert(_unpack, vertices, base, view)


def _convert(convert: Callable[..., None], *tables: Array) -> None:
    parts = zip(*(np.array_split(table, cores()) for table in tables), strict=True)
    parallel(lambda part: convert(*part), parts)


@kernel
def _pack(vertices: Array, base: Array, view: Array) -> None:
    for i in range(len(vertices)):
        for k in range(4):
            base[i, k] = np.rint(min(max(vertices[i, k] * _FIXED_POINT, -32767), 32767))
        for k in range(9):
            value = vertices[i, 4 + k + k // 3] / _VIEW_RANGE
            view[i, k] = np.rint(np.copysign(127 * np.sqrt(min(abs(value), 1)), value))


@kernel
def _unpack(vertices: Array, base: Array, view: Array) -> None:
    for i in range(len(vertices)):
        for k in range(4):
            vertices[i, k] = base[i, k] * np.float32(1 / _FIXED_POINT)
        for k in range(9):
            value = np.float32(view[i, k])
            vertices[i, 4 + k + k // 3] = value * abs(value) * np.float32(_VIEW_RANGE / 127**2)
