"""The set of cameras that a search may use, as a unit box.

A camera has three forms here: a `Cameras` batch; its *values*, one for each range, in world units,
degrees and the logarithm of zoom; and its *point*, which is those values scaled to the unit box.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scene_search.geometry.angles import FULL_CIRCLE, angles_of, rotations_of, shortest_arc, wrapped
from scene_search.geometry.cameras import Array, Cameras, check_size, frame_extent, unit
from scene_search.geometry.up import estimate_up
from scene_search.support.errors import InputError

Range = tuple[float, float]

# The dimensions, in the order that they have in a point.
_REQUIRED = ("x", "y", "z", "yaw", "pitch")
_OPTIONAL = ("zoom", "roll")
_CIRCULAR = ("yaw", "roll")  # those that are periodic if they span 360 degrees

# Chosen by hand.
_SIDEWAYS_SINE = 0.8  # a photo counts as taken on its side if the sine of its roll is larger
_SPARE_DEGREES = 5  # the room that `extended_to` leaves to turn
_SPARE_ZOOM = 1.25  # and to zoom in further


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
        object.__setattr__(self, "ranges", _checked_ranges(self.ranges))
        if not 0 < self.fov < 180:
            raise InputError(f"fov must lie between 0 and 180 degrees, not {self.fov}")
        if not 0 < self.resolution < np.inf:
            raise InputError(f"resolution must be a positive number, not {self.resolution}")
        Cameras(np.eye(4), 1, self.size)  # refuses a size that no camera can have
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
        """Return the smallest level box that holds some cameras, with the directions they face.

        Args:
            cameras: those of a capture.
            up: (3,) the world's up; estimated from the cameras by default.
            size: (width, height) of delivered pictures; that of a typical photo by default.
            fov: the vertical field of view in degrees. By default, that of the widest frame of
                that aspect that fits inside a typical photo.
            resolution: the most pixels on a candidate's short side.
            ranges: set a range or add a dimension, such as `zoom=(1, 3)`.
        """
        if not len(cameras):
            raise InputError("a pose space needs at least one camera")
        z = estimate_up(cameras) if up is None else unit(up)
        x = _long_axis(cameras, z)
        axes = np.stack([x, np.cross(z, x), z], axis=1)
        origin = cameras.positions.mean(axis=0)

        coordinates = ((cameras.positions - origin) @ axes).T
        yaw, pitch, roll = angles_of(cameras.rotations, axes)
        spans = {name: (v.min(), v.max()) for name, v in zip("xyz", coordinates, strict=True)}
        spans["yaw"] = shortest_arc(yaw)
        spans["pitch"] = (pitch.min(), pitch.max())

        width, height = size or _typical_size(_upright(cameras.size, roll))
        if fov is None:
            fov = _fitting_fov(_upright(cameras.size / cameras.focal, roll), width, height)
        return cls(spans | ranges, origin, axes, fov, (width, height), resolution)

    def with_ranges(self, **ranges: Range) -> PoseSpace:
        """Return a copy with `ranges` replaced or added: `space.with_ranges(pitch=(-10, 10))`."""
        return replace(self, ranges=self.ranges | ranges)

    def scaled(self, position: float = 1.0, angles: float = 1.0) -> PoseSpace:
        """Return a copy that is narrowed or widened about its centre.

        Args:
            position: multiplies the ranges of x, y and z.
            angles: multiplies those of yaw and pitch. A full circle stays whole.
        """
        ranges = {name: _stretched(self.ranges[name], position) for name in "xyz"}
        yaw = self.ranges["yaw"]
        ranges["yaw"] = _stretched(yaw, 1 if _is_full_circle(yaw) else angles)
        lowest, highest = _stretched(self.ranges["pitch"], angles)
        ranges["pitch"] = (max(lowest, -90), min(highest, 90))
        return self.with_ranges(**ranges)

    def extended_to(self, cameras: Cameras) -> PoseSpace:
        """Return a copy that reaches the places, directions and zoom of `cameras`, and a bit more.

        If any of the cameras is zoomed, the zoom range becomes theirs, together with 1.
        """
        ranges = {}
        for name, coordinates in zip("xyz", self._local(cameras.positions).T, strict=True):
            low, high = self.ranges[name]
            ranges[name] = (min(low, coordinates.min()), max(high, coordinates.max()))

        yaw, pitch, _ = angles_of(cameras.rotations, self.axes)
        own_headings = np.linspace(*self.ranges["yaw"], 73)  # at most 5 degrees apart
        low, high = shortest_arc(wrapped(np.append(yaw, own_headings)))
        if high - low == 360:
            ranges["yaw"] = FULL_CIRCLE
        else:
            ranges["yaw"] = (low - _SPARE_DEGREES, high + _SPARE_DEGREES)

        low, high = self.ranges["pitch"]
        lowest = min(low, pitch.min() - _SPARE_DEGREES)
        highest = max(high, pitch.max() + _SPARE_DEGREES)
        ranges["pitch"] = (max(lowest, -90), min(highest, 90))

        zooms = self.zoom(cameras)
        if not np.allclose(zooms, 1):
            ranges["zoom"] = (min(1, zooms.min()), max(1, _SPARE_ZOOM * zooms.max()))
        return self.with_ranges(**ranges)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the D dimensions, in the order that they have in a point."""
        return tuple(self.ranges)

    @property
    def dimension(self) -> int:
        """The number of dimensions, D."""
        return len(self.ranges)

    @property
    def periodic(self) -> Array:
        """The (D,) booleans that mark the angles that span a full circle."""
        spans = self.ranges.items()
        return np.array([name in _CIRCULAR and _is_full_circle(span) for name, span in spans])

    @property
    def up(self) -> Array:
        """The (3,) direction in the world that the space takes as up."""
        return self.axes[:, 2]

    def sample(self, count: int, rng: np.random.Generator) -> Cameras:
        """Return `count` cameras at uniformly random points, drawn from `rng`."""
        return self.cameras(rng.random((count, self.dimension)))

    def cameras(self, points: ArrayLike) -> Cameras:
        """Return the cameras at `points` (N, D) of the unit box, after `clip`."""
        corner, sides = self._box_of_values()
        return self._cameras_of(corner + sides * self.clip(points), self.names)

    def points(self, cameras: Cameras) -> Array:
        """Return the (N, D) points of the unit box that are nearest to `cameras`."""
        corner, sides = self._box_of_values()
        offsets = self._values_of(cameras) - corner
        middles = np.full_like(offsets, 0.5)  # for the ranges that hold one value
        return self.clip(np.divide(offsets, sides, out=middles, where=sides > 0))

    def clip(self, points: ArrayLike) -> Array:
        """Return `points` (N, D) inside the unit box: wrapped where periodic, or else clamped."""
        array = np.atleast_2d(np.asarray(points, float))
        if array.shape[1:] != (self.dimension,):
            raise ValueError(f"points must have shape (N, {self.dimension}), not {array.shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"points must be finite, but hold {array[~np.isfinite(array)][0]}")
        return np.where(self.periodic, array % 1, array.clip(0, 1))

    def difference(self, to: ArrayLike, origin: ArrayLike) -> Array:
        """Return `to - origin` for points (..., D), the short way round where the box wraps."""
        step = np.subtract(to, origin, dtype=float)
        return np.where(self.periodic, (step + 0.5) % 1 - 0.5, step)

    def contains(self, cameras: Cameras) -> Array:
        """Return (N,) whether the pose and field of view of each of `cameras` are in the space."""
        nearest = self.cameras(self.points(cameras))
        position_error = np.abs(nearest.positions - cameras.positions).max(axis=1)
        rotation_error = np.abs(nearest.rotations - cameras.rotations).max(axis=(1, 2))
        fov_error = np.abs(nearest.fov - cameras.fov).max(axis=1)

        # The tolerances allow for rounding: of floats, and of a candidate's size to whole pixels.
        _, sides = self._box_of_values()
        slack = 1e-6 * sides[:3].max() + 1e-9 * np.abs(cameras.positions).max(initial=1e-3)
        same_lens = fov_error <= 0.01 * nearest.fov.max(axis=1)
        return (position_error <= slack) & (rotation_error <= 1e-5) & same_lens

    def level(self, cameras: Cameras) -> Cameras:
        """Return `cameras` with their places and directions, but no roll and the space's lens."""
        values = self._values_of(cameras)
        return self._cameras_of(values[:, : len(_REQUIRED)], _REQUIRED)

    def zoom(self, cameras: Cameras) -> Array:
        """Return the (N,) focal lengths of `cameras`, as multiples of the space's."""
        return frame_extent(self.fov) * cameras.focal[:, 1] / cameras.size[:, 1]

    def aim(
        self, positions: Array, targets: Array, zoom: ArrayLike = 1.0, place: ArrayLike = (0.5, 0.5)
    ) -> Cameras:
        """Return level cameras that show points at given places in the frame.

        The cameras have the space's lens, but may lie outside its ranges.

        Args:
            positions: (N, 3) where the cameras stand.
            targets: (N, 3) or (3,) the points that they show.
            zoom: (N,) or one for all.
            place: (N, 2) or (2,) where a target appears, as shares of the frame from its top left.
        """
        zooms = np.broadcast_to(zoom, len(positions))
        frame_height = frame_extent(self.fov) / zooms[:, None]
        aspect = self.size[0] / self.size[1]
        right, up = (np.subtract(place, 0.5) * (aspect, -1) * frame_height).T
        yaw, pitch = _angles_to_show(unit(targets - positions) @ self.axes, right, up)
        values = np.column_stack([self._local(positions), yaw, pitch, np.log(zooms)])
        return self._cameras_of(values, (*_REQUIRED, "zoom"))

    def deliver(self, cameras: Cameras) -> Cameras:
        """Return `cameras` at the delivered size, with the same vertical field of view."""
        focal = cameras.focal * self.size[1] / cameras.size[:, 1:]
        return Cameras(cameras.poses, focal, self.size)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data from which `from_dict` rebuilds the space."""
        return vars(self) | {"origin": self.origin.tolist(), "axes": self.axes.tolist()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> PoseSpace:
        """Rebuild a space from the `data` that `to_dict` gave."""
        arguments = dict(data)
        arguments["origin"] = np.array(data["origin"])
        arguments["axes"] = np.array(data["axes"])
        arguments["size"] = tuple(data["size"])
        return cls(**arguments)

    def _local(self, positions: Array) -> Array:
        """Return the (N, 3) x, y and z in the space of `positions` in the world."""
        return (positions - self.origin) @ self.axes

    def _box_of_values(self) -> tuple[Array, Array]:
        """Return the (D,) low corner and the (D,) sides of the box of values."""
        spans = [np.log(span) if name == "zoom" else span for name, span in self.ranges.items()]
        low, high = np.array(spans).T
        return low, high - low

    def _values_of(self, cameras: Cameras) -> Array:
        """Return the (N, D) values of cameras, which may lie outside the ranges."""
        x, y, z = self._local(cameras.positions).T
        yaw, pitch, roll = angles_of(cameras.rotations, self.axes)
        zoom = np.log(self.zoom(cameras))
        values = {"x": x, "y": y, "z": z, "yaw": yaw, "pitch": pitch, "zoom": zoom, "roll": roll}
        for name in _CIRCULAR:
            if name in self.ranges:  # add the whole turns that bring it nearest to the range
                middle = sum(self.ranges[name]) / 2
                values[name] = middle + (values[name] - middle + 180) % 360 - 180
        return np.stack([values[name] for name in self.names], axis=1)

    def _cameras_of(self, values: Array, names: tuple[str, ...]) -> Cameras:
        """Return candidate-sized cameras with `values` (N, len(names)). Absent values are zero."""
        named = dict.fromkeys(_OPTIONAL, np.zeros(len(values)))
        named.update(zip(names, values.T, strict=True))
        rotations = rotations_of(named["yaw"], named["pitch"], named["roll"], self.axes)
        positions = self.origin + values[:, :3] @ self.axes.T
        poses = np.concatenate([rotations, positions[..., None]], axis=2)

        shrink = min(1, self.resolution / min(self.size))
        size = np.round(np.multiply(self.size, shrink))
        focal = np.exp(named["zoom"]) * size[1] / frame_extent(self.fov)
        return Cameras(poses, focal[:, None], size)


def _checked_ranges(ranges: dict[str, Range]) -> dict[str, Range]:
    """Return a space's ranges as floats and in the order of its dimensions, or raise InputError."""
    known = _REQUIRED + _OPTIONAL
    for name in ranges:
        if name not in known:
            raise InputError(f"a space has no range {name!r}; choose from {', '.join(known)}")
    for name in _REQUIRED:
        if name not in ranges:
            raise InputError(f"a space needs {', '.join(_REQUIRED)}, and {name} is missing")
    return {name: _checked_range(name, ranges[name]) for name in known if name in ranges}


def _checked_range(name: str, span: Range) -> Range:
    if np.shape(span) != (2,) or not np.isfinite(span).all() or span[0] > span[1]:
        raise InputError(f"{name} must be a finite range (low, high), not {span}")
    low, high = map(float, span)
    if name == "pitch" and (low < -90 or high > 90):
        raise InputError(f"pitch must lie within ±90 degrees, not {span}")
    if name == "zoom" and low <= 0:
        raise InputError(f"zoom must be positive, not {span}")
    if name in _CIRCULAR:
        high = min(high, low + 360)
    return low, high


def _is_full_circle(span: Range) -> bool:
    low, high = span
    return high - low > 360 - 1e-9


def _stretched(span: Range, factor: float) -> Range:
    low, high = span
    middle = (low + high) / 2
    half = (high - low) / 2 * factor
    return middle - half, middle + half


def _angles_to_show(directions: Array, right: Array, up: Array) -> tuple[Array, Array]:
    """Return the yaw and pitch at which level cameras show directions at given image points.

    Under a pitch p, the ray through the image point (right, up) at unit depth rises by
    sin p + up cos p, which is √(1 + up²) sin(p + atan up). Setting that, over the ray's length, to
    the direction's rise gives p. The yaw is then the direction's heading, plus the angle by which
    that ray lies to the right of the camera's own heading.

    Args:
        directions: (N, 3) unit vectors in the space's axes.
        right: (N,) the image points' offsets from the middle, at unit depth.
        up: (N,) likewise.
    """
    x, y, z = directions.T
    sine = z * np.sqrt((1 + right**2 + up**2) / (1 + up**2))
    pitch = np.clip(np.arcsin(sine.clip(-1, 1)) - np.arctan(up), -np.pi / 2, np.pi / 2)
    yaw = np.arctan2(y, x) + np.arctan2(right, np.cos(pitch) - up * np.sin(pitch))
    return np.degrees(yaw), np.degrees(pitch)


def _long_axis(cameras: Cameras, up: Array) -> Array:
    """Return the level direction along which the cameras spread most, so that their box is tight.

    It is the first principal component of their positions seen from above, and points towards the
    camera that is farthest along it.
    """
    flatten = np.eye(3) - np.outer(up, up)
    spread = (cameras.positions - cameras.positions.mean(axis=0)) @ flatten
    if np.abs(spread).max() <= 1e-9 * np.abs(cameras.positions).max():
        # They stand on one spot. The first one's axes stand in, unequally so that none tie.
        spread = cameras.rotations[0].T @ flatten * [[1], [0.5], [0.75]]
    axis = np.linalg.svd(spread, full_matrices=False).Vh[0]
    farthest = spread[np.abs(spread @ axis).argmax()]
    return unit(axis @ flatten) * np.copysign(1, farthest @ axis)


def _upright(pairs: Array, roll: Array) -> Array:
    """Return (N, 2) widths and heights, swapped for the photos that were taken on their side."""
    sideways = np.abs(np.sin(np.radians(roll))) > _SIDEWAYS_SINE
    return np.where(sideways[:, None], pairs[:, ::-1], pairs)


def _typical_size(sizes: Array) -> list[int]:
    """Return the one of `sizes` (N, 2) that has the median aspect."""
    by_aspect = np.argsort(sizes[:, 0] / sizes[:, 1], kind="stable")
    return sizes[by_aspect[len(sizes) // 2]].tolist()


def _fitting_fov(frames: Array, width: int, height: int) -> float:
    """Return the vertical field of view of the largest frame of an aspect inside the median photo.

    Args:
        frames: (N, 2) the photos' widths and heights at unit depth.
        width: of the frame to fit.
        height: likewise.
    """
    if not min(width, height) > 0:
        return PoseSpace.fov  # the space will refuse the size
    heights = np.minimum(frames[:, 1], frames[:, 0] * height / width)
    return float(np.degrees(2 * np.arctan(np.median(heights) / 2)))
