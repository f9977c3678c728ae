"""A smooth path through given views that stays where the photos vouch for the scene."""

from __future__ import annotations

import itertools
import warnings

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra

from scene_search.engine.evaluation import TRUST
from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.geometry.space import PoseSpace
from scene_search.geometry.worlds import Worlds
from scene_search.io.exports import Shots
from scene_search.protocols.coverage import Coverage, solid_depth
from scene_search.protocols.views import Renderer, render
from scene_search.support.errors import InputError

MAX_FRAMES = 100_000
_STOPS = 120  # training poses that a route may pass through
_CHECKS = 150  # straight moves that are tried for each leg
_STEP = 0.08  # between the poses that are checked; a unit is a radian, or the cameras' spread
_PACE, _PAUSE = 0.5, 0.5  # units a second by default, and seconds at each view
_BLOCKED = 100.0


def tour(
    scene: Renderer, views: Cameras, *, seconds: float | None = None, fps: float = 30
) -> Shots:
    """A film's cameras. It starts at the first of `views`, and rests at each by a short route.

    Args:
        seconds: by default, as long as an unhurried camera needs.
    """
    if not (len(views) and 0 < fps <= 240 and (seconds is None or 0 < seconds * fps <= MAX_FRAMES)):
        raise InputError(f"a tour needs a view, up to 240 fps, and 1 to {MAX_FRAMES:,} frames")
    planner = _Planner(scene, views)
    legs = [planner.leg(a, b) for a, b in itertools.pairwise(planner.order())]
    lengths = np.array([planner.along(leg)[-1] for leg in legs])
    moving, resting = np.maximum(lengths / _PACE, 1), np.full(len(legs) + 1, _PAUSE)
    total = moving.sum() + resting.sum()
    count = max(round(fps * (seconds or total)), 2 * len(legs) + 1)
    # Each view and each leg gets a frame, and the rest are shared by time.
    spans = np.insert(resting, np.arange(1, len(resting)), moving)
    counts = 1 + np.diff(np.round(np.cumsum([0, *spans]) / total * (count - len(spans)))).astype(
        int
    )
    points = [planner.nodes[[0] * counts[0]]]
    for leg, steps, rests in zip(legs, counts[1::2], counts[2::2], strict=True):
        eased = 0.5 - 0.5 * np.cos(np.linspace(0, np.pi, steps + 2)[1:-1])
        points += [planner.resampled(leg, eased), leg[[-1] * rests]]
    cameras = planner.space.deliver(planner.space.cameras(np.concatenate(points)))
    return Shots(cameras, getattr(scene, "worlds", Worlds()), fps)


class _Planner:
    """Routes among the views and the training poses, as points of a space that holds them all."""

    def __init__(self, scene: Renderer, views: Cameras) -> None:
        if not (coverage := Coverage.of(scene)):
            raise InputError("a tour needs a scene with cameras and depth")
        photos: Cameras = scene.cameras  # type: ignore[attr-defined]
        photos = photos[spread_out(photos, _STOPS)]
        shot = {"up": getattr(scene, "up", None), "size": views.shape[::-1]}
        plain = PoseSpace.around(photos, **shot)  # type: ignore[arg-type]
        poses, circle = Cameras.concatenate([views, plain.level(photos)]), (-180.0, 180.0)
        self.space = plain.extended_to(poses).with_ranges(yaw=circle, roll=circle)
        self._scene, self._coverage, self._count = scene, coverage, len(views)
        self.nodes = self.space.points(poses)
        spread = np.linalg.norm(poses.positions - poses.positions.mean(axis=0), axis=1).mean() or 1
        self._units = np.array(
            [
                np.log(b / a)
                if n == "zoom"
                else (b - a) / (spread if n in "xyz" else np.degrees(1))
                for n, (a, b) in self.space.ranges.items()
            ]
        )
        apart = self.space.difference(self.nodes[:, None], self.nodes) * self._units
        self._lengths = np.linalg.norm(apart, axis=-1) + 1e-9
        self._faults = np.full(self._lengths.shape, np.nan)
        self._trust = min(TRUST, coverage(views).min())

    def order(self) -> list[int]:
        """The views from the first, each followed by the nearest that is left."""
        order, left = [0], list(range(1, self._count))
        while left:
            order.append(left.pop(int(self._lengths[order[-1], left].argmin())))
        return order

    def leg(self, start: int, end: int) -> Array:
        """(M, D) points from one view to another, with the corners as round as is safe."""
        corners = self._unwrapped(self._route(start, end))
        steps = max(int(self.along(corners)[-1] / _STEP), 4)
        line = self.resampled(corners, np.linspace(0, 1, 8 * steps + 1))
        if (fault := self._fault(line[::8])) >= _BLOCKED:
            warnings.warn(f"no free route joins views {start + 1} and {end + 1}", stacklevel=3)
        for width in len(line) / np.array([8, 16, 32]) if len(corners) > 2 else ():
            # An odd reflection keeps the ends where they are.
            padded = np.pad(line, ((len(line) - 1,) * 2, (0, 0)), "reflect", reflect_type="odd")
            smooth = ndimage.gaussian_filter1d(padded, width, axis=0)[len(line) - 1 :][: len(line)]
            if width <= len(line) / 32 or self._fault(smooth[::8]) <= fault + 0.02:
                return smooth
        return line

    def along(self, points: Array) -> Array:
        steps = np.linalg.norm(np.diff(points, axis=0) * self._units, axis=1)
        return np.append(0, np.cumsum(steps + 1e-12))

    def resampled(self, points: Array, shares: Array) -> Array:
        """The points at these shares of a line's length."""
        along = self.along(points)
        return np.column_stack([np.interp(shares * along[-1], along, v) for v in points.T])

    def _route(self, start: int, end: int) -> list[int]:
        """The cheapest chain of nodes. Only moves on a front-running chain are ever checked."""
        best = np.inf, [start, end]
        for _ in range(_CHECKS):
            # A long move counts for a little more, since it is less likely to pass.
            costs = self._lengths**1.2 + 0.05 + 20 * np.nan_to_num(self._faults)
            totals, before = dijkstra(costs, indices=end, return_predecessors=True)
            route = [start]
            while route[-1] != end:
                route.append(int(before[route[-1]]))
            for a, b in itertools.pairwise(route):
                if np.isnan(self._faults[a, b]):
                    shares = np.linspace(0, 1, int(self._lengths[a, b] / _STEP) + 3)
                    fault = self._fault(self.resampled(self._unwrapped([a, b]), shares))
                    self._faults[a, b] = self._faults[b, a] = fault
            total = sum(
                self._lengths[move] ** 1.2 + 0.05 + 20 * self._faults[move]
                for move in itertools.pairwise(route)
            )
            best = min(best, (total, route))
            if best[0] <= 1.1 * totals[start]:
                break
        return best[1]

    def _unwrapped(self, route: list[int]) -> Array:
        steps = self.space.difference(self.nodes[route[1:]], self.nodes[route[:-1]])
        return np.cumsum([self.nodes[route[0]], *steps], axis=0)

    def _fault(self, points: Array) -> float:
        """How far the worst of a line's poses is from being trusted; large if it hits a surface."""
        cameras = self.space.cameras(points)
        places = cameras.positions
        gaps = np.linalg.norm(np.diff(places, axis=0), axis=1)
        moves = np.flatnonzero(gaps > 1e-9 * np.abs(places).max())
        if len(moves):  # look ahead along each step, and back
            ends = np.append(moves, moves + 1), np.append(moves + 1, moves)
            up = self.space.axes @ (0.013, 0.007, 1)  # a step may be vertical
            probes = Cameras.look_at(places[ends[0]], places[ends[1]], up=up, fov=15, size=(3, 3))
            depth = solid_depth(render(self._scene, probes))
            if (np.median(depth, axis=(1, 2)) < np.tile(gaps[moves], 2)).any():
                return _BLOCKED
        return max(self._trust - float(self._coverage(cameras).min()), 0.0)
