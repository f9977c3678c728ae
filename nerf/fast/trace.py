"""Tracing a group of rays through the octree: the forward pass of rendering and training.

Each leaf that a ray crosses is sampled once, at the middle of the crossing. The rays of a group
advance in turns, one node or leaf each, in short branch-free loops. Every turn prefetches what
its ray needs next, so the wait for memory overlaps the other rays' work.
"""

import threading
from typing import Any

import numpy as np

from nerf.fast.octree import BOX, DENSITY, aligned, corner_weights, interpolate
from nerf.kernels.simd import (
    absolute,
    address,
    as_ints,
    exp,
    fold,
    lane,
    less,
    load4,
    load8,
    load16,
    max3,
    min3,
    offset,
    prefetch,
    signs,
    sqrt,
    step,
    store,
    vector,
)
from scene_search.geometry.cameras import Array

GROUP = 64  # rays traced together
CUTOFF = 0.01  # a ray ends when less than this share of its light is left
COLOR_RANGE = 0.55  # colour lies within 0.5 ± this, so black and white need no infinite values

# A ray's floats: vectors, then scalars. The rest, from USER on, belong to the caller.
RAY = 64
ORIGIN, INVERSE, DIRECTION, COLOR, BASIS, LIGHT, OCTANT, USER = 0, 4, 8, 12, 16, 32, 33, 36

# The workspace: rays, their stacks and queues, then a log of samples with a section for each
# quantity. The odd stride keeps the sections out of each other's cache sets.
_STACK = 64
_STACKS = GROUP * RAY
_NODE_QUEUE = _STACKS + GROUP * _STACK + 16
_MOVED = _NODE_QUEUE + 2 * GROUP
_LEAF_QUEUE = _MOVED + 2 * GROUP
_CAPACITY = 2048 * GROUP
_STRIDE = _CAPACITY + 16 * 13
RAY_OF, CELL_OF, DISTANCE, THICKNESS, ALPHA, WEIGHT, BEHIND, SHADE = (
    _LEAF_QUEUE + 2 * GROUP + i * _STRIDE for i in range(8)
)
CORNER_WEIGHTS = SHADE + 4 * _STRIDE
VALUE = CORNER_WEIGHTS + 8 * _STRIDE


def _push_orders() -> Array:
    """By a ray's octant and the mask of children it hits: those children far to near, and
    how many. A line crosses at most four."""
    table = np.zeros((8, 256, 8), np.uint8)
    for octant in range(8):
        for mask in range(256):
            hit = [c ^ octant for c in range(7, -1, -1) if mask >> (c ^ octant) & 1][-4:]
            table[octant, mask, : len(hit)] = hit
            table[octant, mask, 4] = len(hit)
    return table.ravel()


_PUSH_ORDERS = _push_orders()
_local = threading.local()


def workspace() -> Array:
    """This thread's scratch memory. Most of it is never touched."""
    if not hasattr(_local, "work"):
        _local.work = aligned(VALUE // 16 + _STRIDE)
    return _local.work


@step
def start(work: Any, index: int, origin: Any, direction: Any) -> Any:
    """Set up ray `index` of the group, whose `direction` has unit length. Returns its floats."""
    ray = offset(work, RAY * index)
    x, y, z = lane(direction, 0), lane(direction, 1), lane(direction, 2)
    inverse = 1 / (direction + 1e-20)
    store(ray, ORIGIN, origin)
    store(ray, INVERSE, inverse)
    store(ray, DIRECTION, direction)
    store(ray, COLOR, vector((0, 0, 0, 0)))
    store(ray, BASIS, vector((1, 1, 1, 1, x, x, x, 0, y, y, y, 0, z, z, z, 0)))
    ray[LIGHT] = 1
    as_ints(ray)[OCTANT] = (less(inverse, vector((0, 0, 0, 0))) & 7) * 2048
    return ray


@step
def _route(ints: Any, cells: Any, leaves: int, count: int, nodes: Any, waiting: Any) -> Any:
    """Queue `count` moved rays by what tops their stacks: a node, a leaf, or -1 when done.

    This is a loop of its own because its stores have late addresses, which stall later loads.
    """
    for i in range(count):
        top, row = ints[_MOVED + 2 * i], np.int64(ints[_MOVED + 2 * i + 1])
        prefetch(cells, 16 * row)
        ints[_NODE_QUEUE + nodes] = ints[_LEAF_QUEUE + waiting] = top
        nodes += row >= leaves
        waiting += np.uint64(row) < np.uint64(leaves)
    return nodes, waiting


@step
def _expand(work: Any, cells: Any, top: int) -> int:
    """Replace the node on top of a ray's stack by the children it hits. Returns the new top."""
    stack = offset(as_ints(work), _STACKS + top)
    ray, node = offset(work, top & -_STACK), offset(cells, 16 * stack[0])
    middle = (load4(node, BOX) - load4(ray, ORIGIN)) * load4(ray, INVERSE)
    reach = load4(ray, INVERSE) * node[BOX + 3]
    x, y, z = lane(middle, 0), lane(middle, 1), lane(middle, 2)
    outer_x = x + lane(reach, 0) * vector((-1, 1, -1, 1, -1, 1, -1, 1))
    outer_y = y + lane(reach, 1) * vector((-1, -1, 1, 1, -1, -1, 1, 1))
    outer_z = z + lane(reach, 2) * vector((-1, -1, -1, -1, 1, 1, 1, 1))
    enter = max(max(min(outer_x, x), min(outer_y, y)), max(min(outer_z, z), 0.0))
    leave = min(min(max(outer_x, x), max(outer_y, y)), max(outer_z, z))
    hit = less(enter, leave) & ~signs(load8(node, 0))
    order = offset(address(_PUSH_ORDERS), as_ints(ray)[OCTANT] + 8 * hit)
    links = as_ints(node)
    a, b, c, d, count = links[order[0]], links[order[1]], links[order[2]], links[order[3]], order[4]
    stack[0], stack[1], stack[2], stack[3] = a, b, c, d
    return top + count - 1


@step
def _locate(work: Any, cells: Any, vertices: Any, top: int, sample: int) -> None:
    """Log where a ray crosses the leaf on top of its stack."""
    ints = as_ints(work)
    row = ints[_STACKS + top]
    ray, leaf = offset(work, top & -_STACK), offset(cells, 16 * row)
    for c in range(8):
        prefetch(vertices, 16 * as_ints(leaf)[c])
    to_centre = load4(leaf, BOX) - load4(ray, ORIGIN)
    middle = to_centre * load4(ray, INVERSE)
    reach = absolute(load4(ray, INVERSE)) * leaf[BOX + 3]
    enter, leave = max3(max(middle - reach, 0.0)), min3(middle + reach)
    distance = (enter + leave) * np.float32(0.5)
    inside = (load4(ray, DIRECTION) * distance - to_centre) * (np.float32(0.5) / leaf[BOX + 3])
    store(work, CORNER_WEIGHTS + 8 * sample, corner_weights(min(max(inside + 0.5, 0.0), 1.0)))
    ints[RAY_OF + sample] = top & -_STACK
    ints[CELL_OF + sample] = row
    work[DISTANCE + sample] = distance
    work[THICKNESS + sample] = leave - enter


@step
def beyond(ray: Any, background: Any) -> Any:
    """The colour that a traced ray's remaining light shows: its own, if it was cut off."""
    return load4(ray, COLOR) / (np.float32(1) - ray[LIGHT]) if ray[LIGHT] < CUTOFF else background


@step
def trace(work: Any, rays: int, cells: Any, leaves: int, vertices: Any) -> int:
    """Trace the first `rays` rays until each has less than CUTOFF of its light left.

    Each ray ends with its premultiplied COLOR and the LIGHT that passed. Each sample logs its
    ray, leaf, DISTANCE, optical THICKNESS, WEIGHT, the light BEHIND it, its colour (SHADE) and
    the interpolated vertex (VALUE). A ray's samples appear in order. Returns their number.
    """
    ints = as_ints(work)
    for r in range(rays):
        ints[_STACKS + r * _STACK] = -1
        ints[_STACKS + r * _STACK + 1] = leaves
        ints[_NODE_QUEUE + r] = r * _STACK + 1
    nodes, waiting, samples = rays, 0, 0
    while nodes + waiting and samples < _CAPACITY - GROUP:
        while 2 * nodes > waiting:
            count, nodes = nodes, 0
            for i in range(count):
                top = _expand(work, cells, np.int64(ints[_NODE_QUEUE + i]))
                ints[_MOVED + 2 * i] = top
            for i in range(count):
                ints[_MOVED + 2 * i + 1] = ints[_STACKS + ints[_MOVED + 2 * i]]
            nodes, waiting = _route(ints, cells, leaves, count, nodes, waiting)

        first, count, waiting = samples, waiting, 0
        samples += count
        for i in range(count):
            _locate(work, cells, vertices, np.int64(ints[_LEAF_QUEUE + i]), first + i)
        for s in range(first, samples):
            corners = offset(as_ints(cells), 16 * ints[CELL_OF + s])
            value = interpolate(vertices, corners, load8(work, CORNER_WEIGHTS + 8 * s))
            store(work, VALUE + 16 * s, value)
            raw = fold(value * load16(work, ints[RAY_OF + s] + BASIS))
            store(work, SHADE + 4 * s, raw)
            work[ALPHA + s] = lane(raw, DENSITY)
        for s in range(4 * first, 4 * samples, 8):
            pair = load8(work, SHADE + s)
            store(work, SHADE + s, 0.5 + COLOR_RANGE * pair / sqrt(1 + pair * pair))
        for s in range(first, samples, 8):
            thickness = exp(load8(work, ALPHA + s)) * load8(work, THICKNESS + s)
            store(work, THICKNESS + s, thickness)
            store(work, ALPHA + s, 1 - exp(0 - thickness))
        for i in range(count):
            s, top = first + i, np.int64(ints[_LEAF_QUEUE + i])
            ray = offset(work, top & -_STACK)
            weight = ray[LIGHT] * work[ALPHA + s]
            light = ray[LIGHT] - weight
            store(ray, COLOR, load4(ray, COLOR) + load4(work, SHADE + 4 * s) * weight)
            ray[LIGHT], work[WEIGHT + s], work[BEHIND + s] = light, weight, light
            top = (top - 1) & (
                -_STACK | -np.int64(light >= np.float32(CUTOFF))
            )  # done: to the bottom
            ints[_MOVED + 2 * i], ints[_MOVED + 2 * i + 1] = top, ints[_STACKS + top]
        nodes, waiting = _route(ints, cells, leaves, count, nodes, waiting)
    return samples
