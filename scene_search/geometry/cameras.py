"""A batch of cameras: the one camera type that every part of the toolkit exchanges."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scene_search.geometry import lens
from scene_search.support.errors import InputError

Array = NDArray[Any]

MAX_SIDE = 32_768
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
        given = np.asarray(poses, float)
        if given.ndim not in (2, 3) or given.shape[-2:] not in ((4, 4), (3, 4)):
            raise InputError(f"poses must have shape (N, 4, 4), not {given.shape}")
        rows = given[..., :3, :].reshape(-1, 3, 4)
        n = len(rows)
        self.poses: Array = _column("poses", np.insert(rows, 3, (0, 0, 0, 1), axis=1), (n, 4, 4))
        self.focal: Array = _column("focal", focal, (n, 2))
        pixels = _column("size", size, (n, 2))
        if ((pixels < 1) | (pixels > MAX_SIDE) | (pixels % 1 != 0)).any():
            raise InputError(f"width and height must be whole numbers from 1 to {MAX_SIDE}")
        if (self.focal <= 0).any():
            raise InputError("focal lengths must be positive")
        self.size: Array = _column("size", pixels, (n, 2), int)
        centre = pixels / 2 if principal is None else principal
        self.principal: Array = _column("principal", centre, (n, 2))
        self.distortion: Array = _column("distortion", distortion, (n, 6))
        self.fisheye: Array = _column("fisheye", fisheye, (n,), bool)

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
        """Level cameras at `positions` (N, 3) that face `targets`; `fov` is vertical degrees."""
        origins, ends = np.broadcast_arrays(np.atleast_2d(positions), np.atleast_2d(targets))
        back = unit(origins - ends)
        right = np.cross(np.asarray(up, float), back)
        if not (np.linalg.norm(right, axis=-1) > 1e-12).all():
            raise InputError("a target lies at its camera, or straight above or below it")
        right = unit(right)
        poses = np.stack([right, np.cross(back, right), back, origins], axis=-1)
        return cls(poses, size[1] / (2 * np.tan(np.radians(fov) / 2)), size)

    @classmethod
    def empty(cls) -> Cameras:
        """Return a batch of no cameras."""
        return cls(np.empty((0, 4, 4)), 1, (1, 1))

    @classmethod
    def concatenate(cls, batches: Sequence[Cameras]) -> Cameras:
        """The cameras of several batches, in order."""
        return cls(*(np.concatenate([getattr(b, name) for b in batches]) for name in _FIELDS))

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, index: int | slice | ArrayLike) -> Cameras:
        key: Any = index if isinstance(index, slice) else np.atleast_1d(index)
        if isinstance(key, np.ndarray) and key.size == 0:
            key = slice(0)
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
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in _FIELDS}

    def replace(self, **changes: ArrayLike) -> Cameras:
        """A copy with some of the constructor's arguments changed."""
        return Cameras(**{**self.arrays(), **changes})

    @property
    def positions(self) -> Array:
        """(N, 3) camera centres."""
        return self.poses[:, :3, 3]

    @property
    def rotations(self) -> Array:
        """(N, 3, 3) with columns right, up and back."""
        return self.poses[:, :3, :3]

    @property
    def forward(self) -> Array:
        """(N, 3) viewing directions."""
        return -self.poses[:, :3, 2]

    @property
    def fov(self) -> Array:
        """(N, 2) horizontal and vertical fields of view in degrees, ignoring distortion."""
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
        """The same pictures at another (width, height); another aspect stretches them."""
        scale = np.asarray(size) / self.size
        return self.replace(size=size, focal=self.focal * scale, principal=self.principal * scale)

    def rows(self, band: slice) -> Cameras:
        """The cameras that see only rows `band.start` to `band.stop` of these pictures."""
        size = self.size * (1, 0) + (0, band.stop - band.start)
        return self.replace(size=size, principal=self.principal - (0, band.start))

    def directions(self, pixels: ArrayLike) -> Array:
        """(N, P, 3) world directions through `pixels`, (P, 2) or (N, P, 2) as x, y.

        They have unit z-depth, so `position + depth * direction` is the point seen.
        """
        plane = (np.asarray(pixels, float) - self.principal[:, None]) / self.focal[:, None]
        if not self.pinhole:
            plane = lens.undistort(plane, self.distortion, self.fisheye)
        to_world = self.rotations.transpose(0, 2, 1)
        return (plane * (1, -1)) @ to_world[:, :2] - to_world[:, None, 2]

    def rays(self) -> Array:
        """(N, H, W, 3) `directions` through every pixel centre."""
        height, width = self.shape
        pixels = np.mgrid[:height, :width][::-1].reshape(2, -1).T + 0.5
        return self.directions(pixels).reshape(len(self), height, width, 3)

    def project(self, points: ArrayLike) -> tuple[Array, Array]:
        """Pixels (N, P, 2) and z-depths (N, P) of world `points`, (P, 3) or (N, P, 3).

        Points behind a camera, or where its lens model folds back on itself, get NaN pixels.
        """
        local = (np.asarray(points, float) - self.positions[:, None]) @ self.rotations
        depth = -local[..., 2]
        plane = local[..., :2] * (1, -1) / np.where(depth > 0, depth, np.nan)[..., None]
        if not self.pinhole:
            plane = lens.distort(plane, self.distortion, self.fisheye)
        return plane * self.focal[:, None] + self.principal[:, None], depth


def unit(vectors: ArrayLike) -> Array:
    """`vectors` (..., 3) scaled to length one; zero vectors stay zero."""
    array = np.asarray(vectors, float)
    return array / np.maximum(np.linalg.norm(array, axis=-1, keepdims=True), 1e-300)


def spread_out(cameras: Cameras, count: int) -> Array:
    """The indices, in order, of up to `count` cameras that differ most in place and direction."""
    if len(cameras) <= count:
        return np.arange(len(cameras))
    positions = cameras.positions - cameras.positions.mean(axis=0)
    size = np.linalg.norm(positions, axis=1).mean() or 1
    features = np.hstack([positions / size, cameras.forward])
    gaps, chosen = np.full(len(cameras), np.inf), []
    for _ in range(count):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.square(features - features[chosen[-1]]).sum(axis=1))
        gaps[chosen[-1]] = -1
    return np.sort(np.array(chosen, int))


def _column(name: str, value: ArrayLike, shape: tuple[int, ...], dtype: type = float) -> Array:
    try:
        column: Array = np.broadcast_to(np.asarray(value, dtype), shape).copy()
    except ValueError:
        raise InputError(f"{name} must have shape {shape}, not {np.shape(value)}") from None
    if not np.isfinite(column).all():
        raise InputError(f"{name} must be finite")
    column.flags.writeable = False
    return column
