"""The default strategy: it moves as a photographer would, and predicts before it pays to look.

The defaults of its arguments were tuned on the bench, as docs/performance.md describes. The
constants here were chosen by hand.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.record import Record
from scene_search.protocols.strategy import BoxStrategy
from scene_search.strategies.moves import Base, draw_moves, framing_features
from scene_search.strategies.steps import check_step
from scene_search.strategies.surrogate import Kernel, Surrogate, expected_improvement

# How many poses it remembers, and fits a surrogate to. More make each ask slower.
_BEST_KEPT = 320
_LATEST_KEPT = 256
_NEIGHBOURS = 80

_SCORE_KERNELS = [Kernel(length, noise) for length in (0.8, 1.6, 3.2) for noise in (0.002, 0.08)]
_MARGIN_KERNEL = Kernel(length=1.6, noise=0.01)
_SCALE_QUANTILE = 0.7  # scores are measured in the gap from this quantile up to the best
_LEAST_IMPROVEMENT = 1e-9  # so that when no move has any hope, the safest is taken
_RANK_SPREAD = 2  # the median rank of a base after the first; raising it explores more

# A view's margin runs from 1, safely allowed, through 0 at the border, to negative if refused.
_COVERAGE_PER_MARGIN = 0.15
_LEAST_MARGIN = -1.5
_INFEASIBLE_MARGIN = -0.2  # of a view that only just breaks a constraint

# When nearly all of the latest moves were untrusted, smaller ones are the way back.
_LATEST_MOVES = 24
_UNTRUSTED_SHARES = (0.7, 1)
_BOLDNESS_AT_THOSE_SHARES = (1, 0.02)

_MID_FRAME = (0.25, 0.25, 0.75, 0.75)  # stands in for a box of evidence
_FOCUS_DEPTH_QUANTILE = 0.35  # below the median, since a subject stands before its background


class Scout(BoxStrategy):
    """Bayesian optimisation around a few good views, in terms of what each one looks at.

    At each ask it picks some good views as bases, and finds the point that each is a picture of:
    its focus. From each base it draws moves that walk around the focus, reframe it and close in.
    One Gaussian process, on how a camera shows that focus, predicts each move's score. Another
    predicts whether it will be allowed: trusted, and within any constraints. It asks for the moves
    with the highest expected improvement, times that chance.

    Args:
        space: the cameras that it may ask for.
        seed: for its random draws.
        bases: how many distinct views it moves from at each ask.
        stride: the most candidates that one ask gives.
        daring: multiplies each prediction's standard deviation; more explores more.
        step: the range of a move's size, in about radians around the focus.
    """

    wants_records = True

    def __init__(
        self,
        space: PoseSpace,
        *,
        seed: int | None = None,
        bases: int = 4,
        stride: int = 4,
        daring: float = 1.4,
        step: tuple[float, float] = (0.02, 0.7),
    ) -> None:
        if not bases >= 1:
            raise ValueError(f"bases must be at least 1, not {bases}")
        if not stride >= 1:
            raise ValueError(f"stride must be at least 1, not {stride}")
        if not daring > 0:
            raise ValueError(f"daring must be positive, not {daring}")
        check_step(step)
        super().__init__(space, seed=seed)
        self.bases = bases
        self.stride = stride
        self.daring = daring
        self.step = step
        # The N views that it remembers, oldest first.
        self._points = np.empty((0, space.dimension))
        self._scores = np.empty(0)
        self._records: list[Record | None] = []
        # With no depth, a focus is taken to lie half the space's diagonal away.
        diagonal = np.linalg.norm([np.ptp(space.ranges[axis]) for axis in "xyz"])
        self._default_depth = float(diagonal / 2) or 1.0

    def learn(self, points: Array, scores: Array, ids: Array | None) -> None:
        """Remember these points and their scores."""
        self._points = np.concatenate([self._points, points])
        self._scores = np.concatenate([self._scores, scores])

    def study(self, points: Array, records: Sequence[Record | None]) -> None:
        """Remember these records. Then forget all but the best and latest views, if it has many."""
        self._records += records
        count = len(self._scores)
        if count > _BEST_KEPT + _LATEST_KEPT:
            best = np.argsort(-self._scores, kind="stable")[:_BEST_KEPT]
            kept = np.union1d(best, np.arange(count - _LATEST_KEPT, count))
            self._points = self._points[kept]
            self._scores = self._scores[kept]
            self._records = [self._records[i] for i in kept]

    def propose(self, n: int) -> Array:
        """Return up to `n` points: the most promising moves, or random ones if all scores tie."""
        history = _history_of(self._scores, self._records)
        if history is None:
            return self._wander(n)

        options: list[_Options] = []
        kernels = _SCORE_KERNELS
        for base, features, nearest_first in self._choose_bases(history):
            points = draw_moves(self.space, base, self.rng, self.step, history.boldness)
            queries = framing_features(self.space.cameras(points), base, self.space.up)
            fitted = nearest_first[history.scored[nearest_first]][:_NEIGHBOURS]
            model = Surrogate(features[fitted], history.values[fitted], queries, kernels)
            kernels = [model.kernel]  # the first base chooses for all, which saves most of the fits
            chance = _chance_allowed(features, history.margins, nearest_first, queries)
            options.append(_Options(points, model, chance))
        return self._choose_moves(options, _value_to_beat(options, history), min(n, self.stride))

    def _wander(self, n: int) -> Array:
        """Return `n` random points. Every other one stands where a remembered view does."""
        points = self.rng.random((n, self.space.dimension))
        if len(self._points):
            remembered = self.rng.choice(self._points, len(points[::2]))
            points[::2, :3] = remembered[:, :3]
        return points

    def _choose_bases(self, history: _History) -> Iterator[tuple[Base, Array, Array]]:
        """Yield the best view, and then others drawn by rank from those unlike the ones before.

        The second, fourth and so on may break a constraint, since those too show where the score
        is high.

        Yields:
            A base; the (N, F) features of the remembered views about its focus; and their (N,)
            indices in order of how like the base they are.
        """
        cameras = self.space.cameras(self._points)
        eligible = history.scored.copy()
        for number in range(self.bases):
            pool = np.flatnonzero(eligible & history.allowed)
            if number % 2 == 1 or not len(pool):
                pool = np.flatnonzero(eligible)
            if not len(pool):
                return
            best_first = pool[np.argsort(-history.values[pool], kind="stable")]
            rank = int(_RANK_SPREAD * self.rng.pareto(1.0)) if number else 0
            index = int(best_first[rank % len(pool)])

            base = self._base_at(index, cameras[index])
            features = framing_features(cameras, base, self.space.up)
            squared_distances = np.square(features - features[index]).sum(axis=1)
            eligible &= squared_distances > 1
            yield base, features, np.argsort(squared_distances, kind="stable")

    def _base_at(self, index: int, camera: Cameras) -> Base:
        record = self._records[index]
        focus = _focus_of(camera, record, self._default_depth)
        return Base(self._points[index], camera, focus, has_evidence=bool(record and record.box))

    def _choose_moves(self, options: list[_Options], to_beat: float, count: int) -> Array:
        """Return the (count, D) best moves, each chosen as if those before it had been scored."""
        chosen = []
        for _ in range(count):
            merits = np.array([each.merits(to_beat, self.daring) for each in options])
            base, move = np.unravel_index(merits.argmax(), merits.shape)
            chosen.append(options[base].take(int(move)))
        return np.array(chosen)


@dataclass(frozen=True, eq=False)
class _History:
    """What Scout makes of the N views that it remembers.

    Attributes:
        scored: (N,) whether a view has a score: it was trusted, and did not fail.
        allowed: (N,) whether it has a score and breaks no constraint.
        values: (N,) the scores as the surrogates take them; meaningful only where `scored`.
        margins: (N,) how safely each view was allowed; negative if it was not.
        boldness: multiplies the size of the next moves.
    """

    scored: Array
    allowed: Array
    values: Array
    margins: Array
    boldness: float


@dataclass(frozen=True, eq=False)
class _Options:
    """The M moves from one base.

    Attributes:
        points: (M, D) where they lead.
        model: predicts their values.
        chance: (M,) of being allowed; -1 for a move that has been taken.
    """

    points: Array
    model: Surrogate
    chance: Array

    def merits(self, to_beat: float, daring: float) -> Array:
        """Return (M,) each move's expected improvement, times its chance of being allowed."""
        improvement = expected_improvement(self.model.mean - to_beat, daring * self.model.deviation)
        return (improvement + _LEAST_IMPROVEMENT) * self.chance

    def take(self, move: int) -> Array:
        """Return the (D,) point of a move, and make it and its neighbours less attractive."""
        self.chance[move] = -1
        self.model.assume_observed(move)
        return self.points[move]


def _history_of(told: Array, records: list[Record | None]) -> _History | None:
    """Sum up views that were told the scores `told` (N,). None if no two differ in score."""
    outcomes = np.array([record.outcome if record else "scored" for record in records], str)
    untrusted = outcomes == "untrusted"
    scored = ~untrusted & np.isfinite(told)
    infeasible = scored & (outcomes == "infeasible")
    allowed = scored & ~infeasible

    # A view that breaks a constraint was told a penalty, but its record has its own score.
    scores = told.copy()
    for index in np.flatnonzero(infeasible):
        record = records[index]
        if record:
            scores[index] = record.score
    if scored.sum() < 2 or (np.ptp(scores[scored]) == 0 and np.ptp(told[scored]) == 0):
        return None

    untrusted_share = np.mean(untrusted[-_LATEST_MOVES:])
    boldness = float(np.interp(untrusted_share, _UNTRUSTED_SHARES, _BOLDNESS_AT_THOSE_SHARES))
    values = _compressed(scores, scored)
    return _History(scored, allowed, values, _margins(records, allowed), boldness)


def _compressed(scores: Array, scored: Array) -> Array:
    """Return (N,) scores on a scale that suits a Gaussian process, with the best at 0.

    The gap below the best is measured in the spread of the good scores, and large gaps are
    shortened by a logarithm, so that a cliff does not set the scale.
    """
    known = scores[scored]
    top = known.max()
    spread = top - np.quantile(known, _SCALE_QUANTILE)
    if spread == 0:
        spread = (top - known.min()) or 1
    gaps = top - np.where(scored, scores, top)
    return -np.log1p(gaps / spread)


def _margins(records: list[Record | None], allowed: Array) -> Array:
    """Return (N,) how safely each view was allowed, or below zero how badly it was refused.

    An allowed or untrusted view is graded by its coverage against the trust threshold. One that
    breaks a constraint is graded by its shortfall against the largest, and a failure gets -1.
    """
    coverages = [1 if r is None or r.coverage is None else r.coverage for r in records]
    above_threshold = np.subtract(coverages, _trust_threshold(records))
    by_coverage = np.clip(above_threshold / _COVERAGE_PER_MARGIN, _LEAST_MARGIN, 1)
    trusted = by_coverage >= 0

    shortfalls = np.where(trusted, [record.shortfall if record else 0 for record in records], 0)
    relative = shortfalls / (shortfalls.max() or 1)
    by_shortfall = np.where(shortfalls > 0, _INFEASIBLE_MARGIN - relative, -1)
    return np.where(allowed | ~trusted, by_coverage, by_shortfall)


def _trust_threshold(records: list[Record | None]) -> float:
    """Return the coverage that a view needs, which any untrusted one gives away; or else 0."""
    for record in records:
        if record and record.outcome == "untrusted":
            return record.shortfall + (record.coverage or 0)
    return 0


def _chance_allowed(features: Array, margins: Array, nearest_first: Array, queries: Array) -> Array:
    """Return (M,) the chance that each move's margin is positive, squared to be cautious.

    Args:
        features: (N, F) of the remembered views.
        margins: (N,) theirs.
        nearest_first: (N,) their indices, in order of how like the base they are.
        queries: (M, F) the features of the moves.
    """
    refused = np.flatnonzero(margins < 0)
    if not len(refused):
        return np.ones(len(queries))
    # The latest refusals count however far off they are, or they would recur.
    half = _NEIGHBOURS // 2
    fitted = np.union1d(nearest_first[:half], refused[-half:])
    model = Surrogate(features[fitted], margins[fitted], queries, [_MARGIN_KERNEL])
    return special.ndtr(model.mean / model.deviation) ** 2


def _value_to_beat(options: list[_Options], history: _History) -> float:
    """Return the best value so far without its noise, but no more than an allowed view reached."""
    best = max(each.model.best for each in options)
    if np.array_equal(history.allowed, history.scored):
        return best
    worst = history.values[history.scored].min()
    return min(best, history.values[history.allowed].max(initial=worst))


def _focus_of(camera: Cameras, record: Record | None, default_depth: float) -> Array:
    """Return the (3,) point that a view is of: its subject, its evidence, or mid frame."""
    subject = record.focus if record else None
    if subject is not None:
        _, depths = camera.project(subject[None])
        if depths[0, 0] > 0:
            return subject

    corners = np.reshape(record.box if record and record.box else _MID_FRAME, (2, 2))
    depth = default_depth
    if record and record.depth is not None:
        depth = _depth_within(record.depth, corners) or default_depth
    direction = camera.directions(corners.mean(axis=0) * camera.size)[0, 0]
    return camera.positions[0] + depth * direction


def _depth_within(grid: Array, corners: Array) -> float | None:
    """Return the depth of the nearer surfaces in a part of a view; None if it shows none.

    Args:
        grid: a record's coarse, square depth map.
        corners: (2, 2) the part's top left and bottom right, as shares of the frame.
    """
    cells = np.clip(corners * len(grid), 0, len(grid) - 1e-3).astype(int)
    (left, top), (right, bottom) = cells
    part = grid[top : bottom + 1, left : right + 1]
    solid = part[np.isfinite(part) & (part > 0)]
    return np.quantile(solid, _FOCUS_DEPTH_QUANTILE) if len(solid) else None
