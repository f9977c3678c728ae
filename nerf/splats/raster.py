"""Drawing Gaussians: cull by chunk, project, sort by depth, and blend eight pixels at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from nerf.kernels.compiling import kernel, step
from nerf.kernels.morton import morton
from nerf.kernels.simd import (
    address,
    exp,
    less,
    load8,
    offset,
    prefetch,
    store,
    vector,
)
from nerf.splats.gaussians import Gaussians
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.identity import digest
from scene_search.support.threads import cores, parallel

_f = np.float32
_CHUNK = 256
_BLUR = 0.3  # square pixels added to each Gaussian's variance
_SMALL = 128  # below this side the blur shrinks too, so that a small probe sees the same surfaces
_FAINT, _DARK, _SOLID = _f(1 / 255), _f(1e-4), _f(0.999)
_BAND = 40_000  # pixels whose planes stay in cache
_PLANES = 5  # light left, red, green, blue and depth


class Rasteriser:
    """Holds the chosen Gaussians in chunks of neighbours, about their own centre and size.

    Attributes:
        centre, radius: in the world, of the sphere that holds half of them.
        rows: (N, 13) position, covariance, opacity and colour, in units of that sphere.
    """

    def __init__(self, gaussians: Gaussians, chosen: Array) -> None:
        positions = gaussians.positions[chosen].astype(float)
        self.centre = np.median(positions, axis=0)
        positions -= self.centre
        self.radius = float(np.median(np.linalg.norm(positions, axis=1))) or 1.0
        positions /= self.radius
        order = np.argsort(morton(0.999 * positions / (1 + np.abs(positions))), kind="stable")
        self._sources = chosen = chosen[order]
        self._harmonics = np.ascontiguousarray(gaussians.harmonics, _f)
        self._antialiased = gaussians.antialiased
        self.rows = rows = np.empty((len(chosen), 13), _f)
        rows[:, :3], rows[:, 9] = positions[order], gaussians.opacities[chosen]
        rows[:, 10:] = gaussians.colors[chosen]
        for first in range(0, len(rows), 1 << 16):
            some = chosen[first : first + (1 << 16)]
            axes = Rotation.from_quat(gaussians.rotations[some], scalar_first=True).as_matrix()
            axes *= gaussians.scales[some, None] / self.radius
            covariances = (axes @ axes.transpose(0, 2, 1)).reshape(-1, 9)
            rows[first : first + len(some), 3:9] = covariances[:, [0, 1, 2, 4, 5, 8]].clip(
                -1e12, 1e12
            )
        reach = 3.4 * np.sqrt(rows[:, [3, 6, 8]])
        starts = np.arange(0, len(rows), _CHUNK)
        low = np.minimum.reduceat(rows[:, :3] - reach, starts)
        high = np.maximum.reduceat(rows[:, :3] + reach, starts)
        self._middles, self._halves = (low + high) / 2, (high - low) / 2

    def digest(self) -> str:
        """Names everything that it draws."""
        shading = self._sources, self._harmonics, self._antialiased
        return digest(self.centre, self.radius, self.rows, shading)

    def render(self, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
        """Colour (N, H, W, 3), z-depth and opacity (N, H, W) for pinhole cameras in the world."""
        shape = len(cameras), *cameras.shape
        color, depth, opacity = np.empty((*shape, 3), _f), np.empty(shape, _f), np.empty(shape, _f)

        def view(i: int, threads: int = 1) -> None:
            self._view(cameras[i], background.astype(_f), color[i], depth[i], opacity[i], threads)

        if len(cameras) >= cores() and len(self.rows) * cores() < 10_000_000:
            parallel(view, range(len(cameras)))
        else:
            for i in range(len(cameras)):
                view(i, cores())
        depth *= _f(self.radius)
        return color, depth, opacity

    def _view(
        self,
        camera: Cameras,
        background: Array,
        color: Array,
        depth: Array,
        opacity: Array,
        threads: int,
    ) -> None:
        each: Any = parallel if threads > 1 else lambda job, items: [*map(job, items)]
        (height, width), axes = camera.shape, (camera.rotations[0] * (1, -1, -1)).T
        origin = (camera.positions[0] - self.centre) / self.radius
        lens = *camera.focal[0], *camera.principal[0], width, height
        blur = _BLUR * min(min(width, height) / _SMALL, 1) ** 2
        view = np.array([*axes.ravel(), *origin, *lens, blur, self._antialiased], _f)

        chunks = self._in_view(camera, axes, origin)
        drawn, keys = (
            np.empty((len(chunks) * _CHUNK, 12), _f),
            np.empty(len(chunks) * _CHUNK, np.int64),
        )
        tables = self.rows, self._sources, self._harmonics, view

        def project(part: Array) -> Array:
            first = int(part[0]) * _CHUNK if len(part) else 0
            return keys[
                first : _project(*tables, chunks[part], first, drawn, drawn.view(np.int32), keys)
            ]

        keys = np.concatenate(each(project, np.array_split(np.arange(len(chunks)), threads)))
        keys.sort()
        order = keys.astype(np.int32)  # the low half
        spans = drawn.view(np.int32)[order, 11]
        step = min(max(_BAND // width, height // 32, 1), -(-height // threads))

        def band(top: int) -> None:
            rows = slice(top, top + step)
            planes = np.zeros((len(depth[rows]), _PLANES, width + 8), _f)
            planes[:, 0, :width] = 1
            _blend(drawn, drawn.view(np.int32), order, spans, top, planes, np.empty_like(order))
            _develop(planes, background, color[rows], depth[rows], opacity[rows])

        each(band, range(0, height, step))

    def _in_view(self, camera: Cameras, axes: Array, origin: Array) -> Array:
        """The chunks whose boxes reach inside all five planes of the view."""
        low, high = (np.array([(-3, -3), camera.size[0] + 3]) - camera.principal) / camera.focal
        planes = [(1, 0, -low[0]), (-1, 0, high[0]), (0, 1, -low[1]), (0, -1, high[1]), (0, 0, 1)]
        normals = (planes @ axes).T.astype(_f)
        inside = (self._middles - origin.astype(_f)) @ normals + self._halves @ np.abs(normals)
        return np.flatnonzero((inside > 0).all(axis=1))


@kernel
def _project(
    rows: Array,
    sources: Array,
    harmonics: Array,
    view: Array,
    chunks: Array,
    count: int,
    drawn: Array,
    whole: Array,
    keys: Array,
) -> int:
    """Write those that touch a pixel from row `count` on, and return where that ended.

    A drawn row is the centre, the exponent's three terms, opacity, colour, depth, and then the
    first and last column and row as pairs of 16 bits. A key is the depth above the row's number.
    """
    fx, fy, cx, cy, width, height, blur = (
        view[12],
        view[13],
        view[14],
        view[15],
        view[16],
        view[17],
        view[18],
    )
    left, right = (-cx - _f(0.15) * width) / fx, (_f(1.15) * width - cx) / fx
    top, bottom = (-cy - _f(0.15) * height) / fy, (_f(1.15) * height - cy) / fy
    half, one, zero, terms = _f(0.5), _f(1), _f(0), harmonics.shape[1]
    for chunk in chunks:
        for i in range(chunk * _CHUNK, min((chunk + 1) * _CHUNK, len(rows))):
            g = offset(address(rows), 13 * i)
            px, py, pz = g[0] - view[9], g[1] - view[10], g[2] - view[11]
            z = view[6] * px + view[7] * py + view[8] * pz
            if not z > _f(0.01):
                continue
            near = one / z
            x = (view[0] * px + view[1] * py + view[2] * pz) * near
            y = (view[3] * px + view[4] * py + view[5] * pz) * near
            # The rows of the projection's derivative, which is held steady outside the frame.
            sx, sy, kx, ky = (
                min(max(x, left), right),
                min(max(y, top), bottom),
                fx * near,
                fy * near,
            )
            ax, ay, az = (
                kx * (view[0] - sx * view[6]),
                kx * (view[1] - sx * view[7]),
                kx * (view[2] - sx * view[8]),
            )
            bx, by, bz = (
                ky * (view[3] - sy * view[6]),
                ky * (view[4] - sy * view[7]),
                ky * (view[5] - sy * view[8]),
            )
            a, b, c = (
                _form(g, ax, ay, az, ax, ay, az),
                _form(g, ax, ay, az, bx, by, bz),
                _form(g, bx, by, bz, bx, by, bz),
            )
            sharp, a, c = max(a * c - b * b, zero), a + blur, c + blur
            determinant = a * c - b * b
            opacity = g[9] * np.sqrt(sharp / determinant) if view[19] else g[9]
            if not (determinant > 0 and opacity > _FAINT):
                continue
            u, v, reach = fx * x + cx - half, fy * y + cy - half, _f(2) * np.log(opacity / _FAINT)
            wide, tall = np.sqrt(reach * a), np.sqrt(reach * c)
            x0, x1 = np.ceil(max(u - wide, zero)), np.floor(min(u + wide, width - one))
            y0, y1 = np.ceil(max(v - tall, zero)), np.floor(min(v + tall, height - one))
            if not (0 <= x0 <= x1 < width and 0 <= y0 <= y1 < height):
                continue
            out, scale = offset(address(drawn), 12 * count), half / determinant
            out[0], out[1], out[2], out[3], out[4] = u, v, -c * scale, _f(2) * b * scale, -a * scale
            out[5], out[6], out[7], out[8], out[9] = opacity, g[10], g[11], g[12], z
            if terms:
                _shade(offset(address(harmonics), 3 * terms * sources[i]), terms, px, py, pz, out)
            out[6], out[7], out[8] = max(out[6], zero), max(out[7], zero), max(out[8], zero)
            whole[count, 10], whole[count, 11] = int(x1) << 16 | int(x0), int(y1) << 16 | int(y0)
            keys[count] = np.int64(whole[count, 9]) << 32 | count
            count += 1
    return count


@step
def _form(g: Any, ax: Any, ay: Any, az: Any, bx: Any, by: Any, bz: Any) -> Any:
    """a · covariance · b."""
    x, y = g[3] * bx + g[4] * by + g[5] * bz, g[4] * bx + g[6] * by + g[7] * bz
    return ax * x + ay * y + az * (g[5] * bx + g[7] * by + g[8] * bz)


@step
def _shade(terms: Any, count: int, x: Any, y: Any, z: Any, out: Any) -> None:
    """Add the colour that `count` spherical harmonics give along (x, y, z)."""
    scale = 1 / np.sqrt(x * x + y * y + z * z)
    x, y, z = x * scale, y * scale, z * scale
    xx, yy, zz = x * x, y * y, z * z
    basis = (
        -0.48860251 * y,
        0.48860251 * z,
        -0.48860251 * x,
        1.09254843 * x * y,
        -1.09254843 * y * z,
        0.31539157 * (2 * zz - xx - yy),
        -1.09254843 * x * z,
        0.54627422 * (xx - yy),
        -0.59004359 * y * (3 * xx - yy),
        2.89061144 * x * y * z,
        -0.45704580 * y * (4 * zz - xx - yy),
        0.37317633 * z * (2 * zz - 3 * xx - 3 * yy),
        -0.45704580 * x * (4 * zz - xx - yy),
        1.44530572 * z * (xx - yy),
        -0.59004359 * x * (xx - 3 * yy),
    )
    red = green = blue = 0.0
    for k in range(count):
        red += basis[k] * terms[3 * k]
        green += basis[k] * terms[3 * k + 1]
        blue += basis[k] * terms[3 * k + 2]
    out[6], out[7], out[8] = out[6] + red, out[7] + green, out[8] + blue


@kernel
def _blend(
    drawn: Array, whole: Array, order: Array, spans: Array, top: int, planes: Array, mine: Array
) -> None:
    """Front to back, into the rows from `top` on."""
    rows, stride, count = len(planes), planes.shape[2], 0
    for i in range(len(order)):
        mine[count] = order[i]
        count += (spans[i] >> 16 >= top) & (spans[i] & 0xFFFF < top + rows)
    lanes = vector((0, 1, 2, 3, 4, 5, 6, 7))
    dark = lanes * 0 + _DARK
    for i in range(count):
        prefetch(address(drawn), 12 * mine[min(i + 8, count - 1)])
        prefetch(address(drawn), 12 * mine[min(i + 8, count - 1)] + 11)
        g, across, down = (
            offset(address(drawn), 12 * mine[i]),
            whole[mine[i], 10],
            whole[mine[i], 11],
        )
        u, v, a, b, c, opacity = g[0], g[1], g[2], g[3], g[4], g[5]
        red, green, blue, z = g[6], g[7], g[8], g[9]
        for y in range(max(down & 0xFFFF, top), min((down >> 16) + 1, top + rows)):
            row, dy = offset(address(planes), (y - top) * _PLANES * stride), _f(y) - v
            for x in range(across & 0xFFFF, (across >> 16) + 1, 8):
                light = load8(row, x)
                if not less(dark, light):
                    continue
                dx = lanes + (_f(x) - u)
                alpha = min(exp((dx * a + b * dy) * dx + c * dy * dy) * opacity, _SOLID)
                weight = light * min(alpha, max((alpha - _FAINT) * 1e20, 0.0))
                behind = light - weight
                # As in the field, depth is the mean over the middle half of the light.
                middle = max(min(light, 0.75) - max(behind, 0.25), 0.0)
                store(row, x, behind)
                store(row, x + stride, load8(row, x + stride) + weight * red)
                store(row, x + 2 * stride, load8(row, x + 2 * stride) + weight * green)
                store(row, x + 3 * stride, load8(row, x + 3 * stride) + weight * blue)
                store(row, x + 4 * stride, load8(row, x + 4 * stride) + middle * z)


@kernel
def _develop(planes: Array, background: Array, color: Array, depth: Array, opacity: Array) -> None:
    for y in range(len(depth)):
        for x in range(depth.shape[1]):
            light = planes[y, 0, x]
            for c in range(3):
                color[y, x, c] = min(planes[y, 1 + c, x] + light * background[c], 1)
            middle, opacity[y, x] = min(0.75 - light, 0.5), 1 - light
            depth[y, x] = planes[y, 4, x] / middle if middle > 1e-3 else np.inf
