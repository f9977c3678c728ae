"""Learning from a batch of rays: the loss, its gradient and the optimiser in one kernel.

There is no gradient buffer. Each sample updates its eight vertices at once, while they are in
cache, and threads do so without locks: a rare lost update costs less than a lock would. The
optimiser is Adagrad with slow forgetting. Its sums of squares live in spare lanes of the
vertices, so they are interpolated and updated by the same instructions as everything else.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from nerf.fast import tables, trace
from nerf.fast.octree import Octree
from nerf.fitting import rays
from nerf.kernels.compiling import kernel, step
from nerf.kernels.simd import (
    address,
    as_ints,
    lane,
    load4,
    load16,
    offset,
    prefetch,
    repeat4,
    sqrt,
    store,
    sum3,
    vector,
)
from scene_search.geometry.cameras import Array

# What learning adds to a traced ray's floats.
_TARGET = trace.USER  # a vector: its pixel, over the background
_ERROR = trace.USER + 4  # a vector: its colour less that
_SUBJECT = trace.USER + 8  # as in a drawn ray, like the next
_PIXEL_ANGLE = trace.USER + 9
_SHARED_SLOPE = trace.USER + 10  # the part of d loss / d weight that all its samples share
_HIT = trace.USER + 11  # int32: the leaf where half its light ends
_MOMENT = trace.USER + 12  # the sum of weight times depth
# Sums over the samples behind the one being differentiated. They make a vector with _MOMENT.
_WEIGHT_AFTER = trace.USER + 13
_MOMENT_AFTER = trace.USER + 14
_SLOPE_AFTER = trace.USER + 15  # of weight times d loss / d weight

# A sample's distance, squashed into 0..1 with the subject at 0.5. ALPHA is free after tracing.
_DEPTH = trace.ALPHA

# Where the three vectors of `_update_rule` start.
_RATE = 0
_PULL = 16
_DECAY = 32

# Chosen by hand on the benchmark captures.
_FEEDBACK_RATE = float32(0.03)  # one ray's share in its tile's error; more follows it faster
_THICKEST = float32(20)  # the most that a sample's thickness multiplies its gradient by


class Loss(NamedTuple):
    """The weights of the terms that are added to half the squared error of colour.

    Attributes:
        opacity: half the squared error of opacity against the photo's alpha.
        distortion: the weighted distance between all pairs of a ray's samples (Mip-NeRF 360),
            which gathers haze into surfaces.
        agreement: half the weighted squared error of each sample's own colour.
        nearness: the weighted nearness of samples in doubtful places, against floaters.
    """

    opacity: float = 0
    distortion: float = 0
    agreement: float = 0
    nearness: float = 0


class Steps(NamedTuple):
    """How far vertices move. By default, colour and density do not.

    Attributes:
        color, view, density: step sizes; `view` is for colour's dependence on direction.
        smoothing: how far a cell's corners are drawn towards each sample taken in it.
        forgetting: the decay of the sums of squared gradients, for each sample.
    """

    color: float = 0
    view: float = 0
    density: float = 0
    smoothing: float = 0
    forgetting: float = 0


def learn(
    tree: Octree, batch: Array, background: Array, loss: Loss, steps: Steps, feedback: Array
) -> tuple[float, int]:
    """Train on a batch of rays. Return their summed squared error, and the number of samples.

    Args:
        tree: its vertices are moved, and its leaves' statistics added to.
        batch: (R, 16) as `Rays.draw` returns them.
        background: (3,) the colour where a ray leaves the tree.
        loss: what to minimise.
        steps: how fast.
        feedback: (tiles, 4) `Rays.feedback`, which is updated.
    """
    return _learn(
        tree.cells,
        tree.leaves,
        tree.vertices,
        batch,
        np.append(background, 0).astype(float32),
        tuple(map(float32, loss)),
        _update_rule(steps),
        feedback,
        trace.workspace(),
    )


def _update_rule(steps: Steps) -> Array:
    """Return (3, 4, 4) the rate, pull and decay of each column of a vertex, in its four groups.

    A vertex moves by: pull * (the sample's value) - decay * (its own) - rate * (gradient). Equal
    pull and decay smooth the first group. Decay alone shrinks view dependence, and makes the
    optimiser forget.
    """
    rule = np.zeros((3, 4, 4), float32)
    rate, pull, decay = rule
    rate[0, :3] = steps.color
    rate[0, tables.DENSITY] = steps.density
    rate[1:, :3] = steps.view
    pull[0, :3] = steps.smoothing / 2
    pull[0, tables.DENSITY] = steps.smoothing
    decay[0] = pull[0]
    decay[1:, :3] = steps.smoothing / 4
    decay.flat[[tables.DENSITY_SQUARES, tables.COLOR_SQUARES]] = steps.forgetting
    return rule


@kernel
def _learn(
    cell_table: Array,
    leaves: int,
    vertex_table: Array,
    batch: Array,
    background: Array,
    loss: tuple[float, float, float, float],
    update_rule: Array,
    feedback: Array,
    workspace: Array,
) -> tuple[float, int]:
    """Do the work of `learn`, a group of rays at a time.

    A group is traced, which logs its samples. Its rays are compared with their pixels. The log is
    then read backwards to find each sample's gradient, and forwards to move the vertices.
    """
    work = address(workspace)
    cells = address(cell_table)
    vertices = address(vertex_table)
    opacity, distortion, agreement, nearness = loss
    total_error = 0.0
    total_samples = 0
    for first in range(0, len(batch), trace.GROUP):
        group = offset(address(batch), 16 * first)
        count = min(trace.GROUP, len(batch) - first)
        for i in range(count):
            _start(work, i, offset(group, 16 * i), leaves, address(feedback))
        samples = trace.trace_group(work, count, cells, leaves, vertices)
        for s in range(samples):
            _note_depth(work, s)
        for i in range(count):
            drawn = offset(group, 16 * i)
            ray = offset(work, trace.RAY_SIZE * i)
            squared_error = _compare(ray, drawn, load4(address(background), 0), opacity)
            _feed_back(address(feedback), drawn, ray, cells, squared_error)
            total_error += squared_error
        for s in range(samples - 1, -1, -1):
            _differentiate(work, cells, s, distortion, agreement, nearness)
        for s in range(samples):
            _descend(work, cells, vertices, s, address(update_rule))
        total_samples += samples
    return total_error, total_samples


@step
def _start(work: Any, index: int, drawn: Any, root: int, feedback: Any) -> None:
    """Set up ray `index` of the group from a drawn ray, and fetch its tile's feedback."""
    ray = trace.start_ray(work, index, load4(drawn, rays.ORIGIN), load4(drawn, rays.DIRECTION))
    ray[_SUBJECT] = drawn[rays.SUBJECT]
    ray[_PIXEL_ANGLE] = drawn[rays.PIXEL_ANGLE]
    store(ray, _MOMENT, vector((0, 0, 0, 0)))
    prefetch(feedback, 4 * int(drawn[rays.TILE]))
    as_ints(ray)[_HIT] = root


@step
def _note_depth(work: Any, s: int) -> None:
    """Log sample s's depth, and update its ray's moment and the leaf that the ray hits."""
    ray = trace.ray_of(work, s)
    distance = work[trace.DISTANCE + s]
    work[_DEPTH + s] = distance / (distance + ray[_SUBJECT])
    ray[_MOMENT] += work[trace.WEIGHT + s] * work[_DEPTH + s]
    half_lit = work[trace.WEIGHT + s] + work[trace.BEHIND + s] > 0.5
    as_ints(ray)[_HIT] = as_ints(work)[trace.CELL_OF + s] if half_lit else as_ints(ray)[_HIT]


@step
def _compare(ray: Any, drawn: Any, background: Any, opacity: float) -> float:
    """Note a traced ray's error against its pixel, and return the square of it."""
    light = ray[trace.LIGHT]
    alpha = drawn[rays.TARGET + 3]
    color = load4(ray, trace.COLOR)
    target = load4(drawn, rays.TARGET) + background * (float32(1) - alpha)
    beyond = trace.color_beyond(ray, background)
    error = (color + beyond * light - target) * vector((1, 1, 1, 0))
    store(ray, _TARGET, target)
    store(ray, _ERROR, error)
    # More weight on any sample adds opacity, and hides some of what is beyond.
    ray[_SHARED_SLOPE] = opacity * (float32(1) - light - alpha) - sum3(error * beyond)
    return sum3(error * error)


@step
def _feed_back(feedback: Any, drawn: Any, ray: Any, cells: Any, squared_error: float) -> None:
    """Give a ray's tile the centre of the leaf that it hit, and a running mean of its error."""
    tile = offset(feedback, 4 * int(drawn[rays.TILE]))
    mean_error = tile[3] + _FEEDBACK_RATE * (squared_error - tile[3])
    store(tile, 0, load4(cells, 16 * as_ints(ray)[_HIT] + tables.BOX))
    tile[3] = mean_error


@step
def _differentiate(
    work: Any, cells: Any, s: int, distortion: float, agreement: float, nearness: float
) -> None:
    """Replace sample s's SHADE by the gradient of its raw colour and log density.

    Each `by_x` is d loss / d x. A thicker sample gains weight in proportion to the light behind
    it, and every later sample loses in proportion to its own. So with a ray's samples taken from
    far to near, running sums give each gradient in constant time. That holds for distortion too:
    `spread`, the weighted distance to all the other samples, splits into those before and after.
    """
    ray = trace.ray_of(work, s)
    weight = work[trace.WEIGHT + s]
    depth = work[_DEPTH + s]
    shade = load4(work, trace.SHADE + 4 * s)
    error = load4(ray, _ERROR)
    own_error = (shade - load4(ray, _TARGET)) * vector((1, 1, 1, 0))
    doubt = work[trace.VALUE + 16 * s + tables.DOUBT]

    spread = depth * (float32(1) - ray[trace.LIGHT] - float32(2) * ray[_WEIGHT_AFTER])
    spread -= ray[_MOMENT] - float32(2) * ray[_MOMENT_AFTER]
    disagreement = own_error * own_error * (float32(0.5) * agreement)
    by_weight = ray[_SHARED_SLOPE] + sum3(error * shade + disagreement)
    by_weight += float32(2) * distortion * spread
    by_weight += nearness * doubt * max(float32(0.5) - depth, float32(0))
    by_thickness = work[trace.BEHIND + s] * by_weight - ray[_SLOPE_AFTER]
    by_density = min(work[trace.THICKNESS + s], _THICKEST) * by_thickness
    ray[_SLOPE_AFTER] += weight * by_weight
    ray[_WEIGHT_AFTER] += weight
    ray[_MOMENT_AFTER] += weight * depth

    # The slope of the squashing y = x / sqrt(1 + x²) is (1 - y²) to the power 1.5.
    squashed = (shade - 0.5) * (1 / trace.COLOR_RANGE)
    headroom = max(1 - squashed * squashed, 0.0)
    scale = weight * float32(trace.COLOR_RANGE)
    by_color = (error + own_error * agreement) * headroom * sqrt(headroom) * scale
    store(work, trace.SHADE + 4 * s, by_color + vector((0, 0, 0, 1)) * by_density)

    leaf = offset(cells, 16 * as_ints(work)[trace.CELL_OF + s])
    leaf[tables.PEAK_WEIGHT] = max(leaf[tables.PEAK_WEIGHT], weight)
    leaf[tables.TOTAL_WEIGHT] += weight
    leaf[tables.STRAIN] += abs(by_density)
    leaf[tables.FOOTPRINT] += weight * work[trace.DISTANCE + s] * ray[_PIXEL_ANGLE]


@step
def _descend(work: Any, cells: Any, vertices: Any, s: int, update_rule: Any) -> None:
    """Move sample s's eight vertices, each by its trilinear share of one step.

    The gradient is divided by the root of its sum of squares as interpolated at the sample, with
    one sum for density and one for all of colour. The same step adds to those sums.
    """
    ray = trace.ray_of(work, s)
    value = offset(work, trace.VALUE + 16 * s)
    gradient = load4(work, trace.SHADE + 4 * s)
    squares = gradient * gradient + 1e-9
    color_square = sum3(squares) * float32(1 / 3)
    density_square = lane(squares, tables.DENSITY)
    color_sum = color_square + value[tables.COLOR_SQUARES]
    density_sum = density_square + value[tables.DENSITY_SQUARES]
    norm = sqrt(vector((color_sum, color_sum, color_sum, density_sum)))

    # Floaters grow near a camera where few others look, so learning is slow there.
    way_to_subject = min(work[trace.DISTANCE + s] / ray[_SUBJECT], float32(1))
    pace = float32(1) - value[tables.DOUBT] * (float32(1) - way_to_subject * way_to_subject)
    move = repeat4(gradient / norm * pace) * load16(ray, trace.BASIS)
    change = load16(value, 0) * load16(update_rule, _PULL) - move * load16(update_rule, _RATE)
    new_squares = vector((0, 0, 0, 0, 0, 0, 0, density_square, 0, 0, 0, color_square, 0, 0, 0, 0))
    change = change + new_squares

    corners = offset(as_ints(cells), 16 * as_ints(work)[trace.CELL_OF + s])
    decay = load16(update_rule, _DECAY)
    for c in range(8):
        at = 16 * corners[c]
        old = load16(vertices, at)
        store(vertices, at, old + (change - decay * old) * work[trace.CORNER_WEIGHTS + 8 * s + c])
