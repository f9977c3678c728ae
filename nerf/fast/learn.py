"""Learning from a batch of rays: the loss, its gradient and the optimiser in one kernel.

There is no gradient buffer. Each sample updates its eight vertices at once, while they are in
cache, and threads do so without locks: a rare lost update costs less than a lock would. The
optimiser is Adagrad with slow forgetting. Its sums of squares live in spare lanes of the
vertices, so they are interpolated and updated by the same instructions as everything else.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nerf.fast import trace as t
from nerf.fast.octree import BOX, COLOR_SQUARES, DENSITY, DENSITY_SQUARES, DOUBT, STATS, Octree
from nerf.fitting import rays
from nerf.kernels.simd import (
    address,
    as_ints,
    kernel,
    lane,
    load4,
    load16,
    offset,
    prefetch,
    repeat4,
    sqrt,
    step,
    store,
    sum3,
    vector,
)
from scene_search.geometry.cameras import Array

# What is gathered in a leaf's STATS: its largest weight in any ray, the sum of its weights, the
# summed size of its density gradient, and the sum of weight times a pixel's width there.
PEAK, TOTAL, STRAIN, FOOTPRINT = STATS, STATS + 1, STATS + 2, STATS + 3

# A ray's floats: its pixel, the leaf where half its light ends, and sums over its samples.
_TARGET, _ERROR = t.USER, t.USER + 4
_SUBJECT, _PIXEL_ANGLE, _BASE, _HIT = range(t.USER + 8, t.USER + 12)
_MOMENT, _WEIGHT_AFTER, _MOMENT_AFTER, _LOSS_AFTER = range(t.USER + 12, t.USER + 16)
_DEPTH = t.ALPHA  # reused for a sample's distance, squashed into 0..1
_f = np.float32


class Loss(NamedTuple):
    """Weights of the terms that are added to half the squared error of colour.

    Attributes:
        opacity: half the squared error of opacity against the photo's alpha.
        distortion: the weighted distance between all pairs of a ray's samples (Mip-NeRF 360),
            which gathers haze into surfaces.
        agreement: half the weighted squared error of each sample's own colour.
        nearness: the weighted nearness of samples in doubtful places, against floaters.
    """

    opacity: float
    distortion: float
    agreement: float
    nearness: float


class Steps(NamedTuple):
    """How vertices move.

    Attributes:
        color, view, density: step sizes; `view` is for colour's dependence on direction.
        smoothing: how far a cell's corners are drawn towards each sample taken in it.
        forgetting: the decay of the sums of squared gradients, for each sample.
    """

    color: float
    view: float
    density: float
    smoothing: float
    forgetting: float


def learn(
    tree: Octree, batch: Array, background: Array, loss: Loss, steps: Steps, feedback: Array
) -> tuple[float, int]:
    """Update `tree` and `Rays.feedback`. Returns the summed squared error and sample count."""
    # A vertex moves by: pull * (the sample's value) - decay * (its own) - rate * (gradient).
    rate, pull, decay = update = np.zeros((3, 4, 4), np.float32)
    rate[0], rate[1:, :3], rate[0, DENSITY] = steps.color, steps.view, steps.density
    pull[0], pull[0, DENSITY] = steps.smoothing / 2, steps.smoothing
    decay[0], decay[1:, :3], decay[1:3, 3] = pull[0], steps.smoothing / 4, steps.forgetting
    behind = np.append(background, 0).astype(np.float32)
    field = tree.cells, tree.leaves, tree.vertices
    weights = tuple(map(_f, loss))
    return _learn(*field, batch, behind, weights, update, feedback, t.workspace())


@kernel
def _learn(
    table: Array,
    leaves: int,
    rows: Array,
    batch: Array,
    background: Array,
    weights: tuple[float, float, float, float],
    update: Array,
    feedback: Array,
    workspace: Array,
) -> tuple[float, int]:
    work, cells, vertices = address(workspace), address(table), address(rows)
    total, taken = 0.0, 0
    for first in range(0, len(batch), t.GROUP):
        group, count = offset(address(batch), 16 * first), min(t.GROUP, len(batch) - first)
        for i in range(count):
            given = offset(group, 16 * i)
            ray = t.start(work, i, load4(given, rays.ORIGIN), load4(given, rays.DIRECTION))
            ray[_SUBJECT], ray[_PIXEL_ANGLE] = given[rays.SUBJECT], given[rays.PIXEL_ANGLE]
            store(ray, _MOMENT, vector((0, 0, 0, 0)))
            prefetch(address(feedback), 4 * int(given[rays.TILE]))
            as_ints(ray)[_HIT] = leaves
        samples = t.trace(work, count, cells, leaves, vertices)
        for s in range(samples):
            ray, distance = offset(work, as_ints(work)[t.RAY_OF + s]), work[t.DISTANCE + s]
            work[_DEPTH + s] = distance / (distance + ray[_SUBJECT])
            ray[_MOMENT] += work[t.WEIGHT + s] * work[_DEPTH + s]
            lit = work[t.WEIGHT + s] + work[t.BEHIND + s] > 0.5
            as_ints(ray)[_HIT] = as_ints(work)[t.CELL_OF + s] if lit else as_ints(ray)[_HIT]
        for i in range(count):
            given, ray = offset(group, 16 * i), offset(work, t.RAY * i)
            square = _compare(ray, given, load4(address(background), 0), weights[0])
            tile = offset(address(feedback), 4 * int(given[rays.TILE]))
            error = tile[3] + _f(0.03) * (square - tile[3])
            store(tile, 0, load4(cells, 16 * as_ints(ray)[_HIT] + BOX))
            tile[3] = error
            total += square
        for s in range(samples - 1, -1, -1):
            _differentiate(work, cells, s, weights[1], weights[2], weights[3])
        for s in range(samples):
            _descend(work, cells, vertices, s, address(update))
        taken += samples
    return total, taken


@step
def _compare(ray: Any, given: Any, background: Any, opacity: float) -> float:
    """Note a traced ray's error against its pixel, and return the square of it."""
    light, alpha, color = ray[t.LIGHT], given[rays.TARGET + 3], load4(ray, t.COLOR)
    target = load4(given, rays.TARGET) + background * (_f(1) - alpha)
    behind = t.beyond(ray, background)
    error = (color + behind * light - target) * vector((1, 1, 1, 0))
    store(ray, _TARGET, target)
    store(ray, _ERROR, error)
    ray[_BASE] = opacity * (_f(1) - light - alpha) - sum3(error * behind)
    return sum3(error * error)


@step
def _differentiate(
    work: Any, cells: Any, s: int, distortion: float, agreement: float, nearness: float
) -> None:
    """Replace a sample's SHADE by the gradient of its raw colour and log density."""
    ray = offset(work, as_ints(work)[t.RAY_OF + s])
    weight, depth, shade = work[t.WEIGHT + s], work[_DEPTH + s], load4(work, t.SHADE + 4 * s)
    error, miss = load4(ray, _ERROR), (shade - load4(ray, _TARGET)) * vector((1, 1, 1, 0))
    spread = depth * (_f(1) - ray[t.LIGHT] - _f(2) * ray[_WEIGHT_AFTER])
    spread -= ray[_MOMENT] - _f(2) * ray[_MOMENT_AFTER]
    by_weight = ray[_BASE] + sum3(error * shade + miss * miss * (_f(0.5) * agreement))
    by_weight += _f(2) * distortion * spread
    by_weight += nearness * work[t.VALUE + 16 * s + DOUBT] * max(_f(0.5) - depth, _f(0))
    by_thickness = work[t.BEHIND + s] * by_weight - ray[_LOSS_AFTER]
    by_density = min(work[t.THICKNESS + s], _f(20)) * by_thickness
    ray[_LOSS_AFTER] += weight * by_weight
    ray[_WEIGHT_AFTER] += weight
    ray[_MOMENT_AFTER] += weight * depth

    squashed = (shade - 0.5) * (1 / t.COLOR_RANGE)
    slope = max(1 - squashed * squashed, 0.0)
    by_color = (error + miss * agreement) * slope * sqrt(slope) * (weight * _f(t.COLOR_RANGE))
    store(work, t.SHADE + 4 * s, by_color + vector((0, 0, 0, 1)) * by_density)

    leaf = offset(cells, 16 * as_ints(work)[t.CELL_OF + s])
    leaf[PEAK] = max(leaf[PEAK], weight)
    leaf[TOTAL] += weight
    leaf[STRAIN] += abs(by_density)
    leaf[FOOTPRINT] += weight * work[t.DISTANCE + s] * ray[_PIXEL_ANGLE]


@step
def _descend(work: Any, cells: Any, vertices: Any, s: int, update: Any) -> None:
    """Move a sample's eight vertices, each by its trilinear share of one step."""
    ray, value = offset(work, as_ints(work)[t.RAY_OF + s]), offset(work, t.VALUE + 16 * s)
    gradient = load4(work, t.SHADE + 4 * s)
    squares = gradient * gradient + 1e-9
    color, density = sum3(squares) * _f(1 / 3), lane(squares, DENSITY)
    norm = color + value[COLOR_SQUARES]
    norm = sqrt(vector((norm, norm, norm, density + value[DENSITY_SQUARES])))
    # Floaters grow near a camera where few others look, so learning is slow there.
    closeness = min(work[t.DISTANCE + s] / ray[_SUBJECT], _f(1))
    pace = _f(1) - value[DOUBT] * (_f(1) - closeness * closeness)
    move = repeat4(gradient / norm * pace) * load16(ray, t.BASIS)
    change = load16(value, 0) * load16(update, 16) - move * load16(update, 0)
    change = change + vector((0, 0, 0, 0, 0, 0, 0, density, 0, 0, 0, color, 0, 0, 0, 0))
    corners, decay = offset(as_ints(cells), 16 * as_ints(work)[t.CELL_OF + s]), load16(update, 32)
    for c in range(8):
        at = 16 * corners[c]
        old = load16(vertices, at)
        store(vertices, at, old + (change - decay * old) * work[t.CORNER_WEIGHTS + 8 * s + c])
