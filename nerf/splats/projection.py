"""Projecting Gaussians into a view, as the 2D splats that `blending` draws."""

from typing import Any

import numpy as np
from numpy import float32

from nerf.kernels.compiling import kernel, step
from nerf.kernels.simd import address, as_ints, offset
from scene_search.geometry.cameras import Array, Cameras

CHUNK = 256  # Gaussians that are culled together. Chosen by hand: more cull sooner, and less well.

# Columns of a Gaussian.
POSITION = 0  # x, y, z
COVARIANCE = 3  # xx, xy, xz, yy, yz, zz
OPACITY = 9
COLOR = 10  # r, g, b
GAUSSIAN_SIZE = 13

# Columns of a splat.
SPLAT_CENTRE = 0  # x, y, with pixels' centres at whole numbers
SPLAT_EXPONENT = 2  # a, b, c: at (x, y) from its centre, it has faded to exp(ax² + bxy + cy²)
SPLAT_OPACITY = 5
SPLAT_COLOR = 6  # r, g, b
SPLAT_DEPTH = 9
SPLAT_COLUMNS = 10  # int32: the last column of pixels that it touches << 16 | the first
SPLAT_ROWS = 11  # int32: the same for rows
SPLAT_SIZE = 12

# Columns of a view. The first four have x, y and z.
_RIGHT = 0
_DOWN = 3
_FORWARD = 6
_ORIGIN = 9
_FOCAL = 12  # x and y, like the next two
_PRINCIPAL = 14
_SIZE = 16
_BLUR = 18
_ANTIALIASED = 19

# gsplat's defaults.
FAINTEST = 1 / 255  # a splat adds nothing to a pixel where its alpha is less
_BLUR_VARIANCE = 0.3  # square pixels added to each splat's variance
_NEAREST = float32(0.01)  # nearer Gaussians are not drawn
_MARGIN = 0.15  # of the frame; further outside it than this, a Gaussian is stretched no more

# Below this side the blur shrinks too, so that a small probe sees the same surfaces. By hand.
_SMALL_VIEW = 128


def view_axes(camera: Cameras) -> Array:
    """Return (3, 3) with one `camera`'s right, down and forward directions as rows."""
    return (camera.rotations[0] * (1, -1, -1)).T


def pack_view(camera: Cameras, origin: Array, antialiased: bool) -> Array:
    """Return (20,) float32, all that `project` needs to know of a view.

    Args:
        camera: one pinhole.
        origin: (3,) its position in the Gaussians' units.
        antialiased: whether splats fade by as much as the blur spreads them.
    """
    view = np.empty(20, float32)
    view[_RIGHT:_ORIGIN] = view_axes(camera).ravel()
    view[_ORIGIN : _ORIGIN + 3] = origin
    view[_FOCAL : _FOCAL + 2] = camera.focal[0]
    view[_PRINCIPAL : _PRINCIPAL + 2] = camera.principal[0]
    view[_SIZE : _SIZE + 2] = camera.size[0]
    view[_BLUR] = _BLUR_VARIANCE * min(min(camera.shape) / _SMALL_VIEW, 1) ** 2
    view[_ANTIALIASED] = antialiased
    return view


@kernel
def project(
    gaussians: Array,
    sources: Array,
    harmonics: Array,
    view: Array,
    chunks: Array,
    first: int,
    splats: Array,
    keys: Array,
) -> int:
    """Write a splat for each Gaussian that touches a pixel, and return the row after the last.

    This is EWA splatting, as in 3D Gaussian Splatting. Perspective is taken to be linear about a
    Gaussian's centre, so its image is a 2D Gaussian, with covariance J Σ Jᵀ for the derivative J.
    That is blurred a little, and bounded by the box outside which its alpha is under FAINTEST.

    Args:
        gaussians: (N, GAUSSIAN_SIZE).
        sources: (N,) each one's row of `harmonics`.
        harmonics: (M, K, 3).
        view: from `pack_view`.
        chunks: the numbers of the chunks of `gaussians` to project.
        first: the row of the outputs to start at.
        splats: (S, SPLAT_SIZE) an output.
        keys: (S,) int64, an output that sorts from near to far: a depth's bits << 32 | its row.
    """
    half = float32(0.5)
    faintest = float32(FAINTEST)
    fx, fy = view[_FOCAL], view[_FOCAL + 1]
    cx, cy = view[_PRINCIPAL], view[_PRINCIPAL + 1]
    width, height = view[_SIZE], view[_SIZE + 1]
    blur = view[_BLUR]
    left, right = _slope_limits(fx, cx, width)
    top, bottom = _slope_limits(fy, cy, height)
    terms = harmonics.shape[1]
    row = first
    for chunk in chunks:
        for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(gaussians))):
            gaussian = offset(address(gaussians), GAUSSIAN_SIZE * i)
            towards = _from_camera(view, gaussian)
            z = _along(view, _FORWARD, towards)
            if not z > _NEAREST:
                continue
            inverse_z = float32(1) / z
            x = _along(view, _RIGHT, towards) * inverse_z
            y = _along(view, _DOWN, towards) * inverse_z

            # The splat's covariance is [[a, b], [b, c]].
            by_x = _derivative(view, _RIGHT, min(max(x, left), right), fx * inverse_z)
            by_y = _derivative(view, _DOWN, min(max(y, top), bottom), fy * inverse_z)
            a = _covariance(gaussian, by_x, by_x)
            b = _covariance(gaussian, by_x, by_y)
            c = _covariance(gaussian, by_y, by_y)
            sharp_determinant = max(a * c - b * b, float32(0))
            a += blur
            c += blur
            determinant = a * c - b * b
            opacity = gaussian[OPACITY]
            if view[_ANTIALIASED]:
                opacity *= np.sqrt(sharp_determinant / determinant)
            if not (determinant > 0 and opacity > faintest):
                continue

            u = fx * x + cx - half
            v = fy * y + cy - half
            deviations2 = float32(2) * np.log(opacity / faintest)  # squared, at which it fades out
            x0, x1 = _pixel_span(u, np.sqrt(deviations2 * a), width)
            y0, y1 = _pixel_span(v, np.sqrt(deviations2 * c), height)
            if not (0 <= x0 <= x1 < width and 0 <= y0 <= y1 < height):
                continue

            splat = offset(address(splats), SPLAT_SIZE * row)
            scale = half / determinant
            splat[SPLAT_CENTRE] = u
            splat[SPLAT_CENTRE + 1] = v
            splat[SPLAT_EXPONENT] = -c * scale
            splat[SPLAT_EXPONENT + 1] = float32(2) * b * scale
            splat[SPLAT_EXPONENT + 2] = -a * scale
            splat[SPLAT_OPACITY] = opacity
            splat[SPLAT_DEPTH] = z
            color = gaussian[COLOR], gaussian[COLOR + 1], gaussian[COLOR + 2]
            if terms:
                coefficients = offset(address(harmonics), 3 * terms * sources[i])
                color = _with_harmonics(color, coefficients, terms, towards)
            for channel in range(3):
                splat[SPLAT_COLOR + channel] = max(color[channel], float32(0))
            bits = as_ints(splat)
            bits[SPLAT_COLUMNS] = int(x1) << 16 | int(x0)
            bits[SPLAT_ROWS] = int(y1) << 16 | int(y0)
            # Positive floats sort as their bits do.
            keys[row] = np.int64(bits[SPLAT_DEPTH]) << 32 | row
            row += 1
    return row


@step
def _slope_limits(focal: Any, principal: Any, size: Any) -> Any:
    """Return the least and greatest x / z, or y / z, within the margin around the frame."""
    low = (-principal - float32(_MARGIN) * size) / focal
    high = (float32(1 + _MARGIN) * size - principal) / focal
    return low, high


@step
def _from_camera(view: Array, gaussian: Any) -> Any:
    """Return x, y and z of the vector from the camera to a Gaussian."""
    return (
        gaussian[POSITION] - view[_ORIGIN],
        gaussian[POSITION + 1] - view[_ORIGIN + 1],
        gaussian[POSITION + 2] - view[_ORIGIN + 2],
    )


@step
def _along(view: Array, axis: int, vector: Any) -> Any:
    """Return the component of a vector along one of the view's axes."""
    return view[axis] * vector[0] + view[axis + 1] * vector[1] + view[axis + 2] * vector[2]


@step
def _derivative(view: Array, axis: int, slope: Any, scale: Any) -> Any:
    """Return a row of J: how a pixel coordinate changes with x, y and z.

    Args:
        axis: the view's, for that coordinate.
        slope: the point's distance along that axis, over its depth.
        scale: the focal length over its depth.
    """
    return (
        scale * (view[axis] - slope * view[_FORWARD]),
        scale * (view[axis + 1] - slope * view[_FORWARD + 1]),
        scale * (view[axis + 2] - slope * view[_FORWARD + 2]),
    )


@step
def _covariance(gaussian: Any, a: Any, b: Any) -> Any:
    """Return aᵀ Σ b, for a Gaussian's covariance Σ."""
    upper = offset(gaussian, COVARIANCE)
    x = upper[0] * b[0] + upper[1] * b[1] + upper[2] * b[2]
    y = upper[1] * b[0] + upper[3] * b[1] + upper[4] * b[2]
    z = upper[2] * b[0] + upper[4] * b[1] + upper[5] * b[2]
    return a[0] * x + a[1] * y + a[2] * z


@step
def _pixel_span(centre: Any, reach: Any, size: Any) -> Any:
    """Return, as floats, the first and last of `size` pixels within `reach` of `centre`."""
    first = np.ceil(max(centre - reach, float32(0)))
    last = np.floor(min(centre + reach, size - float32(1)))
    return first, last


@step
def _with_harmonics(color: Any, coefficients: Any, terms: int, towards: Any) -> Any:
    """Return `color` plus what `terms` spherical harmonics add in the direction `towards`.

    The basis is the real harmonics of degrees 1 to 3, in the order and with the signs of 3D
    Gaussian Splatting.
    """
    x, y, z = towards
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
    for k in range(terms):
        red += basis[k] * coefficients[3 * k]
        green += basis[k] * coefficients[3 * k + 1]
        blue += basis[k] * coefficients[3 * k + 2]
    return float32(color[0] + red), float32(color[1] + green), float32(color[2] + blue)
