"""Looking again from where a photo was taken: upright, undistorted, or aimed at one thing."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional

from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.protocols.views import Views

_GRID = 33  # a lens is smooth, so the warp is worked out at this many points a side


def upright(camera: Cameras, up: Array, side: int) -> Cameras:
    """A photo's camera as a pinhole, turned by right angles to stand up, `side` pixels long."""
    right, top, back, position = camera.poses[0, :3].T
    size, focal, (cx, cy) = camera.size[0], camera.focal[0], camera.principal[0]
    if max(abs(right @ up), abs(top @ up)) > 0.3:  # looking straight down, any way is up
        for _ in range(int(np.argmax([top @ up, right @ up, -top @ up, -right @ up]))):
            right, top, cx, cy = -top, right, cy, size[0] - cx
            size, focal = size[::-1], focal[::-1]
    turned = Cameras(np.stack([right, top, back, position], axis=1), focal, size, (cx, cy))
    return turned.resized(np.maximum(np.round(size * side / size.max()), 1))


def facing(positions: Array, centres: Array, radii: Array | float, up: Array, side: int) -> Cameras:
    """Level, square cameras at `positions` (N, 3), each just holding a sphere."""
    back = positions - centres
    right = np.cross(up, unit(back))
    spare = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    right = unit(np.where(np.linalg.norm(right, axis=1, keepdims=True) > 1e-6, right, spare))
    poses = np.stack([right, np.cross(unit(back), right), unit(back), positions], axis=-1)
    focal = side / 2 * np.maximum(np.linalg.norm(back, axis=1) / radii, 0.5)
    return Cameras(poses, focal[:, None], (side, side))


def crop(photo: Views, camera: Cameras) -> Array:
    """(H, W, 3) what `camera`, which stands where the photo's did, sees of it; grey outside it."""
    (height, width), source = camera.shape, photo.cameras
    steps = np.linspace(0.5, camera.size[0] - 0.5, _GRID)
    nodes = np.stack(np.meshgrid(*steps.T), axis=-1).reshape(-1, 2)
    scale = 1 + np.abs(source.positions).max()  # far enough that rounding does not matter
    pixels = source.project(source.positions + scale * camera.directions(nodes)[0])[0]
    # Only the part of the photo that is in view is touched.
    shrink, full = min(float(camera.focal.mean() / source.focal.mean()), 1), source.size[0]
    pixels = np.nan_to_num(pixels[0], nan=-1e6)
    low = np.clip(pixels.min(axis=0) - 4 / shrink, 0, full - 1).astype(int)
    high = np.clip(pixels.max(axis=0) + 4 / shrink, low + 1, full).astype(int)
    grid = (2 * (pixels - low) / (high - low) - 1).reshape(1, _GRID, _GRID, 2)
    warp = torch.tensor(grid, dtype=torch.float32).permute(0, 3, 1, 2)
    warp = functional.interpolate(warp, (height, width), mode="bilinear", align_corners=True)

    part = photo.color[:, low[1] : high[1], low[0] : high[0]]
    image = torch.from_numpy(part - 0.5).permute(0, 3, 1, 2)
    if shrink < 0.8:
        size = np.ceil(np.multiply(part.shape[1:3], shrink)).astype(int).tolist()
        image = functional.interpolate(image, size, mode="bilinear", antialias=True)
    seen = functional.grid_sample(image, warp.permute(0, 2, 3, 1), "bicubic", align_corners=False)
    return (seen[0].permute(1, 2, 0) + 0.5).clamp(0, 1).numpy()
