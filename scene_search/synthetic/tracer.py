"""An exact ray tracer for textured solids, lit by one sun. Colour does not depend on the view."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numba import njit

from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.jit import compiled
from scene_search.support.threads import cores, parallel

Color = tuple[float, float, float]

_SUN = (0.45, 0.3, math.sqrt(1 - 0.45**2 - 0.3**2))
_SKY = (0.62, 0.78, 0.95)
_TILE = 1 << 18  # rays at a time
# Columns of the table of solids, after the 3x4 matrix from the world to the unit shape.
_SHAPE, _PATTERN, _REPEATS, _COLORS, _OWNER = 12, 13, 14, 17, 23
_OPTIONS = {"error_model": "numpy", "_nrt": False, "fastmath": {"nnan", "nsz", "contract", "arcp"}}
_compiled: Any = njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
_entry: Any = compiled(nogil=True, **_OPTIONS)


class Shape(IntEnum):
    """Unit shapes, each filling -1..1 on every axis."""

    BALL = 0
    BOX = 1
    CYLINDER = 2  # along z


class Pattern(IntEnum):
    PLAIN = 0
    CHECKS = 1  # stripes, if it repeats along one axis only
    BRICKS = 2
    BLOTCHES = 3


@dataclass(frozen=True)
class Solid:
    """A unit shape under the affine map `matrix` (3, 3) and `centre` (3,).

    Attributes:
        repeats: cells of the pattern across the shape, on each of its axes.
        owner: the number of the thing that it belongs to.
    """

    shape: Shape
    centre: Array
    matrix: Array
    colors: tuple[Color, Color]
    pattern: Pattern
    repeats: tuple[float, float, float]
    owner: int


class Tracer:
    def __init__(self, solids: list[Solid]) -> None:
        rows = []
        for solid in solids:
            inverse = np.linalg.inv(solid.matrix)
            affine = np.column_stack([inverse, -inverse @ solid.centre]).ravel()
            looks = (solid.pattern, *solid.repeats, *np.ravel(solid.colors))
            rows.append([*affine, solid.shape, *looks, solid.owner])
        self._solids = np.array(rows)
        centres = np.array([solid.centre for solid in solids])
        reach = np.array([np.abs(solid.matrix).sum(axis=1) for solid in solids])
        self._nodes = np.array(_hierarchy(centres - reach, centres + reach, np.arange(len(rows))))

    def trace(self, cameras: Cameras) -> tuple[Array, Array, Array]:
        """Colour (N, H, W, 3), z-depth and owner (N, H, W; -1 is sky) at pixel centres."""
        n, (height, width) = len(cameras), cameras.shape
        out = np.empty((n, height, width, 5), np.float32)
        parts = max(-(-cores() // max(n, 1)), height * width // _TILE)

        def job(index: int) -> None:
            i, part = divmod(index, parts)
            top, bottom = part * height // parts, (part + 1) * height // parts
            pixels = np.mgrid[top:bottom, :width][::-1].reshape(2, -1).T + 0.5
            self._fill(out[i, top:bottom].reshape(-1, 5), cameras[i], pixels)

        parallel(job, range(n * parts))
        return out[..., :3], out[..., 3], out[..., 4].astype(int)

    def colors(self, camera: Cameras, pixels: Array) -> Array:
        """(P, 3) the colours at `pixels` (P, 2) of one camera."""
        out = np.empty((len(pixels), 5), np.float32)
        step = min(len(pixels) // cores() + 1, _TILE)
        parts = [slice(first, first + step) for first in range(0, len(pixels), step)]
        parallel(lambda part: self._fill(out[part], camera, pixels[part]), parts)
        return out[:, :3]

    def _fill(self, out: Array, camera: Cameras, pixels: Array) -> None:
        origin = tuple(camera.positions[0])
        _shade(self._solids, self._nodes, origin, camera.directions(pixels)[0], out)


def _hierarchy(low: Array, high: Array, members: Array) -> list[list[float]]:
    """Bounding boxes in preorder: low, high, the size of the subtree, and a leaf's solid."""
    box = [*low[members].min(axis=0), *high[members].max(axis=0)]
    if len(members) == 1:
        return [[*box, 1, members[0]]]

    def cost(order: Array) -> Array:  # surface area times count, of each prefix
        sides = np.maximum.accumulate(high[order]) - np.minimum.accumulate(low[order])
        return ((sides * np.roll(sides, 1, axis=1)).sum(axis=1) * (np.arange(len(order)) + 1))[:-1]

    keys = np.column_stack([low + high, (high - low).max(axis=1)])[members]
    orders = members[np.argsort(keys, axis=0, kind="stable").T]
    costs = np.array([cost(order) + cost(order[::-1])[::-1] for order in orders])
    key, cut = np.unravel_index(costs.argmin(), costs.shape)
    below = [n for half in np.split(orders[key], [cut + 1]) for n in _hierarchy(low, high, half)]
    return [[*box, len(below) + 1, -1], *below]


@_compiled
def _apply(solids: Array, i: int, v: Any, w: float) -> Any:
    """A point (w = 1) or direction (w = 0) in solid i's own space."""
    return (
        solids[i, 0] * v[0] + solids[i, 1] * v[1] + solids[i, 2] * v[2] + solids[i, 3] * w,
        solids[i, 4] * v[0] + solids[i, 5] * v[1] + solids[i, 6] * v[2] + solids[i, 7] * w,
        solids[i, 8] * v[0] + solids[i, 9] * v[1] + solids[i, 10] * v[2] + solids[i, 11] * w,
    )


@_compiled
def _narrow(enter: float, leave: float, one: float, other: float) -> tuple[float, float]:
    """The part of an interval that lies between two crossings."""
    low, high = one if one < other else other, one if one > other else other
    return low if low > enter else enter, high if high < leave else leave


@_compiled
def _crossing(shape: int, o: Any, d: Any) -> float:
    """Where a ray first meets a unit shape's surface, from outside or inside."""
    enter, leave = -math.inf, math.inf
    curved = 3 if shape == Shape.BALL else 2 if shape == Shape.CYLINDER else 0
    a, b, c = 1e-30, 0.0, -1.0
    for axis in range(3):
        if axis < curved:
            a, b, c = a + d[axis] ** 2, b + o[axis] * d[axis], c + o[axis] ** 2
        else:
            inverse = 1 / (d[axis] + 1e-30)
            one, other = (-1 - o[axis]) * inverse, (1 - o[axis]) * inverse
            enter, leave = _narrow(enter, leave, one, other)
    if b * b < a * c:
        return math.inf
    root = math.sqrt(b * b - a * c)
    enter, leave = max(enter, (-b - root) / a), min(leave, (-b + root) / a)
    return math.inf if enter > leave or leave <= 0 else enter if enter > 0 else leave


@_compiled
def _first_hit(solids: Array, nodes: Array, o: Any, d: Any) -> tuple[float, int]:
    nearest, hit, node = math.inf, -1, np.uint64(0)
    inverse = 1 / (d[0] + 1e-30), 1 / (d[1] + 1e-30), 1 / (d[2] + 1e-30)
    while node < np.uint64(len(nodes)):
        enter, leave = 0.0, nearest
        for axis in range(3):
            one = (nodes[node, axis] - o[axis]) * inverse[axis]
            other = (nodes[node, 3 + axis] - o[axis]) * inverse[axis]
            enter, leave = _narrow(enter, leave, one, other)
        i = int(nodes[node, 7])
        if enter <= leave and i >= 0:
            t = _crossing(
                int(solids[i, _SHAPE]), _apply(solids, i, o, 1.0), _apply(solids, i, d, 0.0)
            )
            if t < nearest:
                nearest, hit = t, i
        node += np.uint64(1 if enter <= leave else nodes[node, 6])
    return nearest, hit


@_compiled
def _noise(x: int, y: int, z: int) -> float:
    mixed = (x * 73856093 ^ y * 19349663 ^ z * 83492791) & 0xFFFFFFF
    return ((mixed ^ mixed >> 13) * 1274126177 >> 16 & 255) / 255


@_compiled
def _blend(pattern: int, x: float, y: float, z: float) -> float:
    """How much of a solid's second colour shows at a point of its pattern."""
    if pattern == Pattern.CHECKS:
        return float((int(x) + int(y) + int(z)) % 2)
    if pattern == Pattern.BRICKS:
        return _noise(int(x + int(y + z) % 2 / 2), int(y), int(z))
    if pattern == Pattern.BLOTCHES:
        waves = math.sin(3 * x + 2 * math.sin(2 * y + z)) + math.sin(
            3 * y + 2 * math.sin(3 * z - x)
        )
        return min(max(0.5 + waves, 0.0), 1.0)
    return 0.0


@_compiled
def _normal(solids: Array, i: int, p: Any) -> Any:
    """The world's unit normal at point `p` of solid i's own space."""
    x, y, z = p
    if int(solids[i, _SHAPE]) == Shape.BOX:
        most = max(abs(x), abs(y), abs(z))
        x, y, z = x * (abs(x) == most), y * (abs(y) == most), z * (abs(z) == most)
    elif int(solids[i, _SHAPE]) == Shape.CYLINDER:
        x, y, z = (0.0, 0.0, z) if z * z > x * x + y * y else (x, y, 0.0)
    nx = solids[i, 0] * x + solids[i, 4] * y + solids[i, 8] * z
    ny = solids[i, 1] * x + solids[i, 5] * y + solids[i, 9] * z
    nz = solids[i, 2] * x + solids[i, 6] * y + solids[i, 10] * z
    length = math.sqrt(nx * nx + ny * ny + nz * nz)
    return nx / length, ny / length, nz / length


@_entry
def _shade(solids: Array, nodes: Array, o: Any, rays: Array, out: Array) -> None:
    for r in range(len(rays)):
        d = rays[r, 0], rays[r, 1], rays[r, 2]
        t, i = _first_hit(solids, nodes, o, d)
        out[r, 3], out[r, 4] = t, solids[i, _OWNER] if i >= 0 else -1
        if i < 0:
            out[r, 0], out[r, 1], out[r, 2] = _SKY
            continue
        t -= 1e-6
        point = o[0] + t * d[0], o[1] + t * d[1], o[2] + t * d[2]
        p = _apply(solids, i, point, 1.0)
        n = _normal(solids, i, p)
        sun = max(n[0] * _SUN[0] + n[1] * _SUN[1] + n[2] * _SUN[2], 0.0)
        if sun > 0 and _first_hit(solids, nodes, point, _SUN)[1] >= 0:
            sun = 0.0
        light = 0.72 + 0.06 * n[2] - 0.04 * n[1] + 0.24 * sun
        x = (0.999 * p[0] + 1) / 2 * solids[i, _REPEATS]
        y = (0.999 * p[1] + 1) / 2 * solids[i, _REPEATS + 1]
        z = (0.999 * p[2] + 1) / 2 * solids[i, _REPEATS + 2]
        share = _blend(int(solids[i, _PATTERN]), x, y, z)
        for c in range(3):
            first, second = solids[i, _COLORS + c], solids[i, _COLORS + 3 + c]
            out[r, c] = min((first + share * (second - first)) * light, 1.0)
