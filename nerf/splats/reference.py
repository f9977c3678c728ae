"""Splatting in plain PyTorch: slow and evident, for checking and timing the rasteriser.

It shares no code with the rasteriser, and states gsplat's defaults again for itself.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from scipy.spatial.transform import Rotation
from torch import Tensor

from nerf.splats.gaussians import Gaussians
from scene_search.geometry.cameras import Array, Cameras, unit

_TILE = 16  # pixels a side
_NEAREST = 0.01  # nearer Gaussians are not drawn
_MARGIN = 0.15  # of the frame; further outside it than this, a Gaussian is stretched no more
_BLUR = 0.3  # square pixels added to each splat's variance
_FAINTEST = 1 / 255  # the least alpha that is drawn
_MOST_ALPHA = 0.999
_REACH = 3.4  # standard deviations, past which any alpha is under _FAINTEST


class _Splats(NamedTuple):
    """S Gaussians in a picture, from near to far."""

    centres: Tensor  # (S, 2) in pixels
    inverses: Tensor  # (S, 2, 2) of their covariances
    reach: Tensor  # (S, 2) in pixels
    depths: Tensor  # (S,)
    colors: Tensor  # (S, 3)
    opacities: Tensor  # (S,)


def render(gaussians: Gaussians, camera: Cameras) -> tuple[Array, Array, Array]:
    """Return the colour on white (H, W, 3), depth and opacity of `gaussians` from one `camera`."""
    height, width = camera.shape
    splats = _project(gaussians, camera)
    y, x = np.mgrid[:height, :width]
    pixels = _tensor(np.stack([x, y], axis=-1) + 0.5)
    color = torch.zeros(height, width, 3)
    depth = torch.zeros(height, width)
    opacity = torch.zeros(height, width)
    for top in range(0, height, _TILE):
        for left in range(0, width, _TILE):
            tile = slice(top, top + _TILE), slice(left, left + _TILE)
            color[tile], depth[tile], opacity[tile] = _blend(splats, pixels[tile])
    return color.clamp(max=1).numpy(), depth.numpy(), opacity.numpy()


def _project(gaussians: Gaussians, camera: Cameras) -> _Splats:
    """Return the Gaussians in front of the camera, with perspective made linear about each."""
    to_camera = (camera.rotations[0] * (1, -1, -1)).T
    towards = gaussians.positions - camera.positions
    local = towards @ to_camera.T
    order = np.flatnonzero(local[:, 2] > _NEAREST)
    order = order[np.argsort(local[order, 2])]
    rotations = Rotation.from_quat(gaussians.rotations[order], scalar_first=True).as_matrix()
    axes = _tensor(to_camera @ rotations * gaussians.scales[order, None])
    points = _tensor(local[order])

    focal = _tensor(camera.focal[0])
    principal = _tensor(camera.principal[0])
    size = _tensor(camera.size[0])
    z = points[:, 2]
    slopes = points[:, :2] / points[:, 2:]
    low = (-principal - _MARGIN * size) / focal
    high = ((1 + _MARGIN) * size - principal) / focal
    identity = torch.eye(2).expand(len(z), 2, 2)
    jacobians = torch.cat([identity, -slopes.clamp(low, high)[..., None]], dim=2)
    image_axes = jacobians * (focal / z[:, None])[..., None] @ axes
    covariances = image_axes @ image_axes.mT + _BLUR * torch.eye(2)

    basis = _harmonics(unit(towards[order]), gaussians.harmonics.shape[1])
    colors = gaussians.colors[order] + np.einsum("nk,nkc->nc", basis, gaussians.harmonics[order])
    return _Splats(
        centres=slopes * focal + principal,
        inverses=covariances.inverse(),
        reach=_REACH * covariances.diagonal(dim1=1, dim2=2).sqrt(),
        depths=z,
        colors=_tensor(colors).clamp(min=0),
        opacities=_tensor(gaussians.opacities[order]),
    )


def _blend(splats: _Splats, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return colour, depth and opacity at a tile of `pixels` (h, w, 2), from the splats near it."""
    reaches_start = splats.centres + splats.reach > pixels[0, 0]
    reaches_end = splats.centres - splats.reach < pixels[-1, -1]
    near = (reaches_start & reaches_end).all(dim=1).nonzero()[:, 0]
    dx, dy = (pixels[:, :, None] - splats.centres[near]).unbind(-1)
    a, b, _, c = splats.inverses[near].reshape(-1, 4).T
    alpha = splats.opacities[near] * (-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy).exp()
    alpha = alpha.clamp(max=_MOST_ALPHA) * (alpha >= _FAINTEST)

    light = torch.nn.functional.pad(1 - alpha, (1, 0), value=1).cumprod(dim=-1)
    before = light[..., :-1]
    after = light[..., 1:]
    color = (before - after) @ splats.colors[near] + light[..., -1:]
    middle_weights = (before.clamp(max=0.75) - after.clamp(min=0.25)).clamp(min=0)
    depth = middle_weights @ splats.depths[near] / middle_weights.sum(dim=-1)
    return color, depth, 1 - light[..., -1]


def _harmonics(directions: Array, count: int) -> Array:
    """Return (N, count) the real spherical harmonics from degree 1 on, by way of SciPy."""
    polar = np.arccos(directions[:, 2])
    azimuth = np.arctan2(directions[:, 1], directions[:, 0])
    columns = np.empty((len(directions), count))
    terms = [(n, m) for n in (1, 2, 3) for m in range(-n, n + 1)]
    for k, (n, m) in enumerate(terms[:count]):
        value = special.sph_harm_y(n, abs(m), polar, azimuth) * (2**0.5 if m else 1)
        columns[:, k] = value.imag if m < 0 else value.real
    return columns


def _tensor(array: Array) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)
