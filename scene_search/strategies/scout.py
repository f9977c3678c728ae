"""The default strategy: it moves as a photographer would, and predicts before it pays to look."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.strategy import BoxStrategy
from scene_search.strategies.surrogate import SETTINGS, Surrogate

if TYPE_CHECKING:
    from scene_search.protocols.record import Record

_BEST, _RECENT = 320, 256  # poses remembered, so that the cost of an ask stays flat
_NEIGHBOURS = 80  # that a surrogate is fitted to
_MOVES = 96  # that are considered from each base


class Scout(BoxStrategy):
    """Bayesian optimisation around a few good views, in terms of what each one looks at.

    From each base it considers walking around the subject, reframing and closing in. A Gaussian
    process on where the subject sits, how large it is and from which side it is seen predicts each
    move's score, and whether it will be trusted. Only the most promising are asked for.

    Args:
        bases: how many distinct views it moves from at each ask.
        stride: the most candidates that one ask gives.
        daring: how many standard deviations of hope a prediction gets.
        step: the range of a move's size, in about radians around the subject.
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
        if not (min(bases, stride) >= 1 and daring > 0 and 0 < step[0] <= step[1]):
            raise ValueError("bases, stride and daring must be positive, and step a positive range")
        super().__init__(space, seed=seed)
        self.bases, self.stride, self.daring, self.step = bases, stride, daring, step
        self._points, self._scores = np.empty((0, space.dimension)), np.empty(0)
        self._records: list[Record | None] = []
        self._sides = np.array([np.ptp(space.ranges[axis]) for axis in "xyz"])

    def learn(self, points: Array, scores: Array, ids: Array | None) -> None:
        self._points = np.concatenate([self._points, points])
        self._scores = np.concatenate([self._scores, scores])

    def study(self, points: Array, records: Sequence[Record | None]) -> None:
        self._records += records
        if (count := len(self._scores)) > _BEST + _RECENT:
            best = np.argsort(-self._scores, kind="stable")[:_BEST]
            kept = np.union1d(best, np.arange(count - _RECENT, count))
            self._points, self._scores = self._points[kept], self._scores[kept]
            self._records = [self._records[i] for i in kept]

    def propose(self, n: int) -> Array:
        outcomes = np.array([r.outcome if r else "scored" for r in self._records], str)
        usable = (outcomes != "untrusted") & np.isfinite(self._scores)
        broken, scores = usable & (outcomes == "infeasible"), self._scores.copy()
        # A view that breaks a constraint still shows where the score is high.
        scores[broken] = [record.score for record in compress(self._records, broken) if record]
        if usable.sum() < 2 or not np.ptp(scores[usable]) + np.ptp(self._scores[usable]):
            return self._wander(n)
        cameras, values = self.space.cameras(self._points), _tamed(scores, usable)
        allowed, options, models = usable & ~broken, [], list[Surrogate]()
        margins = self._margins(allowed)
        # When nearly every move is rejected, smaller ones are the way back.
        rejected = np.mean(outcomes[-24:] == "untrusted")
        boldness = float(np.interp(rejected, (0.7, 1), (1, 0.02)))
        for base, focus, known in self._bases(cameras, values, usable, allowed):
            moves = self._moves(base, cameras[base], focus, boldness)
            tried = self._features(self.space.cameras(moves), cameras[base], focus)
            near = np.argsort(np.square(known - known[base]).sum(axis=1), kind="stable")
            scored, settings = near[usable[near]][:_NEIGHBOURS], [m.setting for m in models[:1]]
            models.append(Surrogate(known[scored], values[scored], tried, settings or SETTINGS))
            options.append((moves, _chance(known, margins, near, tried)))

        chosen, best = [], max(model.best for model in models)
        if broken.any():
            best = min(best, values[allowed].max(initial=values[usable].min()))
        for _ in range(min(n, self.stride)):
            gains = [
                (_improvement(m.mean - best, self.daring * m.deviation) + 1e-9) * chance
                for m, (_, chance) in zip(models, options, strict=True)
            ]
            k, i = np.unravel_index(np.argmax(gains), np.shape(gains))
            chosen.append(options[k][0][i])
            options[k][1][i] = -1
            models[k].expect(int(i))
        return np.array(chosen)

    def _margins(self, allowed: Array) -> Array:
        """(N,) above zero where a pose was allowed, and graded by coverage and shortfall."""
        records = [r for r in self._records if r and r.outcome == "untrusted"]
        trust = records[0].shortfall + (records[0].coverage or 0) if records else 0
        shares = [r.coverage if r and r.coverage is not None else 1 for r in self._records]
        margins = np.clip(np.subtract(shares, trust) / 0.15, -1.5, 1)
        short = np.array([r.shortfall if r else 0 for r in self._records]) * (margins >= 0)
        broken = np.where(short > 0, -0.2 - short / (short.max() or 1), -1)
        return np.where(allowed | (margins < 0), margins, broken)

    def _wander(self, n: int) -> Array:
        """With nothing to go on: anywhere, or from a known place in a new direction."""
        points = self.rng.random((n, self.space.dimension))
        if len(self._points):
            points[::2, :3] = self.rng.choice(self._points, len(points[::2]))[:, :3]
        return points

    def _bases(
        self, cameras: Cameras, values: Array, usable: Array, allowed: Array
    ) -> Iterator[tuple[int, Array, Array]]:
        """The best view, then others drawn by rank from among those unlike the ones before.

        Each comes with its focus, and every known pose's `_features` about that. Every other one
        may break a constraint.
        """
        free = usable.copy()
        for number in range(self.bases):
            pool = free & allowed if number % 2 == 0 and (free & allowed).any() else free
            if not len(order := np.flatnonzero(pool)[np.argsort(-values[pool], kind="stable")]):
                return
            base = int(order[int(2 * self.rng.pareto(1.0)) % len(order) if number else 0])
            focus = self._focus(base, cameras[base])
            features = self._features(cameras, cameras[base], focus)
            free &= np.square(features - features[base]).sum(axis=1) > 1
            yield base, focus, features

    def _focus(self, index: int, camera: Cameras) -> Array:
        """The point that a view is of: its subject, its evidence, or what is in mid frame."""
        record = self._records[index]
        if record and record.focus is not None and camera.project(record.focus[None])[1][0, 0] > 0:
            return record.focus
        box = np.reshape(record and record.box or (0.25, 0.25, 0.75, 0.75), (2, 2))
        depth = np.linalg.norm(self._sides) / 2 or 1.0
        if record and record.depth is not None:
            cells = np.clip(box * len(record.depth), 0, len(record.depth) - 1e-3).astype(int)
            part = record.depth[cells[0, 1] : cells[1, 1] + 1, cells[0, 0] : cells[1, 0] + 1]
            if len(solid := part[np.isfinite(part) & (part > 0)]):
                depth = np.quantile(solid, 0.35)
        return camera.positions[0] + depth * camera.directions(box.mean(axis=0) * camera.size)[0, 0]

    def _features(self, cameras: Cameras, base: Cameras, focus: Array) -> Array:
        """(N, 10) how each camera shows the focus. One unit makes a clearly different picture."""
        offsets = focus - cameras.positions
        distance = np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-300)
        local = np.einsum("ni,nij->nj", offsets / distance, cameras.rotations)
        frames = cameras.size / cameras.focal
        widths = np.sqrt(frames * base.size / base.focal)
        place = np.arctan2(local[:, :2], -local[:, 2:]) / widths
        # Zooming and stepping closer both change the size, so they count as nearly the same.
        size, roll = np.log(distance * frames[:, 1:]), cameras.rotations[:, :, 0] @ self.space.up
        side = offsets / distance
        return np.column_stack([place / 0.3, size / 0.5, np.log(distance), side / 0.45, roll / 0.2])

    def _moves(self, index: int, camera: Cameras, focus: Array, boldness: float) -> Array:
        """(M, D) points that keep the focus much as it is in the frame, but for one or two ways."""
        rng, space, n = self.rng, self.space, _MOVES
        made = rng.random((3, n, 1)) < 0.55
        made[rng.integers(3, size=n), np.arange(n)] = True
        walk, turn, close = (
            boldness
            * made
            * np.exp(rng.uniform(np.log(self.step[0]), np.log(self.step[1]), (n, 1)))
        )
        offset = camera.positions[0] - focus
        distance, scale = np.linalg.norm(offset), np.exp(2 * close * rng.normal(size=(n, 1)))
        sides = unit(unit(offset) + 1.2 * walk * rng.normal(size=(n, 3)))
        zoomed = "zoom" in space.names and np.ptp(space.ranges["zoom"]) > 0
        nearer = np.exp(walk * rng.normal(size=(n, 1))) if zoomed else 1 / scale
        poses = np.repeat(camera.poses, n, axis=0)
        poses[:, :3, 3] = focus + sides * distance * nearer
        moved = space.points(camera[[0] * n].replace(poses=poses))
        # A box may be thin next to the distance, so some walks are measured by the box.
        steps = self._points[index] + walk * rng.normal(size=moved.shape)
        moved[::3], moved[:, 3:] = steps[::3], steps[:, 3:]
        positions = space.cameras(moved).positions

        zooms = np.repeat(space.zoom(camera), n)
        if zoomed:
            zooms *= scale[:, 0] * np.linalg.norm(positions - focus, axis=1) / distance
            zooms = np.clip(zooms, *space.ranges["zoom"])
        place = np.nan_to_num(camera.project(focus[None])[0][0] / camera.size, nan=0.5)
        place = place + 0.7 * turn * rng.normal(size=(n, 2))
        if (record := self._records[index]) and record.box:
            place[::4] = 0.5
        aimed = space.points(space.aim(positions, focus, zooms, place))
        if "roll" in space.names:
            aimed[:, -1] = moved[:, -1]
        return aimed


def _tamed(scores: Array, usable: Array) -> Array:
    """Scores about their top, with the bad ones squeezed so that a cliff does not set the scale."""
    good = scores[usable]
    top = good.max()
    spread = top - np.quantile(good, 0.7) or top - good.min() or 1
    return -np.log1p((top - np.where(usable, scores, top)) / spread)


def _chance(known: Array, margins: Array, near: Array, wanted: Array) -> Array:
    """(M,) of being allowed. The latest refusals count however far off, or they would recur."""
    if not len(refused := np.flatnonzero(margins < 0)):
        return np.ones(len(wanted))
    used = np.union1d(near[: _NEIGHBOURS // 2], refused[-_NEIGHBOURS // 2 :])
    model = Surrogate(known[used], margins[used], wanted, [(1.6, 0.01)])
    return special.ndtr(model.mean / model.deviation) ** 2


def _improvement(lead: Array, deviation: Array) -> Array:
    """The expected excess over zero of normal variables with means `lead`."""
    z = lead / deviation
    return lead * special.ndtr(z) + deviation * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
