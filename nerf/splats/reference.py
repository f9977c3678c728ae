"""Splatting in plain PyTorch: slow and evident, for checking and timing the rasteriser."""

from __future__ import annotations

import numpy as np
import torch
from scipy import special
from scipy.spatial.transform import Rotation

from nerf.splats.gaussians import Gaussians
from scene_search.geometry.cameras import Array, Cameras, unit

_TILE = 16


def render(gaussians: Gaussians, camera: Cameras) -> tuple[Array, Array, Array]:
    """One camera's colour on white (H, W, 3), depth and opacity (H, W), a tile at a time."""

    def tensor(array: Array) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32)

    (height, width), to_camera = camera.shape, (camera.rotations[0] * (1, -1, -1)).T
    local = (gaussians.positions - camera.positions) @ to_camera.T
    order = np.flatnonzero(local[:, 2] > 0.01)
    order = order[np.argsort(local[order, 2])]
    turns = Rotation.from_quat(gaussians.rotations[order], scalar_first=True).as_matrix()
    axes, points = tensor(to_camera @ turns * gaussians.scales[order, None]), tensor(local[order])
    focal, principal, size = (tensor(a[0]) for a in (camera.focal, camera.principal, camera.size))
    z, plane = points[:, 2], points[:, :2] / points[:, 2:]
    held = plane.clamp((-principal - 0.15 * size) / focal, (1.15 * size - principal) / focal)
    slopes = torch.cat([torch.eye(2).expand(len(z), 2, 2), -held[..., None]], dim=2)
    flat = slopes * (focal / z[:, None])[..., None] @ axes
    covariances, centres = flat @ flat.mT + 0.3 * torch.eye(2), plane * focal + principal
    inverses, reach = covariances.inverse(), 3.4 * covariances.diagonal(dim1=1, dim2=2).sqrt()
    basis = _harmonics(
        unit(gaussians.positions[order] - camera.positions), gaussians.harmonics.shape[1]
    )
    colors = gaussians.colors[order] + np.einsum("nk,nkc->nc", basis, gaussians.harmonics[order])
    tints, opacities = tensor(colors).clamp(min=0), tensor(gaussians.opacities[order])

    out = torch.zeros(height, width, 5)
    pixels = tensor(np.mgrid[:height, :width][::-1].transpose(1, 2, 0) + 0.5)
    for top in range(0, height, _TILE):
        for left in range(0, width, _TILE):
            tile = slice(top, top + _TILE), slice(left, left + _TILE)
            low, high = pixels[tile][0, 0], pixels[tile][-1, -1]
            near = ((centres + reach > low) & (centres - reach < high)).all(dim=1).nonzero()[:, 0]
            dx, dy = (pixels[tile][:, :, None] - centres[near]).unbind(-1)
            a, b, _, c = inverses[near].reshape(-1, 4).T
            alpha = opacities[near] * (-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy).exp()
            alpha = alpha.clamp(max=0.999) * (alpha >= 1 / 255)
            light = torch.nn.functional.pad(1 - alpha, (1, 0), value=1).cumprod(dim=-1)
            before, after = light[..., :-1], light[..., 1:]
            middle = (before.clamp(max=0.75) - after.clamp(min=0.25)).clamp(min=0)
            out[tile][..., :3] = (before - after) @ tints[near] + light[..., -1:]
            out[tile][..., 3] = middle @ z[near] / middle.sum(dim=-1)
            out[tile][..., 4] = 1 - light[..., -1]
    return out[..., :3].clamp(max=1).numpy(), out[..., 3].numpy(), out[..., 4].numpy()


def _harmonics(directions: Array, count: int) -> Array:
    """(N, count) the real spherical harmonics from degree 1 on, from SciPy's complex ones."""
    polar, azimuth = np.arccos(directions[:, 2]), np.arctan2(directions[:, 1], directions[:, 0])
    columns = np.empty((len(directions), count))
    terms = [(n, m) for n in (1, 2, 3) for m in range(-n, n + 1)]
    for k, (n, m) in enumerate(terms[:count]):
        value = special.sph_harm_y(n, abs(m), polar, azimuth) * (2**0.5 if m else 1)
        columns[:, k] = value.imag if m < 0 else value.real
    return columns
