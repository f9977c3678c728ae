"""Which way is up among splats, and where to stand, when no cameras come with them."""

from __future__ import annotations

import numpy as np

from nerf.splats.raster import Rasteriser
from scene_search.geometry.cameras import Array, Cameras, unit

_SAMPLE = 50_000
_SIZE, _FOV = (768, 768), 45.0
_HEADINGS = 12  # in each ring of viewpoints


def find_up(splats: Rasteriser) -> Array:
    """Away from any floor, or else from the origin that an object stands on, or else -y."""
    customary = np.array([0, -1.0, 0])  # in a PLY, and in whatever the usual tools make of one
    points, covariances, opacities = _sample(splats)
    variances, axes = np.linalg.eigh(covariances)
    widths, normals = np.sqrt(variances.clip(1e-20)), axes[..., 0]
    area = widths[:, 1] * widths[:, 2]
    weights = (
        opacities * np.minimum(area, np.quantile(area, 0.9)) * (widths[:, 0] < widths[:, 1] / 2)
    )
    weights /= weights.sum() + 1e-30

    # A floor leans less than 50 degrees from custom, or else is exactly level in a z-up world.
    tried = unit(customary + 0.6 * np.random.default_rng(0).standard_normal((200, 3)))
    tried = tried[tried @ customary > np.cos(np.radians(45))]
    leaning = tried[(weights @ (np.abs(normals @ tried.T) > 0.98)).argmax()]
    floors = []
    for start, slack, bonus in (leaning, 0.9, 1.3), (np.array([0, 0, 1.0]), 0.999, 1):
        normal = start
        for _ in range(6):
            cosines = normals @ normal
            normal = unit((weights * cosines * (np.abs(cosines) > 0.96)) @ normals + 1e-9 * normal)
        heights, flat = points @ normal, weights * (np.abs(normals @ normal) > 0.96)
        shares, edges = np.histogram(heights, 60, (-3, 3), weights=flat)
        peak = int(np.convolve(shares, np.ones(3), "same").argmax())
        share, heights = shares[max(peak - 1, 0) : peak + 2].sum(), heights - edges[peak] - 0.05
        above, below = (opacities @ (side * heights > 0.15) for side in (1, -1))
        if share > 0.06 and normal @ start > slack:
            both = shares[np.abs(edges[:-1] - edges[peak]) > 0.5].sum() > share / 2  # a ceiling too
            floors.append((bonus * share, -normal if below > 6 * above and not both else normal))
    if floors:
        return max(floors, key=lambda floor: floor[0])[1]

    low, high = np.quantile(points, [0.001, 0.999], axis=0) + splats.centre / splats.radius
    lean = (low + high) / (high - low + 1e-30)  # ±1 if it starts at the origin, 0 if it is centred
    axis = int(np.abs(lean).argmax())
    standing = abs(abs(lean[axis]) - 1) < 0.06 and np.sort(np.abs(lean))[1] < 0.5
    return np.eye(3)[axis] * np.sign(lean[axis]) if standing else customary


def viewpoints(splats: Rasteriser, up: Array) -> Cameras:
    """Rings of cameras: inside a place, if the splats enclose one, or else around the object."""
    points = _sample(splats)[0]
    x = unit(np.cross(up, np.eye(3)[np.abs(up).argmin()]))
    axes = np.stack([x, np.cross(up, x), up])
    low, high = np.quantile(points @ axes.T, [0.02, 0.98], axis=0)
    across, tall = (high - low)[:2].mean() / 2, (high - low)[2] / 2

    def facing(places: Array, targets: Array) -> Cameras:
        places, targets = (splats.centre + splats.radius * p for p in (places, targets))
        return Cameras.look_at(places, targets, up=up, fov=_FOV, size=_SIZE)

    def rings(*rises: float) -> Array:
        """(N, 3) unit directions at these angles above level."""
        rise = np.radians(np.repeat(rises, _HEADINGS))
        angle = 2 * np.pi * (np.arange(len(rise)) + 3 * rise) / _HEADINGS
        return unit(np.column_stack([np.cos(angle), np.sin(angle), np.tan(rise)])) @ axes

    def clear(cameras: Cameras, distance: float) -> Array:
        """Whether each shows something, and little of it nearer than `distance`."""
        _, depth, opacity = splats.render(cameras.resized((16, 16)), np.zeros(3))
        solid = opacity > 0.5
        near = (solid & (depth < distance * splats.radius)).mean(axis=(1, 2))
        return (solid.mean(axis=(1, 2)) > 0.3) & (near < 0.15)

    # In a place, the splats crowd around the subject, and a camera has more of them at its back.
    for share in (0.8, 0.6, 0.45, 0.3) if across > 0.7 * tall else ():
        places = (distance := share * min(across, 2.5)) * rings(10, 22, 35)
        inwards = facing(places, np.zeros(3))
        behind = 2 * places - np.outer(places @ up, up) - 0.15 * distance * up
        outwards = facing(places, behind)[_HEADINGS : 2 * _HEADINGS]
        free, enclosed = clear(inwards, 0.35 * distance), clear(outwards, 0.25 * distance)
        if free.mean() > 0.5 and enclosed.mean() > 0.55:
            return Cameras.concatenate([inwards[free], outwards[enclosed]])
    centre = (low + high) / 2 @ axes
    reach = np.quantile(np.linalg.norm(points - centre, axis=1), 0.97) or 1.0
    distance = 1.1 * reach / np.sin(np.radians(_FOV / 2))
    rises = (0, 20, 40) if tall > across / 2 else (15, 35, 55)
    return facing(centre + distance * rings(*rises), centre)


def _sample(splats: Rasteriser) -> tuple[Array, Array, Array]:
    """Positions (M, 3), covariances (M, 3, 3) and opacities (M,), in the rasteriser's units."""
    rows = splats.rows[:: 1 + len(splats.rows) // _SAMPLE].astype(float)
    return rows[:, :3], rows[:, [[3, 4, 5], [4, 6, 7], [5, 7, 8]]], rows[:, 9]
