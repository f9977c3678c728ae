"""Tracing a group of rays through the octree: the forward pass of rendering and training.

Each leaf that a ray crosses is sampled once, at the middle of the crossing. The rays of a group
advance in turns, one node or leaf each, in short branch-free loops. Every turn prefetches what
its ray needs next, so the wait for memory overlaps the other rays' work.

Each ray has a stack of the cells that it has yet to visit, nearest on top, with -1 at the bottom.
Queues name a ray by its *top*: the place of that cell among all the stacks.

In the steps, `work` points to a `workspace`, and `cells` and `vertices` to the octree's tables.
"""

import threading
from typing import Any

import numpy as np
from numpy import float32

from nerf.fast.tables import BOX, DENSITY, HALF_SIDE, aligned, corner_weights, interpolate
from nerf.kernels.compiling import step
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
    store,
    vector,
)
from scene_search.geometry.cameras import Array

# Chosen by hand on the benchmark captures. Saved scenes were trained with the last two.
GROUP = 64  # rays traced together; more hide more waiting, until they overflow the cache
CUTOFF = 0.01  # a ray ends with less than this share of its light left; more is faster and coarser
COLOR_RANGE = 0.55  # colour lies within 0.5 ± this, so black and white need no infinite values

# A ray's floats.
RAY_SIZE = 64
ORIGIN = 0  # a vector of four, like the next three
INVERSE = 4  # one over the direction
DIRECTION = 8
COLOR = 12  # premultiplied, so far
BASIS = 16  # a vector of 16: what a vertex's columns are multiplied by, in this direction
LIGHT = 32  # the share that is left
_PUSH_ORDER_START = 33  # int32: where its octant's part of _PUSH_ORDERS begins
USER = 36  # from here on they belong to the caller

# The workspace holds the rays, then their stacks and queues, in int32. A stack is as long as a
# ray, so rounding a top down gives the place of its ray. That is enough: each of the 20 levels
# adds at most three cells.
_STACK_SIZE = RAY_SIZE
_STACKS = GROUP * RAY_SIZE
_NODE_QUEUE = _STACKS + GROUP * _STACK_SIZE + 16  # the tops of rays that are at a node
_MOVED = _NODE_QUEUE + 2 * GROUP  # pairs of a top and its cell, for rays that have just had a turn
_LEAF_QUEUE = _MOVED + 2 * GROUP  # the tops of rays that are at a leaf

# Then comes a log of samples, with a section for each quantity. A section's length is an odd
# number of cache lines, which keeps the sections out of each other's cache sets.
_MOST_SAMPLES = 2048 * GROUP
_SECTION = _MOST_SAMPLES + 16 * 13
RAY_OF = _LEAF_QUEUE + 2 * GROUP  # int32: the place of the sample's ray
CELL_OF = RAY_OF + _SECTION  # int32: its leaf
DISTANCE = CELL_OF + _SECTION  # along its ray
THICKNESS = DISTANCE + _SECTION  # optical; until it is shaded, the length of its crossing
ALPHA = THICKNESS + _SECTION  # its opacity; until it is shaded, its log density
WEIGHT = ALPHA + _SECTION  # its share of the ray's light
BEHIND = WEIGHT + _SECTION  # the light that passes it
SHADE = BEHIND + _SECTION  # 4 floats: its colour
CORNER_WEIGHTS = SHADE + 4 * _SECTION  # 8 floats
VALUE = CORNER_WEIGHTS + 8 * _SECTION  # 16 floats: the interpolated vertex
_WORKSPACE_SIZE = VALUE + 16 * _SECTION


def _push_orders() -> Array:
    """Return a flat table of the order in which a ray pushes the children that it hits.

    It is indexed by the ray's octant and the bit mask of those children. Each entry is 8 bytes:
    the children from far to near, of which a line crosses at most four, and then their number.
    """
    table = np.zeros((8, 256, 8), np.uint8)
    for octant in range(8):
        far_to_near = [child ^ octant for child in range(7, -1, -1)]
        for mask in range(256):
            hit = [child for child in far_to_near if mask >> child & 1][-4:]
            table[octant, mask, : len(hit)] = hit
            table[octant, mask, 4] = len(hit)
    return table.ravel()


_PUSH_ORDERS = _push_orders()


class _PerThread(threading.local):
    workspace: Array | None = None


_per_thread = _PerThread()


def workspace() -> Array:
    """Return the calling thread's own scratch memory. Most of it is never touched."""
    if _per_thread.workspace is None:
        _per_thread.workspace = aligned(_WORKSPACE_SIZE // 16)
    return _per_thread.workspace


@step
def start_ray(work: Any, index: int, origin: Any, direction: Any) -> Any:
    """Set up ray `index` of the group from `origin` along the unit `direction`, and return it."""
    ray = offset(work, RAY_SIZE * index)
    x, y, z = lane(direction, 0), lane(direction, 1), lane(direction, 2)
    inverse = 1 / (direction + 1e-20)
    store(ray, ORIGIN, origin)
    store(ray, INVERSE, inverse)
    store(ray, DIRECTION, direction)
    store(ray, COLOR, vector((0, 0, 0, 0)))
    store(ray, BASIS, vector((1, 1, 1, 1, x, x, x, 0, y, y, y, 0, z, z, z, 0)))
    ray[LIGHT] = 1
    octant = less(inverse, vector((0, 0, 0, 0))) & 7
    as_ints(ray)[_PUSH_ORDER_START] = octant * 256 * 8
    return ray


@step
def ray_of(work: Any, sample: int) -> Any:
    """Return a pointer to the ray that a logged `sample` lies on."""
    return offset(work, as_ints(work)[RAY_OF + sample])


@step
def color_beyond(ray: Any, background: Any) -> Any:
    """Return the colour of a traced `ray`'s last light: `background`, or its own if cut off."""
    return load4(ray, COLOR) / (float32(1) - ray[LIGHT]) if ray[LIGHT] < CUTOFF else background


@step
def trace_group(work: Any, rays: int, cells: Any, leaves: int, vertices: Any) -> int:
    """Trace started rays until each leaves the tree or is cut off. Return the number of samples.

    Rays at nodes take turns until at least two thirds of those still going are at leaves. Those
    are then sampled together, which keeps the vector loops long. Each ray ends with its COLOR and
    the LIGHT that passed, and its samples are in the log from near to far.

    Args:
        work, cells, vertices: as the module describes.
        rays: how many of the group were started.
        leaves: the tree's number of leaves.
    """
    ints = as_ints(work)
    for r in range(rays):
        ints[_STACKS + r * _STACK_SIZE] = -1
        ints[_STACKS + r * _STACK_SIZE + 1] = leaves  # the root
        ints[_NODE_QUEUE + r] = r * _STACK_SIZE + 1
    at_nodes = rays
    at_leaves = 0
    samples = 0
    while at_nodes + at_leaves and samples < _MOST_SAMPLES - GROUP:
        while 2 * at_nodes > at_leaves:
            _open_nodes(work, cells, at_nodes)
            at_nodes, at_leaves = _requeue(ints, cells, leaves, at_nodes, 0, at_leaves)
        first = samples
        samples += at_leaves
        for i in range(at_leaves):
            _cross_leaf(work, cells, vertices, np.int64(ints[_LEAF_QUEUE + i]), first + i)
        _shade(work, cells, vertices, first, samples)
        _composite(work, first, at_leaves)
        at_nodes, at_leaves = _requeue(ints, cells, leaves, at_leaves, at_nodes, 0)
    return samples


@step
def _requeue(ints: Any, cells: Any, leaves: int, moved: int, at_nodes: Any, at_leaves: Any) -> Any:
    """Queue the `moved` rays by the cells that top their stacks. Return both queues' lengths.

    A ray is written to the end of both queues, and only the right one grows; neither does for the
    -1 of a finished ray. This is a loop of its own because its stores have late addresses, which
    stall later loads.
    """
    for i in range(moved):
        top = ints[_MOVED + 2 * i]
        row = np.int64(ints[_MOVED + 2 * i + 1])
        prefetch(cells, 16 * row)
        ints[_NODE_QUEUE + at_nodes] = top
        ints[_LEAF_QUEUE + at_leaves] = top
        at_nodes += row >= leaves
        at_leaves += np.uint64(row) < np.uint64(leaves)
    return at_nodes, at_leaves


@step
def _open_nodes(work: Any, cells: Any, count: int) -> None:
    """Give a turn to the `count` rays in the node queue, and list them as moved."""
    ints = as_ints(work)
    for i in range(count):
        ints[_MOVED + 2 * i] = _open_node(work, cells, np.int64(ints[_NODE_QUEUE + i]))
    for i in range(count):
        ints[_MOVED + 2 * i + 1] = ints[_STACKS + ints[_MOVED + 2 * i]]


@step
def _open_node(work: Any, cells: Any, top: int) -> int:
    """Replace the node on top of a ray's stack by the children it hits. Return the new top.

    This is the slab test, with a child in each of eight lanes. On each axis a child lies between
    the node's middle plane and one of its faces. Four cells are always pushed, to avoid a branch,
    and the top moves past only those that count.
    """
    stack = offset(as_ints(work), _STACKS + top)
    ray = offset(work, top & -_STACK_SIZE)
    node = offset(cells, 16 * stack[0])
    middle = (load4(node, BOX) - load4(ray, ORIGIN)) * load4(ray, INVERSE)
    reach = load4(ray, INVERSE) * node[HALF_SIDE]
    x, y, z = lane(middle, 0), lane(middle, 1), lane(middle, 2)
    outer_x = x + lane(reach, 0) * vector((-1, 1, -1, 1, -1, 1, -1, 1))
    outer_y = y + lane(reach, 1) * vector((-1, -1, 1, 1, -1, -1, 1, 1))
    outer_z = z + lane(reach, 2) * vector((-1, -1, -1, -1, 1, 1, 1, 1))
    enter = max(max(min(outer_x, x), min(outer_y, y)), max(min(outer_z, z), 0.0))
    leave = min(min(max(outer_x, x), max(outer_y, y)), max(outer_z, z))
    empty = signs(load8(node, 0))
    hit = less(enter, leave) & ~empty

    order = offset(address(_PUSH_ORDERS), as_ints(ray)[_PUSH_ORDER_START] + 8 * hit)
    children = as_ints(node)
    pushed = children[order[0]], children[order[1]], children[order[2]], children[order[3]]
    count = order[4]
    stack[0], stack[1], stack[2], stack[3] = pushed
    return top + count - 1


@step
def _cross_leaf(work: Any, cells: Any, vertices: Any, top: int, sample: int) -> None:
    """Log as `sample` where a ray crosses the leaf on top of its stack, and fetch its vertices."""
    ints = as_ints(work)
    row = ints[_STACKS + top]
    ray = offset(work, top & -_STACK_SIZE)
    leaf = offset(cells, 16 * row)
    for c in range(8):
        prefetch(vertices, 16 * as_ints(leaf)[c])
    to_centre = load4(leaf, BOX) - load4(ray, ORIGIN)
    middle = to_centre * load4(ray, INVERSE)
    reach = absolute(load4(ray, INVERSE)) * leaf[HALF_SIDE]
    enter = max3(max(middle - reach, 0.0))
    leave = min3(middle + reach)
    distance = (enter + leave) * float32(0.5)
    inside = (load4(ray, DIRECTION) * distance - to_centre) * (float32(0.5) / leaf[HALF_SIDE])
    store(work, CORNER_WEIGHTS + 8 * sample, corner_weights(min(max(inside + 0.5, 0.0), 1.0)))
    ints[RAY_OF + sample] = top & -_STACK_SIZE
    ints[CELL_OF + sample] = row
    work[DISTANCE + sample] = distance
    work[THICKNESS + sample] = leave - enter


@step
def _shade(work: Any, cells: Any, vertices: Any, first: int, end: int) -> None:
    """Log the colour and opacity of the samples from `first` up to `end`.

    Raw colour x is squashed to 0.5 + COLOR_RANGE * x / sqrt(1 + x²), and opacity is
    1 - exp(-density * length). Both loops take eight floats at a time, and may run on into the
    part of the log that is not yet used.
    """
    ints = as_ints(work)
    for s in range(first, end):
        corners = offset(as_ints(cells), 16 * ints[CELL_OF + s])
        value = interpolate(vertices, corners, load8(work, CORNER_WEIGHTS + 8 * s))
        store(work, VALUE + 16 * s, value)
        raw = fold(value * load16(work, ints[RAY_OF + s] + BASIS))
        store(work, SHADE + 4 * s, raw)
        work[ALPHA + s] = lane(raw, DENSITY)
    for s in range(4 * first, 4 * end, 8):
        pair = load8(work, SHADE + s)
        store(work, SHADE + s, 0.5 + COLOR_RANGE * pair / sqrt(1 + pair * pair))
    for s in range(first, end, 8):
        thickness = exp(load8(work, ALPHA + s)) * load8(work, THICKNESS + s)
        store(work, THICKNESS + s, thickness)
        store(work, ALPHA + s, 1 - exp(0 - thickness))


@step
def _composite(work: Any, first: int, count: int) -> None:
    """Blend `count` samples from `first` on into the rays of the leaf queue, and move those on."""
    ints = as_ints(work)
    for i in range(count):
        s = first + i
        top = np.int64(ints[_LEAF_QUEUE + i])
        ray = offset(work, top & -_STACK_SIZE)
        weight = ray[LIGHT] * work[ALPHA + s]
        light = ray[LIGHT] - weight
        store(ray, COLOR, load4(ray, COLOR) + load4(work, SHADE + 4 * s) * weight)
        ray[LIGHT] = light
        work[WEIGHT + s] = weight
        work[BEHIND + s] = light
        # Pop the leaf. A ray that is cut off drops to the bottom of its stack, without a branch.
        all_bits_if_lit = -np.int64(light >= float32(CUTOFF))
        top = (top - 1) & (-_STACK_SIZE | all_bits_if_lit)
        ints[_MOVED + 2 * i] = top
        ints[_MOVED + 2 * i + 1] = ints[_STACKS + top]
