"""The compiled part of the ray tracer, and the layout of the tables that it reads.

Points and directions are tuples of three floats, so that nothing is allocated. The numbers that
set the look of the light and the patterns were chosen by eye.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from scene_search.geometry.cameras import Array
from scene_search.support.jit import compiled
from scene_search.synthetic.solids import Pattern, Shape, Solid

# A ray's result is its colour, and then these.
DEPTH = 3
OWNER = 4
CHANNELS = 5

# A solid's row is the 3x4 matrix from the world to its unit shape, and then these.
_SHAPE = 12
_PATTERN = 13
_REPEATS = 14  # three columns
_COLORS = 17  # six columns
_SOLID_OWNER = 23

# The nodes of the tree of boxes are in preorder. A row is a low and a high corner, and then these.
_SUBTREE_SIZE = 6
_LEAF_SOLID = 7  # -1 for an inner node

_SUN = (0.45, 0.3, math.sqrt(1 - 0.45**2 - 0.3**2))  # the direction towards it
_SKY = (0.62, 0.78, 0.95)
_AMBIENT = 0.72
_FROM_ABOVE = 0.06  # with `_FROM_SIDE`, tells faces apart in the shade
_FROM_SIDE = 0.04
_SUNLIGHT = 0.24

_TINY = 1e-30  # keeps a divisor off zero
_SURFACE_OFFSET = 1e-6  # a shadow ray starts this far in front of its surface
_PATTERN_INSET = 0.999  # keeps a face off the border between two cells, where it would flicker

_OPTIONS = {"error_model": "numpy", "_nrt": False, "fastmath": {"nnan", "nsz", "contract", "arcp"}}
_inlined: Any = njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
_entry_point: Any = compiled(nogil=True, **_OPTIONS)


def solid_row(solid: Solid) -> list[float]:
    """Return the row of `solid` in the table that `shade` reads."""
    inverse = np.linalg.inv(solid.matrix)
    to_unit = np.column_stack([inverse, -inverse @ solid.centre]).ravel()
    colors = np.ravel(solid.colors)
    return [*to_unit, solid.shape, solid.pattern, *solid.repeats, *colors, solid.owner]


@_entry_point
def shade(solids: Array, nodes: Array, origin: Any, rays: Array, out: Array) -> None:
    """Find the colour, depth and owner of what each ray from one point meets first.

    A surface's colour is its pattern's, times a light that depends only on its place and normal.

    Args:
        solids: (S, 24) rows from `solid_row`.
        nodes: (B, 8) the tree of their bounding boxes.
        origin: where the rays start, as a tuple.
        rays: (R, 3) their directions. Depth is in multiples of these.
        out: (R, CHANNELS) is filled.
    """
    for r in range(len(rays)):
        ray = (rays[r, 0], rays[r, 1], rays[r, 2])
        t, i = _first_hit(solids, nodes, origin, ray)
        out[r, DEPTH] = t
        if i < 0:
            out[r, 0], out[r, 1], out[r, 2] = _SKY
            out[r, OWNER] = -1
            continue
        out[r, OWNER] = solids[i, _SOLID_OWNER]
        t -= _SURFACE_OFFSET
        point = (origin[0] + t * ray[0], origin[1] + t * ray[1], origin[2] + t * ray[2])
        local = _to_unit_shape(solids, i, point, 1.0)
        light = _light(solids, nodes, point, _normal(solids, i, local))
        share = _second_color_share(solids, i, local)
        for channel in range(3):
            first = solids[i, _COLORS + channel]
            second = solids[i, _COLORS + 3 + channel]
            out[r, channel] = min((first + share * (second - first)) * light, 1.0)


@_inlined
def _first_hit(solids: Array, nodes: Array, origin: Any, ray: Any) -> tuple[float, int]:
    """Return how far along a ray the first solid lies, and its row; or infinity and -1.

    Preorder needs no stack. If the ray meets a node's box before the nearest hit so far, the next
    row is its first child. If not, its whole subtree is skipped.
    """
    nearest = math.inf
    hit = -1
    inverse = (1 / (ray[0] + _TINY), 1 / (ray[1] + _TINY), 1 / (ray[2] + _TINY))
    node = np.uint64(0)  # unsigned, so that indexing need not look for negatives
    while node < np.uint64(len(nodes)):
        enter = 0.0
        leave = nearest
        for axis in range(3):
            one = (nodes[node, axis] - origin[axis]) * inverse[axis]
            other = (nodes[node, 3 + axis] - origin[axis]) * inverse[axis]
            enter, leave = _narrowed(enter, leave, one, other)
        i = int(nodes[node, _LEAF_SOLID])
        if enter <= leave and i >= 0:
            local_origin = _to_unit_shape(solids, i, origin, 1.0)
            local_ray = _to_unit_shape(solids, i, ray, 0.0)
            t = _crossing(int(solids[i, _SHAPE]), local_origin, local_ray)
            if t < nearest:
                nearest = t
                hit = i
        node += np.uint64(1 if enter <= leave else nodes[node, _SUBTREE_SIZE])
    return nearest, hit


@_inlined
def _crossing(shape: int, origin: Any, ray: Any) -> float:
    """Return how far along a ray it first crosses a unit shape's surface, or infinity.

    Each shape is round on its first few axes, and lies between two planes on each of the rest.
    The ray is inside the round part between the roots of a t² + 2 b t + c, and inside the shape
    where that interval overlaps those between the planes.
    """
    round_axes = 0
    if shape == Shape.BALL:
        round_axes = 3
    elif shape == Shape.CYLINDER:
        round_axes = 2
    enter = -math.inf
    leave = math.inf
    a = _TINY
    b = 0.0
    c = -1.0
    for axis in range(3):
        if axis < round_axes:
            a += ray[axis] ** 2
            b += origin[axis] * ray[axis]
            c += origin[axis] ** 2
        else:
            inverse = 1 / (ray[axis] + _TINY)
            one = (-1 - origin[axis]) * inverse
            other = (1 - origin[axis]) * inverse
            enter, leave = _narrowed(enter, leave, one, other)
    if b * b < a * c:
        return math.inf
    root = math.sqrt(b * b - a * c)
    enter = max(enter, (-b - root) / a)
    leave = min(leave, (-b + root) / a)
    if enter > leave or leave <= 0:
        return math.inf
    return enter if enter > 0 else leave


@_inlined
def _narrowed(enter: float, leave: float, one: float, other: float) -> tuple[float, float]:
    """Return the part of an interval that lies between two crossings, given in either order."""
    low = one if one < other else other
    high = one if one > other else other
    enter = low if low > enter else enter
    leave = high if high < leave else leave
    return enter, leave


@_inlined
def _to_unit_shape(solids: Array, i: int, v: Any, w: float) -> Any:
    """Return a point (w = 1) or direction (w = 0) in the space of solid i's unit shape."""
    return (
        solids[i, 0] * v[0] + solids[i, 1] * v[1] + solids[i, 2] * v[2] + solids[i, 3] * w,
        solids[i, 4] * v[0] + solids[i, 5] * v[1] + solids[i, 6] * v[2] + solids[i, 7] * w,
        solids[i, 8] * v[0] + solids[i, 9] * v[1] + solids[i, 10] * v[2] + solids[i, 11] * w,
    )


@_inlined
def _normal(solids: Array, i: int, local: Any) -> Any:
    """Return the world's unit normal at a point on solid i's unit shape.

    A unit ball's normal is the point itself. A box keeps only its largest coordinate, and a
    cylinder either its z or its x and y. The transpose of the row's matrix takes that to the world.
    """
    x, y, z = local
    shape = int(solids[i, _SHAPE])
    if shape == Shape.BOX:
        largest = max(abs(x), abs(y), abs(z))
        x = x if abs(x) == largest else 0.0
        y = y if abs(y) == largest else 0.0
        z = z if abs(z) == largest else 0.0
    elif shape == Shape.CYLINDER:
        if z * z > x * x + y * y:  # on an end
            x = y = 0.0
        else:
            z = 0.0
    nx = solids[i, 0] * x + solids[i, 4] * y + solids[i, 8] * z
    ny = solids[i, 1] * x + solids[i, 5] * y + solids[i, 9] * z
    nz = solids[i, 2] * x + solids[i, 6] * y + solids[i, 10] * z
    length = math.sqrt(nx * nx + ny * ny + nz * nz)
    return nx / length, ny / length, nz / length


@_inlined
def _light(solids: Array, nodes: Array, point: Any, normal: Any) -> float:
    """Return the light on a surface: the sky's, and the sun's unless a solid is in its way."""
    sun = max(normal[0] * _SUN[0] + normal[1] * _SUN[1] + normal[2] * _SUN[2], 0.0)
    if sun > 0 and _first_hit(solids, nodes, point, _SUN)[1] >= 0:
        sun = 0.0
    return _AMBIENT + _FROM_ABOVE * normal[2] - _FROM_SIDE * normal[1] + _SUNLIGHT * sun


@_inlined
def _second_color_share(solids: Array, i: int, local: Any) -> float:
    """Return how much of solid i's second colour shows at a point on its unit shape.

    The point is measured in cells of the pattern. Checks alternate between cells, bricks give each
    cell a random share and shift alternate courses by half, and blotches are two warped waves.
    """
    x = (_PATTERN_INSET * local[0] + 1) / 2 * solids[i, _REPEATS]
    y = (_PATTERN_INSET * local[1] + 1) / 2 * solids[i, _REPEATS + 1]
    z = (_PATTERN_INSET * local[2] + 1) / 2 * solids[i, _REPEATS + 2]
    pattern = int(solids[i, _PATTERN])
    if pattern == Pattern.CHECKS:
        return float((int(x) + int(y) + int(z)) % 2)
    if pattern == Pattern.BRICKS:
        shift = int(y + z) % 2 / 2
        return _noise(int(x + shift), int(y), int(z))
    if pattern == Pattern.BLOTCHES:
        one = math.sin(3 * x + 2 * math.sin(2 * y + z))
        other = math.sin(3 * y + 2 * math.sin(3 * z - x))
        return min(max(0.5 + (one + other), 0.0), 1.0)
    return 0.0


@_inlined
def _noise(x: int, y: int, z: int) -> float:
    """Return a random but fixed number from 0 to 1 for a cell, by hashing its coordinates."""
    hashed = (x * 73856093 ^ y * 19349663 ^ z * 83492791) & 0xFFFFFFF
    mixed = (hashed ^ (hashed >> 13)) * 1274126177
    return ((mixed >> 16) & 255) / 255
