"""The kernel that looks up a view's pixels in several photos and blends what it finds."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nerf.fitting.rays import between, look
from nerf.kernels.simd import address, kernel, lane, load4, offset, step, store, sum3, vector
from scene_search.geometry.cameras import Array, Cameras

_KNOTS = 49
_HIDDEN = 0.04  # a photo's weight fades out from this share of depth behind what it shows
_f = np.float32


class Sources(NamedTuple):
    """K photos, packed for the kernel.

    Attributes:
        poses: (K, 6, 4) position; right, down and forward; the corner and inverse size of the
            undistorted image plane; and the stored photo's focal length.
        lenses: (K, knots, knots, 4) from that plane to fractions of the image.
        layout: (K, 2, 3) start, width and height in `pixels`, and in `depths`.
    """

    poses: Array
    lenses: Array
    layout: Array
    pixels: Array
    depths: Array

    @classmethod
    def pack(cls, cameras: Cameras, images: list[Array], depths: list[Array]) -> Sources:
        """From RGBA images and depth maps of any size."""
        plain = cameras.replace(poses=np.tile(np.diag([1, -1, -1, 1]), (len(cameras), 1, 1)))
        grid = np.mgrid[0 : 1 : _KNOTS * 1j, 0 : 1 : _KNOTS * 1j][::-1].reshape(2, -1).T
        border = grid[((grid == 0) | (grid == 1)).any(axis=1)]
        rim = plain.directions(border * cameras.size[:, None])[..., :2].clip(-3, 3)
        low, size = rim.min(axis=1), np.ptp(rim, axis=1)
        plane = np.insert(low[:, None] + grid * size[:, None], 2, 1, axis=2)
        lenses = np.zeros((len(cameras), _KNOTS**2, 4), _f)
        lenses[..., :2] = np.nan_to_num(plain.project(plane)[0] / cameras.size[:, None], nan=-9)
        poses = np.zeros((len(cameras), 6, 4), _f)
        poses[:, 0, :3] = cameras.positions
        poses[:, 1:4, :3] = (cameras.rotations * (1, -1, -1)).transpose(0, 2, 1)
        poses[:, 4], poses[:, 5, 0] = np.hstack([low, 1 / size]), cameras.focal[:, 0]
        layout = np.zeros((len(cameras), 2, 3), np.int64)
        for k, arrays in enumerate((images, depths)):
            layout[:, k, 1:] = [array.shape[1::-1] for array in arrays]
            layout[1:, k, 0] = np.cumsum([array.size for array in arrays[:-1]])
        flat = (np.concatenate([array.ravel() for array in arrays]) for arrays in (images, depths))
        return cls(poses, lenses, layout, *flat)


def preference(angle2: Any, resolution: Any) -> Any:
    """How much a photo counts, by its squared angle to the view and its pixels per view pixel."""
    closeness = _f(0.04) / (angle2 + _f(0.0025))
    return closeness * np.sqrt(closeness) * np.minimum(resolution, _f(1)) ** 2


_preference = step(preference)


@step
def _cubic(t: float) -> Any:
    """Catmull-Rom weights of four pixels, for a point `t` past the second."""
    cubed = vector((-0.5, 1.5, -1.5, 0.5)) * t + vector((1, -2.5, 2, -0.5))
    return (cubed * t + vector((-0.5, 0, 0.5, 0))) * t + vector((0, 1, 0, 0))


@step
def _read(image: Any, width: int, height: int, x: float, y: float) -> Any:
    """RGBA from 0 to 1 at a pixel position, bicubic."""
    column, row = int(x + _f(0.5)) - 1, int(y + _f(0.5)) - 1
    u, v = x - _f(0.5) - _f(column), y - _f(0.5) - _f(row)
    across, down = _cubic(u), _cubic(v)
    total = vector((0, 0, 0, 0))
    for j in range(4):
        line = offset(image, 4 * width * min(max(row + j - 1, 0), height - 1))
        for i in range(4):
            at = offset(line, 4 * min(max(column + i - 1, 0), width - 1))
            total = total + vector((at[0], at[1], at[2], at[3])) * (lane(across, i) * lane(down, j))
    return total * (1 / 255)


@step
def _visible(depths: Any, width: int, height: int, u: float, v: float, z: float) -> Any:
    """From 0 to 1: whether a point at depth z shows at (u, v), softened over four pixels."""
    x, y = max(u * _f(width) - _f(0.5), _f(0)), max(v * _f(height) - _f(0.5), _f(0))
    left, top = int(x), int(y)
    right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
    above, below = offset(depths, top * width), offset(depths, bottom * width)
    shown = vector((above[left], above[right], below[left], below[right]))
    seen = min(max(2 - (z - shown) / (_f(_HIDDEN) * z), 0.0), 1.0)
    x, y = x - _f(left), y - _f(top)
    seen = seen * vector((1 - x, x, 1 - x, x)) * vector((1 - y, 1 - y, y, y))
    return (sum3(seen) + lane(seen, 3)) ** 2


@step
def _sample(sources: Sources, k: int, point: Any, ray: Any, pixel: float) -> Any:
    """Photo k's colour at a point, its weight, and its pixels per `pixel` of length there."""
    pose, layout = offset(address(sources.poses), 24 * k), offset(address(sources.layout), 6 * k)
    towards = point - load4(pose, 0)
    z, nothing = sum3(towards * load4(pose, 12)), (vector((0, 0, 0, 0)), _f(0), _f(0))
    u = (sum3(towards * load4(pose, 4)) / z - pose[16]) * pose[18]
    v = (sum3(towards * load4(pose, 8)) / z - pose[17]) * pose[19]
    if not (z > 0 and 0 < u < 1 and 0 < v < 1):
        return nothing
    place = between(offset(address(sources.lenses), 4 * _KNOTS**2 * k), _KNOTS, u, v)
    u, v = lane(place, 0), lane(place, 1)
    if not (0 < u < 1 and 0 < v < 1):
        return nothing
    visible = _visible(offset(address(sources.depths), layout[3]), layout[4], layout[5], u, v, z)
    if visible <= 0:
        return nothing
    image = offset(address(sources.pixels), layout[0])
    color = _read(image, layout[1], layout[2], u * _f(layout[1]), v * _f(layout[2]))
    solid = max(_f(20) * lane(color, 3) - _f(19), _f(0))  # neither transparent nor masked
    inside = min(_f(40) * min(min(u, _f(1) - u), min(v, _f(1) - v)), _f(1))
    turn, resolution = towards / np.sqrt(sum3(towards * towards)) - ray, pose[20] * pixel / z
    return color, _preference(sum3(turn * turn), resolution) * visible * solid * inside, resolution


@kernel
def blend(
    sources: Sources,
    view: Array,
    grid: Array,
    depth: Array,
    field: Array,
    out: Array,
    part: int,
    parts: int,
) -> None:
    """Blend the photos at every `parts`-th row of a view.

    Args:
        view: (3, 4) the camera's position, its forward direction, and its focal length.
        grid: its `lens_grids`.
        depth, field: (H, W) and (H, W, 3) from the field; photos far from its colour count less.
        out: (H, W, 4) for the mean colour, and the total weight relative to the sharpest photo's.
    """
    height, width = depth.shape
    origin, forward = load4(address(view), 0), load4(address(view), 4)
    for y in range(part, height, parts):
        for x in range(width):
            ray = look(address(grid), len(grid), (x + 0.5) / width, (y + 0.5) / height)
            point, pixel = (
                origin + ray * (depth[y, x] / sum3(ray * forward)),
                depth[y, x] / view[2, 0],
            )
            own = vector((field[y, x, 0], field[y, x, 1], field[y, x, 2], 0))
            colors, total, sharpest = vector((0, 0, 0, 0)), _f(1e-12), _f(1e-3)
            for k in range(len(sources.poses)):
                color, weight, resolution = _sample(sources, k, point, ray, pixel)
                weight /= (_f(1) + _f(15) * sum3((color - own) * (color - own))) ** 2
                colors, total = colors + color * weight, total + weight
                sharpest = max(sharpest, min(resolution, _f(1)))
            store(address(out), 4 * (y * width + x), colors / total)
            out[y, x, 3] = total / sharpest**2
