"""The set of cameras that a search may use, as a unit box."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.geometry.up import estimate_up
from scene_search.protocols.views import check_size
from scene_search.support.errors import InputError

Range = tuple[float, float]

_REQUIRED = ("x", "y", "z", "yaw", "pitch")
_NEUTRAL = {"zoom": 1.0, "roll": 0.0}
_SEAMLESS_GAP = 90.0  # degrees: headings with no wider gap than this count as a full circle
# The camera at zero yaw, pitch and roll looks along the space's x with z up.
_AHEAD = np.array([[0.0, 0, -1], [-1, 0, 0], [0, 1, 0]])


@dataclass(frozen=True, eq=False)
class PoseSpace:
    """A box of positions and viewing angles, with one lens. `around` derives one from a capture.

    Strategies see it as the unit box: `cameras` and `points` map each way, and `periodic`
    marks the dimensions whose ends meet.

    Attributes:
        ranges: (low, high) by name. `x`, `y` and `z` are world units along `axes` from `origin`.
            `yaw` (to the left from x), `pitch` (upwards) and the optional `roll` (clockwise) are
            degrees. The optional `zoom` multiplies the focal length, in even steps of its log.
        origin: (3,) in the world.
        axes: (3, 3) with the space's x, y and z (up) as columns.
        fov: vertical field of view at zoom 1, in degrees.
        size: (width, height) of delivered pictures.
        resolution: candidates have that aspect, and at most this many pixels on the short side.
    """

    ranges: dict[str, Range]
    origin: Array = field(default_factory=lambda: np.zeros(3))
    axes: Array = field(default_factory=lambda: np.eye(3))
    fov: float = 50.0
    size: tuple[int, int] = (224, 224)
    resolution: int = 224

    def __post_init__(self) -> None:
        known = (*_REQUIRED, *_NEUTRAL)
        if not set(_REQUIRED) <= self.ranges.keys() <= set(known):
            raise InputError(f"a space has {', '.join(_REQUIRED)}, and optionally zoom and roll")
        ranges = {name: _range(name, self.ranges[name]) for name in known if name in self.ranges}
        object.__setattr__(self, "ranges", ranges)
        if not 0 < self.fov < 180:
            raise InputError(f"fov must lie between 0 and 180 degrees, not {self.fov}")
        Cameras(np.eye(4), self.resolution, self.size)  # checks both
        check_size(*self.size)

    @classmethod
    def around(
        cls,
        cameras: Cameras,
        *,
        up: ArrayLike | None = None,
        size: tuple[int, int] | None = None,
        fov: float | None = None,
        resolution: int = 224,
        **ranges: Range,
    ) -> PoseSpace:
        """The smallest level box that holds `cameras`, with the directions they face.

        Args:
            up: estimated from the cameras by default.
            size: the photos' size by default.
            fov: by default, the widest frame of that aspect that fits inside a typical photo.
            ranges: set a range or add a dimension, such as `zoom=(1, 3)`.
        """
        if not len(cameras):
            raise InputError("a pose space needs at least one camera")
        z = estimate_up(cameras) if up is None else unit(up)
        origin = cameras.positions.mean(axis=0)
        x = _long_axis(cameras, z)
        axes = np.stack([x, np.cross(z, x), z], axis=1)
        local = (cameras.positions - origin) @ axes
        yaw, pitch, roll = _angles(axes.T @ cameras.rotations).T
        spans = {n: (v.min(), v.max()) for n, v in zip("xyz", local.T, strict=True)}
        spans |= {"yaw": _arc(yaw), "pitch": (pitch.min(), pitch.max())}

        sideways = np.abs(np.sin(np.radians(roll)))[:, None] > 0.8
        sizes, tangents = (
            np.where(sideways, a[:, ::-1], a) for a in (cameras.size, cameras.size / cameras.focal)
        )
        typical = np.argsort(sizes[:, 0] / sizes[:, 1], kind="stable")[len(sizes) // 2]
        width, height = size or sizes[typical].tolist()
        if fov is None and min(width, height) > 0:
            fitted = np.minimum(tangents[:, 1], tangents[:, 0] * height / width)
            fov = float(np.degrees(2 * np.arctan(np.median(fitted) / 2)))
        fov = cls.fov if fov is None else fov
        return cls(spans | ranges, origin, axes, fov, (width, height), resolution)

    def with_ranges(self, **ranges: Range) -> PoseSpace:
        """A copy with ranges replaced or added: `space.with_ranges(pitch=(-10, 10))`."""
        return replace(self, ranges=self.ranges | ranges)

    def scaled(self, position: float = 1.0, angles: float = 1.0) -> PoseSpace:
        """A copy narrowed (below 1) or widened about its centre. Full circles stay whole."""
        factors = dict.fromkeys("xyz", position) | {"yaw": angles, "pitch": angles}
        ranges = {}
        for (name, factor), periodic in zip(factors.items(), self.periodic, strict=False):
            low, high = self.ranges[name]
            middle, half = (low + high) / 2, (high - low) / 2 * (1 if periodic else factor)
            limit = 90 if name == "pitch" else np.inf
            ranges[name] = max(middle - half, -limit), min(middle + half, limit)
        return self.with_ranges(**ranges)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.ranges)

    @property
    def dimension(self) -> int:
        return len(self.ranges)

    @property
    def periodic(self) -> Array:
        """(D,) bool: the angles that span a full circle."""
        return np.array([_is_angle(n) and b - a > 360 - 1e-9 for n, (a, b) in self.ranges.items()])

    @property
    def up(self) -> Array:
        return self.axes[:, 2]

    def sample(self, count: int, rng: np.random.Generator) -> Cameras:
        """Uniformly random cameras."""
        return self.cameras(rng.random((count, self.dimension)))

    def cameras(self, points: ArrayLike) -> Cameras:
        """The cameras at `points` (N, D) of the unit box, after `clip`."""
        low, span = self._box()
        return self._build(low + span * self.clip(points))

    def points(self, cameras: Cameras) -> Array:
        """(N, D) the nearest points of the unit box."""
        low, span = self._box()
        offsets = self._values(cameras) - low
        return self.clip(np.divide(offsets, span, np.full_like(offsets, 0.5), where=span > 0))

    def clip(self, points: ArrayLike) -> Array:
        """`points` (N, D) brought into the unit box: wrapped if periodic, otherwise clamped."""
        array = np.atleast_2d(np.asarray(points, float))
        if array.shape[1:] != (self.dimension,) or not np.isfinite(array).all():
            raise ValueError(f"expected finite points (N, {self.dimension}), not {array.shape}")
        return np.where(self.periodic, array % 1, array.clip(0, 1))

    def difference(self, to: ArrayLike, origin: ArrayLike) -> Array:
        """`to - origin` between points of the unit box, the short way round where it wraps."""
        step = np.subtract(to, origin, dtype=float)
        return np.where(self.periodic, (step + 0.5) % 1 - 0.5, step)

    def contains(self, cameras: Cameras) -> Array:
        """(N,) bool: whether each camera's pose and field of view belong to the space."""
        nearest = self.cameras(self.points(cameras))
        extent = self._box()[1][:3].max()
        slack = 1e-6 * extent + 1e-9 * np.abs(cameras.positions).max(initial=1e-3)
        return (
            (np.abs(nearest.positions - cameras.positions).max(axis=1) <= slack)
            & (np.abs(nearest.rotations - cameras.rotations).max(axis=(1, 2)) <= 1e-5)
            & (np.abs(nearest.fov - cameras.fov).max(axis=1) <= 0.01 * nearest.fov.max(axis=1))
        )

    def level(self, cameras: Cameras) -> Cameras:
        """`cameras` where they stand and facing as they do, but level and with the space's lens."""
        values = self._values(cameras)
        values[:, len(_REQUIRED) :] = 0
        return self._build(values)

    def zoom(self, cameras: Cameras) -> Array:
        """(N,) each camera's focal length, as a multiple of the space's."""
        return 2 * np.tan(np.radians(self.fov) / 2) * cameras.focal[:, 1] / cameras.size[:, 1]

    def aim(
        self, positions: Array, targets: Array, zoom: ArrayLike = 1.0, place: ArrayLike = (0.5, 0.5)
    ) -> Cameras:
        """Level cameras at `positions` (N, 3) that show `targets`, inside the space or not.

        Args:
            place: (2,) or (N, 2) where a target appears, as shares of the frame from its top left.
        """
        zooms = np.broadcast_to(zoom, len(positions))
        height = 2 * np.tan(np.radians(self.fov) / 2) / zooms[:, None]
        right, up = (np.subtract(place, 0.5) * (self.size[0] / self.size[1], -1) * height).T
        x, y, z = (unit(targets - positions) @ self.axes).T
        rise = z * np.sqrt((1 + right**2 + up**2) / (1 + up**2))
        pitch = np.clip(np.arcsin(rise.clip(-1, 1)) - np.arctan(up), -np.pi / 2, np.pi / 2)
        yaw = np.arctan2(y, x) + np.arctan2(right, np.cos(pitch) - up * np.sin(pitch))
        local = (positions - self.origin) @ self.axes
        values = np.column_stack([local, np.degrees(yaw), np.degrees(pitch), np.log(zooms)])
        return self._build(values, (*_REQUIRED, "zoom"))

    def holding(self, cameras: Cameras) -> PoseSpace:
        """A copy that reaches the places, directions and zoom of `cameras`, with room to turn."""
        yaw, pitch, _ = _angles(self.axes.T @ cameras.rotations).T
        yaw = np.append(yaw, np.linspace(*self.ranges["yaw"], 73))
        low, high = _arc((yaw + 180) % 360 - 180)
        (down, up), zooms = self.ranges["pitch"], self.zoom(cameras)
        places = zip("xyz", ((cameras.positions - self.origin) @ self.axes).T, strict=True)
        ranges = {n: (min(self.ranges[n][0], *v), max(self.ranges[n][1], *v)) for n, v in places}
        ranges["yaw"] = (low, high) if high - low == 360 else (low - 5, high + 5)
        ranges["pitch"] = max(min(down, pitch.min() - 5), -90), min(max(up, pitch.max() + 5), 90)
        if not np.allclose(zooms, 1):
            ranges["zoom"] = min(1, zooms.min()), max(1, 1.25 * zooms.max())
        return self.with_ranges(**ranges)

    def deliver(self, cameras: Cameras) -> Cameras:
        """The same shots at the delivered size."""
        return Cameras(cameras.poses, cameras.focal * self.size[1] / cameras.size[:, 1:], self.size)

    def to_dict(self) -> dict[str, Any]:
        """Plain data from which `from_dict` rebuilds the space."""
        return vars(self) | {"origin": self.origin.tolist(), "axes": self.axes.tolist()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> PoseSpace:
        arrays: dict[str, Any] = {name: np.array(data[name]) for name in ("origin", "axes")}
        arrays["size"] = tuple(data["size"])
        return cls(**data | arrays)

    def _box(self) -> tuple[Array, Array]:
        """The low corner and sides of the box of values, in which zoom is a logarithm."""
        low, high = np.array([np.log(r) if n == "zoom" else r for n, r in self.ranges.items()]).T
        return low, high - low

    def _values(self, cameras: Cameras) -> Array:
        yaw, pitch, roll = _angles(self.axes.T @ cameras.rotations).T
        x, y, z = ((cameras.positions - self.origin) @ self.axes).T
        zoom = np.log(self.zoom(cameras))
        values = {"x": x, "y": y, "z": z, "yaw": yaw, "pitch": pitch, "zoom": zoom, "roll": roll}
        for name in filter(_is_angle, self.names):  # the turn nearest to the range
            middle = sum(self.ranges[name]) / 2
            values[name] = middle + (values[name] - middle + 180) % 360 - 180
        return np.stack([values[name] for name in self.names], axis=1)

    def _build(self, values: Array, names: tuple[str, ...] = ()) -> Cameras:
        zeros = np.zeros(len(values))
        v = dict.fromkeys(_NEUTRAL, zeros) | dict(zip(names or self.names, values.T, strict=True))
        turns = np.stack([v["yaw"], -v["pitch"], v["roll"]], axis=1)
        rotations = self.axes @ Rotation.from_euler("ZYX", turns, degrees=True).as_matrix() @ _AHEAD
        positions = self.origin + values[:, :3] @ self.axes.T
        size = np.round(np.multiply(self.size, min(1, self.resolution / min(self.size))))
        focal = np.exp(v["zoom"]) * size[1] / (2 * np.tan(np.radians(self.fov) / 2))
        return Cameras(np.concatenate([rotations, positions[..., None]], 2), focal[:, None], size)


def _is_angle(name: str) -> bool:
    return name in ("yaw", "roll")


def _range(name: str, given: Range) -> Range:
    if np.shape(given) != (2,) or not np.isfinite(given).all() or given[0] > given[1]:
        raise InputError(f"{name} must be a finite range (low, high), not {given}")
    low, high = float(given[0]), float(given[1])
    if (name == "pitch" and max(-low, high) > 90) or (name == "zoom" and low <= 0):
        raise InputError(f"{name} cannot be {given}: pitch lies within ±90 and zoom is positive")
    return (low, min(high, low + 360)) if _is_angle(name) else (low, high)


def _angles(rotations: Array) -> Array:
    """(N, 3) yaw, pitch and roll in degrees of cameras' rotations in the space's axes."""
    turn = rotations @ _AHEAD.T  # columns: forward, left, up
    flat = np.hypot(turn[:, 0, 0], turn[:, 1, 0])
    vertical = flat < 1e-7  # looking straight up or down, where roll and yaw are one
    yaw = np.arctan2(turn[:, 1, 0], turn[:, 0, 0])
    yaw[vertical] = np.arctan2(-turn[vertical, 0, 1], turn[vertical, 1, 1])
    roll = np.where(vertical, 0, np.arctan2(turn[:, 2, 1], turn[:, 2, 2]))
    return np.degrees(np.stack([yaw, np.arctan2(turn[:, 2, 0], flat), roll], axis=1))


def _arc(headings: Array) -> Range:
    """The shortest arc that holds every heading, or the whole circle."""
    ordered = np.sort(headings)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if gaps.max() <= _SEAMLESS_GAP + 1e-6:
        return -180.0, 180.0
    low = ordered[(gaps.argmax() + 1) % len(ordered)]
    return low, low + max(360 - gaps.max(), 0)


def _long_axis(cameras: Cameras, up: Array) -> Array:
    """The level direction along which the cameras spread most, so that their box is tight."""
    flatten = np.eye(3) - np.outer(up, up)
    spread = (cameras.positions - cameras.positions.mean(axis=0)) @ flatten
    if np.abs(spread).max() <= 1e-9 * np.abs(cameras.positions).max():
        spread = cameras.rotations[0].T @ flatten * [[1], [0.5], [0.75]]
    axis = np.linalg.svd(spread, full_matrices=False)[2][0]
    return unit(axis @ flatten) * np.copysign(1, spread[np.abs(spread @ axis).argmax()] @ axis)
