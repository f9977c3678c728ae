"""The kernel that looks up a view's pixels in several photos and blends what it finds."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from nerf.kernels.compiling import kernel, step
from nerf.kernels.lenses import bilinear, direction_at, lens_grids, unit_grid
from nerf.kernels.simd import address, lane, load4, offset, store, sum3, vector
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.threads import cores, parallel

# Columns of `Sources.poses`. The first four are vectors.
_POSITION = 0
_RIGHT = 4
_DOWN = 8
_FORWARD = 12
_PLANE_CORNER = 16  # x and y of the top left of the undistorted image plane, at unit depth
_PLANE_SCALE = 18  # one over that plane's width, and over its height
_FOCAL = 20  # of the stored photo, in pixels
_POSE_SIZE = 24

# The rest were chosen by hand.
_KNOTS = 49  # each way, in the grid that stands for a photo's lens
_WIDEST_SLOPE = 3  # a photo is used no further off its axis than this tangent

# What a photo's weight depends on.
_UNIT_ANGLE2 = float32(0.04)  # a weight is about 1 at this squared angle to the view, in radians
_LEAST_ANGLE2 = float32(0.0025)  # it levels off below this; more blends near photos more evenly
_HIDDEN = float32(0.04)  # it fades out from this share of depth behind what the photo shows
_ALPHA_FADE = float32(20)  # it fades in over the last 1/20 of alpha,
_BORDER_FADE = float32(40)  # and over 1/40 of the photo from its border
_DISAGREEMENT = float32(15)  # the cost of squared colour distance from the field


class Sources(NamedTuple):
    """K photos, packed for the kernel.

    Attributes:
        poses: (K, 24) float32, in this module's columns.
        lenses: (K, knots**2, 4) grids from the undistorted image plane to fractions of the image.
        image_layout: (K, 3) each image's start in `pixels`, width and height.
        pixels: every image's RGBA bytes, flat.
        depth_layout: (K, 3) each depth map's start in `depths`, width and height.
        depths: every depth map, flat.
    """

    poses: Array
    lenses: Array
    image_layout: Array
    pixels: Array
    depth_layout: Array
    depths: Array

    @classmethod
    def pack(cls, cameras: Cameras, images: list[Array], depths: list[Array]) -> Sources:
        """Pack K photos.

        Args:
            cameras: theirs, in the frame.
            images: each (H, W, 4) uint8, at any size.
            depths: each (h, w) float32 z-depth in the frame, at any size.
        """
        corners, sizes, lenses = _distortion_grids(cameras)
        poses = np.zeros((len(cameras), _POSE_SIZE), float32)
        poses[:, _POSITION : _POSITION + 3] = cameras.positions
        poses[:, _RIGHT : _RIGHT + 3] = cameras.rotations[..., 0]
        poses[:, _DOWN : _DOWN + 3] = -cameras.rotations[..., 1]
        poses[:, _FORWARD : _FORWARD + 3] = -cameras.rotations[..., 2]
        poses[:, _PLANE_CORNER : _PLANE_CORNER + 2] = corners
        poses[:, _PLANE_SCALE : _PLANE_SCALE + 2] = 1 / sizes
        poses[:, _FOCAL] = cameras.focal[:, 0]
        image_layout, pixels = _flattened(images)
        depth_layout, flat_depths = _flattened(depths)
        return cls(poses, lenses, image_layout, pixels, depth_layout, flat_depths)


def _distortion_grids(cameras: Cameras) -> tuple[Array, Array, Array]:
    """Tabulate where each lens sends the points of its undistorted image plane.

    Returns:
        The top left corner (K, 2) and the size (K, 2) of the part of that plane that a photo
        covers, and `Sources.lenses` over that part. A point with no image is far outside 0..1.
    """
    # With these poses, the world's axes are each camera's right, down and forward.
    local = cameras.replace(poses=np.tile(np.diag([1, -1, -1, 1]), (len(cameras), 1, 1)))
    grid = unit_grid(_KNOTS)
    border = grid[((grid == 0) | (grid == 1)).any(axis=1)]
    outline = local.directions(border * cameras.size[:, None])[..., :2]
    outline = outline.clip(-_WIDEST_SLOPE, _WIDEST_SLOPE)
    corners = outline.min(axis=1)
    sizes = np.ptp(outline, axis=1)
    plane = np.insert(corners[:, None] + grid * sizes[:, None], 2, 1, axis=2)
    pixels, _ = local.project(plane)
    lenses = np.zeros((len(cameras), _KNOTS**2, 4), float32)
    lenses[..., :2] = np.nan_to_num(pixels / cameras.size[:, None], nan=-9)
    return corners, sizes, lenses


def _flattened(pictures: list[Array]) -> tuple[Array, Array]:
    """Return (K, 3) each picture's start, width and height, and all of them in one flat array."""
    layout = np.zeros((len(pictures), 3), np.int64)
    layout[1:, 0] = np.cumsum([picture.size for picture in pictures[:-1]])
    layout[:, 1] = [picture.shape[1] for picture in pictures]
    layout[:, 2] = [picture.shape[0] for picture in pictures]
    return layout, np.concatenate([picture.ravel() for picture in pictures])


def preference(angle2: Any, resolution: Any) -> Any:
    """Return how much a photo counts at a point, if it shows it. Arrays work too.

    The weight falls with the cube of the angle, so that the nearest photos dominate, and with the
    photo's lack of pixels. Having more pixels than the view earns nothing.

    Args:
        angle2: the squared angle, in radians, between the photo's ray and the view's.
        resolution: the photo's pixels across one pixel of the view.
    """
    closeness = _UNIT_ANGLE2 / (angle2 + _LEAST_ANGLE2)
    return closeness * np.sqrt(closeness) * np.minimum(resolution, float32(1)) ** 2


_preference = step(preference)


def blend(sources: Sources, camera: Cameras, depth: Array, color: Array) -> tuple[Array, Array]:
    """Warp photos into a view, and blend them.

    Args:
        sources: the photos.
        camera: the view's, in the frame.
        depth: (H, W) the field's z-depth in the frame; NaN where there is no surface.
        color: (H, W, 3) the field's colour. Photos that are far from it count less.

    Returns:
        The photos' weighted mean colour (H, W, 3), and their total weight (H, W), without the
        penalty for a lack of pixels that even the sharpest of them has.
    """
    view = np.zeros((3, 4), float32)
    view[0, :3] = camera.positions
    view[1, :3] = camera.forward
    view[2, 0] = camera.focal[0, 0]
    grid = lens_grids(camera)[0]
    depth = np.ascontiguousarray(depth, float32)
    color = np.ascontiguousarray(color)
    out = np.empty((*depth.shape, 4), float32)
    parts = cores()
    parallel(
        lambda part: _blend_rows(sources, view, grid, depth, color, out, part, parts), range(parts)
    )
    return out[..., :3], out[..., 3]


@kernel
def _blend_rows(
    sources: Sources,
    view: Array,
    grid: Array,
    depth: Array,
    field_color: Array,
    out: Array,
    part: int,
    parts: int,
) -> None:
    """Do the work of `blend` for row `part` and every `parts`-th after it.

    This is backward warping: each pixel is lifted to a point by its depth, and that point is
    projected into each photo. So there are no holes to fill, and no two rows share an output.

    Args:
        sources, depth, field_color: as for `blend`.
        view: (3, 4) the camera's position, its forward direction, and its focal length.
        grid: (K, K, 4) its `lens_grids`.
        out: (H, W, 4) for the mean colour and the weight.
    """
    height, width = depth.shape
    origin = load4(address(view), 0)
    forward = load4(address(view), 4)
    for y in range(part, height, parts):
        for x in range(width):
            ray = direction_at(address(grid), len(grid), (x + 0.5) / width, (y + 0.5) / height)
            point = origin + ray * (depth[y, x] / sum3(ray * forward))
            pixel_width = depth[y, x] / view[2, 0]
            expected = vector((field_color[y, x, 0], field_color[y, x, 1], field_color[y, x, 2], 0))
            color_sum = vector((0, 0, 0, 0))
            weight_sum = float32(1e-12)
            sharpest = float32(1e-3)
            for k in range(len(sources.poses)):
                color, weight, resolution = _sample(sources, k, point, ray, pixel_width)
                difference = color - expected
                weight /= (float32(1) + _DISAGREEMENT * sum3(difference * difference)) ** 2
                color_sum = color_sum + color * weight
                weight_sum = weight_sum + weight
                sharpest = max(sharpest, min(resolution, float32(1)))
            store(address(out), 4 * (y * width + x), color_sum / weight_sum)
            out[y, x, 3] = weight_sum / sharpest**2


@step
def _sample(sources: Sources, k: int, point: Any, ray: Any, pixel_width: float) -> Any:
    """Return photo k's colour at a point, its weight, and its resolution; zeros if it is unseen.

    Args:
        ray: the unit direction in which the view sees the point.
        pixel_width: of the view's pixels there.
    """
    unseen = (vector((0, 0, 0, 0)), float32(0), float32(0))
    pose = offset(address(sources.poses), _POSE_SIZE * k)
    towards = point - load4(pose, _POSITION)
    z = sum3(towards * load4(pose, _FORWARD))
    u = (sum3(towards * load4(pose, _RIGHT)) / z - pose[_PLANE_CORNER]) * pose[_PLANE_SCALE]
    v = (sum3(towards * load4(pose, _DOWN)) / z - pose[_PLANE_CORNER + 1]) * pose[_PLANE_SCALE + 1]
    if not (z > 0 and 0 < u < 1 and 0 < v < 1):
        return unseen
    distorted = bilinear(offset(address(sources.lenses), 4 * _KNOTS**2 * k), _KNOTS, u, v)
    u, v = lane(distorted, 0), lane(distorted, 1)
    if not (0 < u < 1 and 0 < v < 1):
        return unseen

    depths, width, height = _picture(sources.depth_layout, sources.depths, k)
    visibility = _visibility(depths, width, height, u, v, z)
    if visibility <= 0:
        return unseen
    image, width, height = _picture(sources.image_layout, sources.pixels, k)
    color = _bicubic(image, width, height, u * float32(width), v * float32(height))

    # A masked pixel has an alpha of 0, so it counts as a transparent one does.
    solid = max(_ALPHA_FADE * lane(color, 3) - (_ALPHA_FADE - float32(1)), float32(0))
    from_border = min(min(u, float32(1) - u), min(v, float32(1) - v))
    inside = min(_BORDER_FADE * from_border, float32(1))
    turn = towards / np.sqrt(sum3(towards * towards)) - ray
    resolution = pose[_FOCAL] * pixel_width / z
    weight = _preference(sum3(turn * turn), resolution) * visibility * solid * inside
    return color, weight, resolution


@step
def _picture(layout: Array, flat: Array, k: int) -> tuple[Any, int, int]:
    """Return a pointer to the k-th of some `_flattened` pictures, its width and its height."""
    return offset(address(flat), layout[k, 0]), layout[k, 1], layout[k, 2]


@step
def _visibility(depths: Any, width: int, height: int, u: float, v: float, z: float) -> Any:
    """Return from 0 to 1 whether a photo shows a point at depth z and fractions (u, v) of it.

    As in percentage-closer shadow filtering, each of the four nearest pixels of the depth map is
    tested, and the results are interpolated. Depths themselves would interpolate badly at an edge.
    """
    x = max(u * float32(width) - float32(0.5), float32(0))
    y = max(v * float32(height) - float32(0.5), float32(0))
    left = int(x)
    top = int(y)
    right = min(left + 1, width - 1)
    above = offset(depths, top * width)
    below = offset(depths, min(top + 1, height - 1) * width)
    surfaces = vector((above[left], above[right], below[left], below[right]))
    passed = min(max(2 - (z - surfaces) / (_HIDDEN * z), 0.0), 1.0)
    x = x - float32(left)
    y = y - float32(top)
    passed = passed * vector((1 - x, x, 1 - x, x)) * vector((1 - y, 1 - y, y, y))
    return (sum3(passed) + lane(passed, 3)) ** 2


@step
def _bicubic(image: Any, width: int, height: int, x: float, y: float) -> Any:
    """Return RGBA from 0 to 1 at a pixel position, from the 4 by 4 pixels around it."""
    column = int(x + float32(0.5)) - 1
    row = int(y + float32(0.5)) - 1
    across = _catmull_rom(x - float32(0.5) - float32(column))
    down = _catmull_rom(y - float32(0.5) - float32(row))
    total = vector((0, 0, 0, 0))
    for j in range(4):
        line = offset(image, 4 * width * min(max(row + j - 1, 0), height - 1))
        for i in range(4):
            at = offset(line, 4 * min(max(column + i - 1, 0), width - 1))
            total = total + vector((at[0], at[1], at[2], at[3])) * (lane(across, i) * lane(down, j))
    return total * (1 / 255)


@step
def _catmull_rom(t: float) -> Any:
    """Return the Catmull-Rom weights of four pixels in a line, for a point `t` past the second."""
    upper_terms = vector((-0.5, 1.5, -1.5, 0.5)) * t + vector((1, -2.5, 2, -0.5))
    return (upper_terms * t + vector((-0.5, 0, 0.5, 0))) * t + vector((0, 1, 0, 0))
