"""A smooth path through given views that stays where the photos vouch for the scene."""

import itertools
import warnings

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra

from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.geometry.space import PoseSpace
from scene_search.io.exports import Shots
from scene_search.protocols.coverage import TRUST
from scene_search.protocols.scene import OpenScene, Renderer, open_scene
from scene_search.protocols.views import solid_depth
from scene_search.support.errors import InputError
from scene_search.support.progress import check_cancelled, tracked

MAX_FRAMES = 100_000
MAX_FPS = 240

# Lengths are in units of one radian, or of the cameras' spread. All these were chosen by hand.
_PACE = 0.5  # units a second, by default
_PAUSE_SECONDS = 0.5  # at each view
_LEAST_LEG_SECONDS = 1
_WAYPOINTS = 120  # training poses that a route may pass through
_MOST_ROUTES = 150  # that are tried for each leg
_NEAR_ENOUGH = 1.1  # times the cost of the best conceivable route, at which trying stops
_LENGTH_POWER = 1.2  # a long move counts for a little more, since it is less likely to pass
_MOVE_COST = 0.05  # so that a route has no more corners than it needs
_FAULT_COST = 20  # units of detour that are worth one of coverage
_BLOCKED = 100.0  # the fault of a move that hits a surface
_CHECK_STEP = 0.08  # between the poses that are checked
_POINTS_PER_CHECK = 8  # of the line that is smoothed
_SMOOTHING_PARTS = (8, 16, 32)  # widths to try, as one part in so many of a leg; the last is taken
_SMOOTHING_FAULT = 0.02  # the coverage that rounding the corners may lose
_PROBE_FOV = 15  # degrees, of the 3×3 camera that looks along a step for a surface
_NEARLY_UP = (0.013, 0.007, 1)  # the probe's up, which even a vertical step does not lie along


def tour(
    scene: Renderer, views: Cameras, *, seconds: float | None = None, fps: float = 30
) -> Shots:
    """Plan a film that starts at the first view, and rests at each by a short route.

    Args:
        scene: a renderer with cameras and depth.
        views: where to rest, all of one size.
        seconds: the film's length; by default, as long as an unhurried camera needs.
        fps: frames a second.
    """
    _check(views, seconds, fps)
    opened = open_scene(scene)
    planner = _Planner(opened, views)
    pairs = list(itertools.pairwise(planner.order()))
    legs = [planner.leg(*pair) for pair in tracked(pairs, "Planning", len(pairs), show=False)]
    lengths = np.array([planner.distances(leg)[-1] for leg in legs])
    counts = _frame_counts(lengths, seconds, fps)
    points = [planner.nodes[[0] * counts[0]]]
    for leg, moving, resting in zip(legs, counts[1::2], counts[2::2], strict=True):
        eased = 0.5 - 0.5 * np.cos(np.linspace(0, np.pi, moving + 2)[1:-1])
        points += [planner.resampled(leg, eased), leg[[-1] * resting]]
    cameras = planner.space.deliver(planner.space.cameras(np.concatenate(points)))
    return Shots(cameras, opened.worlds, fps)


def _check(views: Cameras, seconds: float | None, fps: float) -> None:
    if not len(views):
        raise InputError("a tour needs at least one view")
    if not 0 < fps <= MAX_FPS:
        raise InputError(f"a tour's fps must be above 0 and at most {MAX_FPS}; it is {fps:g}")
    if seconds is not None and not 0 < seconds * fps <= MAX_FRAMES:
        raise InputError(
            f"a tour must have 1 to {MAX_FRAMES:,} frames; {seconds:g} s at {fps:g} fps "
            f"has {seconds * fps:,.0f}"
        )


def _frame_counts(lengths: Array, seconds: float | None, fps: float) -> Array:
    """Frames for the first rest, the first leg, the next rest and so on, for legs of `lengths`."""
    moving = np.maximum(lengths / _PACE, _LEAST_LEG_SECONDS)
    resting = np.full(len(lengths) + 1, _PAUSE_SECONDS)
    total = moving.sum() + resting.sum()
    spans = np.insert(resting, np.arange(1, len(resting)), moving)
    # Each span gets one frame, and the rest are shared by time.
    spare = max(round(fps * (seconds or total)) - len(spans), 0)
    ends = np.round(np.cumsum([0, *spans]) / total * spare)
    return 1 + np.diff(ends).astype(int)


class _Planner:
    """Routes among the views and the training poses, as points of a space that holds them all.

    Attributes:
        nodes: (K, D) the views' points, and then the training poses'.
    """

    def __init__(self, scene: OpenScene, views: Cameras) -> None:
        if scene.visibility is None:
            raise InputError("a tour needs a scene with cameras and depth")
        self._scene = scene
        self._view_count = len(views)
        photos = scene.cameras[spread_out(scene.cameras, _WAYPOINTS)]
        height, width = views.shape
        around = PoseSpace.around(photos, up=scene.up, size=(width, height))
        poses = Cameras.concatenate([views, around.level(photos)])
        circle = (-180.0, 180.0)
        self.space = around.extended_to(poses).with_ranges(yaw=circle, roll=circle)
        self.nodes = self.space.points(poses)
        self._units = _units(self.space, poses)
        apart = self.space.difference(self.nodes[:, None], self.nodes) * self._units
        self._lengths = np.linalg.norm(apart, axis=-1) + 1e-9  # SciPy takes zero for no edge
        self._faults = np.full(self._lengths.shape, np.nan)  # NaN until a move is checked
        self._trust = min(TRUST, scene.coverage(views).min())

    def order(self) -> list[int]:
        """The views from the first, each followed by the nearest that is left."""
        order = [0]
        left = list(range(1, self._view_count))
        while left:
            nearest = int(self._lengths[order[-1], left].argmin())
            order.append(left.pop(nearest))
        return order

    def leg(self, start: int, end: int) -> Array:
        """(M, D) points from one view to another, with the corners as round as is safe."""
        corners = self._unwrapped(self._route(start, end))
        checks = max(int(self.distances(corners)[-1] / _CHECK_STEP), 4)
        line = self.resampled(corners, np.linspace(0, 1, _POINTS_PER_CHECK * checks + 1))
        fault = self._fault(line[::_POINTS_PER_CHECK])
        if fault >= _BLOCKED:
            warnings.warn(f"no free route joins views {start + 1} and {end + 1}", stacklevel=3)
        if len(corners) <= 2:
            return line
        for parts in _SMOOTHING_PARTS[:-1]:
            smooth = _smoothed(line, len(line) / parts)
            if self._fault(smooth[::_POINTS_PER_CHECK]) <= fault + _SMOOTHING_FAULT:
                return smooth
        return _smoothed(line, len(line) / _SMOOTHING_PARTS[-1])

    def distances(self, points: Array) -> Array:
        """(M,) how far along a line (M, D) each of its points is. They strictly increase."""
        steps = np.linalg.norm(np.diff(points, axis=0) * self._units, axis=1)
        return np.append(0, np.cumsum(steps + 1e-12))

    def resampled(self, points: Array, shares: Array) -> Array:
        """The points at these `shares` of a line's length."""
        distances = self.distances(points)
        wanted = shares * distances[-1]
        return np.column_stack([np.interp(wanted, distances, values) for values in points.T])

    def _route(self, start: int, end: int) -> list[int]:
        """The cheapest chain of nodes, by a lazy shortest path.

        Unchecked moves are taken to be faultless. The moves of the best route are then checked,
        and it is planned again, so that only moves on a front-running route are ever rendered.
        """
        best: tuple[float, list[int]] = np.inf, [start, end]
        for _ in range(_MOST_ROUTES):
            check_cancelled()
            hoped, towards = dijkstra(self._costs(), indices=end, return_predecessors=True)
            route = [start]
            while route[-1] != end:
                route.append(int(towards[route[-1]]))
            moves = list(itertools.pairwise(route))
            for move in moves:
                self._check_move(*move)
            costs = self._costs()
            best = min(best, (sum(costs[move] for move in moves), route))
            if best[0] <= _NEAR_ENOUGH * hoped[start]:
                break
        return best[1]

    def _costs(self) -> Array:
        faults = np.nan_to_num(self._faults)
        return self._lengths**_LENGTH_POWER + _MOVE_COST + _FAULT_COST * faults

    def _check_move(self, a: int, b: int) -> None:
        if np.isnan(self._faults[a, b]):
            shares = np.linspace(0, 1, int(self._lengths[a, b] / _CHECK_STEP) + 3)
            fault = self._fault(self.resampled(self._unwrapped([a, b]), shares))
            self._faults[a, b] = self._faults[b, a] = fault

    def _unwrapped(self, route: list[int]) -> Array:
        """A route's points, with each angle going the short way round."""
        steps = self.space.difference(self.nodes[route[1:]], self.nodes[route[:-1]])
        return np.cumsum([self.nodes[route[0]], *steps], axis=0)

    def _fault(self, points: Array) -> float:
        """How far the worst of a line's poses is from being trusted; large if it hits a surface."""
        cameras = self.space.cameras(points)
        if self._hits_surface(cameras.positions):
            return _BLOCKED
        return max(self._trust - float(self._scene.coverage(cameras).min()), 0.0)

    def _hits_surface(self, positions: Array) -> bool:
        """Look ahead along each step between `positions` (M, 3), and back."""
        gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        steps = np.flatnonzero(gaps > 1e-9 * np.abs(positions).max())
        if not len(steps):
            return False
        eyes = positions[np.append(steps, steps + 1)]
        targets = positions[np.append(steps + 1, steps)]
        up = self.space.axes @ _NEARLY_UP
        probes = Cameras.look_at(eyes, targets, up=up, fov=_PROBE_FOV, size=(3, 3))
        depth = np.median(solid_depth(self._scene.render(probes)), axis=(1, 2))
        return bool((depth < np.tile(gaps[steps], 2)).any())


def _units(space: PoseSpace, poses: Cameras) -> Array:
    """(D,) the length of each side of a space's unit box."""
    offsets = poses.positions - poses.positions.mean(axis=0)
    spread = np.linalg.norm(offsets, axis=1).mean() or 1
    units = []
    for name, (low, high) in space.ranges.items():
        if name == "zoom":
            units.append(np.log(high / low))
        elif name in ("x", "y", "z"):
            units.append((high - low) / spread)
        else:
            units.append((high - low) / np.degrees(1))
    return np.array(units)


def _smoothed(line: Array, width: float) -> Array:
    """A line (M, D) blurred over `width` points. An odd reflection keeps its ends in place."""
    margin = len(line) - 1
    padded = np.pad(line, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(padded, width, axis=0)[margin : margin + len(line)]
