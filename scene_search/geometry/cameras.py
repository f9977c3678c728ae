"""A batch of cameras: the one camera type that every part of the toolkit exchanges."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scene_search.geometry import lens
from scene_search.support.errors import InputError

Array = NDArray[Any]

# Limits chosen by hand, so that a mistyped size is refused before it fills the memory.
MAX_SIDE = 32_768
MAX_PIXELS = 100_000_000

_FIELDS = ("poses", "focal", "size", "principal", "distortion", "fisheye")


class Cameras:
    """N immutable cameras. Indexing, even by one integer, gives another batch.

    Poses are OpenGL camera-to-world matrices: x right, y up, looking along -z. Pixel (0, 0)
    is the image's top left corner, so pixel centres lie at +0.5. Every argument but `poses`
    may be given once for the whole batch.

    Args:
        poses: (N, 4, 4) or (4, 4); the last row may be left out.
        focal: (N, 2) fx, fy in pixels.
        size: (N, 2) width, height.
        principal: (N, 2) cx, cy; the image centre by default.
        distortion: (N, 6) k1, k2, k3, k4, p1, p2.
        fisheye: (N,) whether k1..k4 describe an equidistant fisheye.
    """

    def __init__(
        self,
        poses: ArrayLike,
        focal: ArrayLike,
        size: ArrayLike,
        principal: ArrayLike | None = None,
        distortion: ArrayLike = 0.0,
        fisheye: ArrayLike = False,
    ) -> None:
        matrices = _as_4x4(poses)
        n = len(matrices)
        self.poses: Array = _frozen("poses", matrices, (n, 4, 4))
        self.focal: Array = _frozen("focal", focal, (n, 2))
        sides = _frozen("size", size, (n, 2))
        _check_sides(sides)
        if (self.focal <= 0).any():
            raise InputError(f"focal lengths must be positive, not {self.focal.min():g}")
        self.size: Array = _frozen("size", sides, (n, 2), int)
        if principal is None:
            principal = sides / 2
        self.principal: Array = _frozen("principal", principal, (n, 2))
        self.distortion: Array = _frozen("distortion", distortion, (n, 6))
        self.fisheye: Array = _frozen("fisheye", fisheye, (n,), bool)

    @classmethod
    def look_at(
        cls,
        positions: ArrayLike,
        targets: ArrayLike,
        *,
        up: ArrayLike = (0, 0, 1),
        fov: float = 50.0,
        size: tuple[int, int] = (224, 224),
    ) -> Cameras:
        """Return level pinhole cameras that face some points.

        Args:
            positions: (N, 3) or (3,) where the cameras stand.
            targets: (N, 3) or (3,) what each has in mid frame.
            up: (3,) the world's up.
            fov: the vertical field of view, in degrees.
            size: (width, height).
        """
        origins, ends = np.broadcast_arrays(np.atleast_2d(positions), np.atleast_2d(targets))
        back = unit(origins - ends)
        right = np.cross(np.asarray(up, float), back)
        if not (np.linalg.norm(right, axis=-1) > 1e-12).all():
            raise InputError("a target lies at its camera, or straight above or below it")
        right = unit(right)
        poses = np.stack([right, np.cross(back, right), back, origins], axis=-1)
        return cls(poses, size[1] / frame_extent(fov), size)

    @classmethod
    def empty(cls) -> Cameras:
        """Return a batch of no cameras."""
        return cls(np.empty((0, 4, 4)), 1, (1, 1))

    @classmethod
    def concatenate(cls, batches: Sequence[Cameras]) -> Cameras:
        """Return the cameras of several `batches` as one batch, in order."""
        joined = {name: np.concatenate([getattr(b, name) for b in batches]) for name in _FIELDS}
        return cls(**joined)

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, index: int | slice | ArrayLike) -> Cameras:
        key: Any = index if isinstance(index, slice) else np.atleast_1d(index)
        if isinstance(key, np.ndarray) and key.size == 0:
            key = slice(0)  # an empty list becomes floats, which cannot index
        part = object.__new__(Cameras)  # already validated
        for name, column in self.arrays().items():
            rows = column[key]
            rows.flags.writeable = False
            setattr(part, name, rows)
        return part

    def __iter__(self) -> Iterator[Cameras]:
        return (self[i] for i in range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cameras) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in _FIELDS
        )

    def __repr__(self) -> str:
        sizes = ", ".join(f"{w}x{h}" for w, h in np.unique(self.size, axis=0)[:3])
        return f"<{len(self)} cameras, {sizes}>"

    def batches(self, size: int) -> list[Cameras]:
        """Split these cameras, in order, into batches of at most `size`."""
        return [self[first : first + size] for first in range(0, len(self), size)]

    def arrays(self) -> dict[str, Array]:
        """Return the constructor's arguments, by name."""
        return {name: getattr(self, name) for name in _FIELDS}

    def replace(self, **changes: ArrayLike) -> Cameras:
        """Return a copy with `changes` to some of the constructor's arguments."""
        return Cameras(**{**self.arrays(), **changes})

    @property
    def positions(self) -> Array:
        """The (N, 3) camera centres."""
        return self.poses[:, :3, 3]

    @property
    def rotations(self) -> Array:
        """The (N, 3, 3) rotations, whose columns point right, up and back."""
        return self.poses[:, :3, :3]

    @property
    def forward(self) -> Array:
        """The (N, 3) viewing directions."""
        return -self.poses[:, :3, 2]

    @property
    def fov(self) -> Array:
        """The (N, 2) horizontal and vertical fields of view in degrees, ignoring distortion."""
        return np.degrees(2 * np.arctan(self.size / (2 * self.focal)))

    @property
    def pinhole(self) -> bool:
        """Whether every camera is free of distortion."""
        return not (self.distortion.any() or self.fisheye.any())

    @property
    def shape(self) -> tuple[int, int]:
        """The (height, width) that the batch shares. Raises InputError if sizes differ."""
        if not len(self):
            return 0, 0
        if (self.size != self.size[0]).any():
            raise InputError(f"{self} differ in size: take one at a time, or use resized()")
        return int(self.size[0, 1]), int(self.size[0, 0])

    def resized(self, size: ArrayLike) -> Cameras:
        """Return cameras for the same pictures at `size` (width, height), stretched if need be."""
        scale = np.asarray(size) / self.size
        return self.replace(size=size, focal=self.focal * scale, principal=self.principal * scale)

    def rows(self, band: slice) -> Cameras:
        """Return cameras that see only rows `band.start` to `band.stop` of these pictures."""
        size = self.size * (1, 0) + (0, band.stop - band.start)
        return self.replace(size=size, principal=self.principal - (0, band.start))

    def directions(self, pixels: ArrayLike) -> Array:
        """Return the (N, P, 3) world directions of the rays through some pixels.

        They have unit z-depth, so `position + depth * direction` is the point seen.

        Args:
            pixels: (P, 2) or (N, P, 2) as x, y.
        """
        plane = (np.asarray(pixels, float) - self.principal[:, None]) / self.focal[:, None]
        if not self.pinhole:
            plane = lens.undistort(plane, self.distortion, self.fisheye)
        to_world = self.rotations.transpose(0, 2, 1)
        right_and_up = plane * (1, -1)
        return right_and_up @ to_world[:, :2] - to_world[:, None, 2]

    def rays(self) -> Array:
        """Return the (N, H, W, 3) `directions` through every pixel centre."""
        height, width = self.shape
        pixels = pixel_centres(slice(0, height), width)
        return self.directions(pixels).reshape(len(self), height, width, 3)

    def project(self, points: ArrayLike) -> tuple[Array, Array]:
        """Return the pixels (N, P, 2) and z-depths (N, P) of some points.

        Points behind a camera, or where its lens model folds back on itself, get NaN pixels.

        Args:
            points: (P, 3) or (N, P, 3) in the world.
        """
        local = (np.asarray(points, float) - self.positions[:, None]) @ self.rotations
        depth = -local[..., 2]
        depth_if_ahead = np.where(depth > 0, depth, np.nan)
        plane = local[..., :2] * (1, -1) / depth_if_ahead[..., None]
        if not self.pinhole:
            plane = lens.distort(plane, self.distortion, self.fisheye)
        return plane * self.focal[:, None] + self.principal[:, None], depth


def check_size(width: int, height: int) -> None:
    """Raise InputError if a view of `width` by `height` pixels is too large to render."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}x{height} is over the limit of {MAX_PIXELS:,} pixels")


def frame_extent(fov: float | Array) -> Any:
    """Return what a field of view of `fov` degrees spans at unit depth: size over focal length."""
    return 2 * np.tan(np.radians(fov) / 2)


def pixel_centres(rows: slice, width: int) -> Array:
    """Return the (P, 2) x, y of each pixel's centre in some `rows` of this `width`, row by row."""
    y_and_x = np.mgrid[rows, :width]
    return y_and_x[::-1].reshape(2, -1).T + 0.5


def unit(vectors: ArrayLike) -> Array:
    """Return `vectors` (..., 3) scaled to length one. Zero vectors stay zero."""
    array = np.asarray(vectors, float)
    return array / np.maximum(np.linalg.norm(array, axis=-1, keepdims=True), 1e-300)


def spread_out(cameras: Cameras, count: int) -> Array:
    """Return the ascending indices of the cameras that differ most in place and direction.

    This is farthest-point sampling, from the first camera. Positions are measured in the cameras'
    mean distance from their centre, so that they weigh about as much as directions.

    Args:
        cameras: those to choose from.
        count: how many to choose, at most.
    """
    if len(cameras) <= count:
        return np.arange(len(cameras))
    positions = cameras.positions - cameras.positions.mean(axis=0)
    radius = np.linalg.norm(positions, axis=1).mean() or 1
    features = np.hstack([positions / radius, cameras.forward])
    gaps = np.full(len(cameras), np.inf)  # squared, to the nearest camera that has been chosen
    chosen = []
    for _ in range(count):
        farthest = int(gaps.argmax())
        chosen.append(farthest)
        gaps = np.minimum(gaps, np.square(features - features[farthest]).sum(axis=1))
        gaps[farthest] = -1  # below its duplicates, so that it is not chosen twice
    return np.sort(np.array(chosen, int))


def _as_4x4(poses: ArrayLike) -> Array:
    """Return one or more poses as (N, 4, 4), with 0, 0, 0, 1 as the last row."""
    array = np.asarray(poses, float)
    if array.ndim not in (2, 3) or array.shape[-2:] not in ((4, 4), (3, 4)):
        raise InputError(f"poses must have shape (N, 4, 4), not {array.shape}")
    top_rows = array[..., :3, :].reshape(-1, 3, 4)
    return np.insert(top_rows, 3, (0, 0, 0, 1), axis=1)


def _check_sides(sides: Array) -> None:
    wrong = (sides < 1) | (sides > MAX_SIDE) | (sides % 1 != 0)
    if wrong.any():
        raise InputError(
            f"width and height must be whole numbers from 1 to {MAX_SIDE}, not {sides[wrong][0]:g}"
        )


def _frozen(name: str, value: ArrayLike, shape: tuple[int, ...], dtype: type = float) -> Array:
    """Return the argument called `name` as a finite, read-only array, broadcast to `shape`."""
    try:
        array: Array = np.broadcast_to(np.asarray(value, dtype), shape).copy()
    except ValueError:
        raise InputError(f"{name} must have shape {shape}, not {np.shape(value)}") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}")
    array.flags.writeable = False
    return array
