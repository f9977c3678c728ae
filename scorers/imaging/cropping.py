"""Warping a photo to another camera at the same position: upright, or aimed at one thing.

From one position, any turn, zoom or change of lens is an exact warp, and needs no depth.
"""

import numpy as np
import torch
from torch.nn import functional

from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.protocols.views import Views

# These were chosen by hand.
_LEAST_UPRIGHTNESS = 0.3  # a camera whose axes lean less than this towards up looks along it
_LEAST_DISTANCE = 0.5  # in radii; it keeps `facing` to a field of view of 127 degrees
_GRID = 33  # a lens is smooth, so the warp is worked out at this many points a side
_MARGIN = 4  # pixels of the result that are read around it, for the filters' support
_ALIASING_SCALE = 0.8  # a photo that shrinks below this is filtered first
_GREY = 0.5  # the colour outside the photo

_FAR_OUTSIDE = -1e6  # the pixel given to a ray that the photo's lens cannot project


def upright(camera: Cameras, up: Array, side: int) -> Cameras:
    """Return a photo's camera as a pinhole, turned by right angles so that its picture stands up.

    One that looks straight up or down is not turned.

    Args:
        camera: one camera.
        up: (3,) the world's up, of length one.
        side: the pixels on the longer side of the result's picture.
    """
    right, top, back, position = camera.poses[0, :3].T
    size = camera.size[0]
    focal = camera.focal[0]
    principal = camera.principal[0]
    uprightness = np.array([top @ up, right @ up, -top @ up, -right @ up])
    quarter_turns = uprightness.argmax() if uprightness.max() > _LEAST_UPRIGHTNESS else 0
    for _ in range(quarter_turns):
        right, top = -top, right
        principal = np.array([principal[1], size[0] - principal[0]])
        size = size[::-1]
        focal = focal[::-1]
    turned = Cameras(np.stack([right, top, back, position], axis=1), focal, size, principal)
    return turned.resized(np.maximum(np.round(size * side / size.max()), 1))


def facing(positions: Array, centres: Array, radii: Array | float, up: Array, side: int) -> Cameras:
    """Return N level, square cameras, each aimed at a sphere that about fills its frame.

    Args:
        positions: (N, 3) where the cameras stand.
        centres: (N, 3) or (3,) the spheres' centres.
        radii: (N,) their radii, or one for all.
        up: (3,) the world's up.
        side: the pixels on a side of each picture.
    """
    offsets = positions - centres
    back = unit(offsets)
    right = np.cross(up, back)
    # Straight above or below its sphere, a camera may take any level direction for its right.
    has_right = np.linalg.norm(right, axis=1, keepdims=True) > 1e-6
    any_level = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    right = unit(np.where(has_right, right, any_level))
    poses = np.stack([right, np.cross(back, right), back, positions], axis=-1)
    distances = np.maximum(np.linalg.norm(offsets, axis=1) / radii, _LEAST_DISTANCE)
    focal = side / 2 * distances
    return Cameras(poses, focal[:, None], (side, side))


def crop(photo: Views, camera: Cameras) -> Array:
    """Return the picture (H, W, 3) that another camera sees of a photo, and grey outside it.

    Args:
        photo: one view.
        camera: one camera, which stands where the photo's did.
    """
    pixels = _grid_in_photo(photo.cameras, camera)
    scale = min(float(camera.focal.mean() / photo.cameras.focal.mean()), 1)

    # Only the part of the photo that is in view is touched.
    photo_size = photo.cameras.size[0]
    low = np.clip(pixels.min(axis=0) - _MARGIN / scale, 0, photo_size - 1).astype(int)
    high = np.clip(pixels.max(axis=0) + _MARGIN / scale, low + 1, photo_size).astype(int)
    part = photo.color[:, low[1] : high[1], low[0] : high[0]]
    grid = 2 * (pixels - low) / (high - low) - 1
    return _warped(part, grid.reshape(1, _GRID, _GRID, 2), camera.shape, scale)


def _grid_in_photo(photo_camera: Cameras, camera: Cameras) -> Array:
    """Return the photo's pixels (_GRID**2, 2) that lie under an even grid over `camera`'s frame."""
    steps = np.linspace(0.5, camera.size[0] - 0.5, _GRID)
    nodes = np.stack(np.meshgrid(*steps.T), axis=-1).reshape(-1, 2)
    distance = 1 + np.abs(photo_camera.positions).max()  # far enough that rounding does not matter
    points = photo_camera.positions + distance * camera.directions(nodes)[0]
    pixels = photo_camera.project(points)[0][0]
    return np.nan_to_num(pixels, nan=_FAR_OUTSIDE)


def _warped(image: Array, grid: Array, shape: tuple[int, int], scale: float) -> Array:
    """Return an image resampled through a coarse grid, as (height, width, 3).

    Args:
        image: (1, H, W, 3).
        grid: (1, G, G, 2) where to sample it, from -1 to 1 across it.
        shape: the result's (height, width).
        scale: the result's pixels for each one of the image, at most 1.
    """
    coarse = torch.tensor(grid, dtype=torch.float32).permute(0, 3, 1, 2)
    fine = functional.interpolate(coarse, shape, mode="bilinear", align_corners=True)
    source = torch.from_numpy(image - _GREY).permute(0, 3, 1, 2)  # grid_sample pads with zero
    if scale < _ALIASING_SCALE:
        smaller = np.ceil(np.multiply(image.shape[1:3], scale)).astype(int).tolist()
        source = functional.interpolate(source, smaller, mode="bilinear", antialias=True)
    warped = functional.grid_sample(
        source, fine.permute(0, 2, 3, 1), "bicubic", align_corners=False
    )
    return (warped[0].permute(1, 2, 0) + _GREY).clamp(0, 1).numpy()
