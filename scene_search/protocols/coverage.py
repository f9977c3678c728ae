"""How much of a view the photos really saw. It needs only depth and the training cameras."""

from __future__ import annotations

import math

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.protocols.views import Renderer, Views, render
from scene_search.support.errors import InputError

_MOST_PHOTOS = 320  # a larger capture is thinned evenly
_MAP, _PROBE = 48, 16  # pixels a side of the photos' depth maps, and of a view's
_MARGIN = 1.05  # how far behind a photo's surface a point still counts as on it
_TURN = math.radians(60)  # a photo from this far round gives half the credit
_SOFT = 25  # and so does one with this many pixels across the view, or a tenth of its own
_GLIMPSE = 0.25  # a view of an object must be this full of it, beside a typical photo


class Coverage:
    """Gives views a figure from 0 to 1: how much of the frame the photos vouch for.

    A point earns credit from a photo that saw it unobstructed, from a similar direction and with
    enough pixels, and a little more if others did too. Unseen space, holes, and the insides and
    backs of things earn none, and count three times over. Around an object on a clear
    background, empty pixels are left out, so long as the view shows a fair part of the object.
    A view of nothing has no coverage.

    Attributes:
        indices: which of the given cameras are used.
        narrowest: about the smallest angle, in radians, that a trusted view from among them spans.
    """

    def __init__(self, renderer: Renderer, cameras: Cameras) -> None:
        self._renderer, self.indices = renderer, spread_out(cameras, _MOST_PHOTOS)
        used = cameras[self.indices].replace(distortion=0, fisheye=False)
        self._maps = maps = used.resized((_MAP, _MAP))
        self._depth = depth = solid_depth(render(renderer, maps))
        edges = np.concatenate([depth[:, [0, -1]], depth[:, :, [0, -1]].transpose(0, 2, 1)])
        self._floating = bool(np.isinf(edges).mean() > 0.7)
        typical = np.median(np.isfinite(depth).mean(axis=(1, 2)))
        self._enough = max(_GLIMPSE * typical * self._floating, 1 / _PROBE**2)  # of a view, solid
        # Cell (y, x) is the furthest, or the nearest, of the four samples around a pixel's corner.
        wide = np.pad(depth, ((0, 0), (1, 1), (1, 1)), "edge")
        corners = wide[:, 1:, 1:], wide[:, 1:, :-1], wide[:, :-1, 1:], wide[:, :-1, :-1]
        self._reach = np.max(corners, axis=0) * np.float32(_MARGIN)
        self._clear = np.min(corners, axis=0) / np.float32(_MARGIN)

        # Single precision is quicker, and exact enough about the capture's own centre and size.
        self._origin = used.positions.mean(axis=0)
        positions = used.positions - self._origin
        right, up, back = used.rotations.transpose(2, 0, 1)
        x = maps.focal[:, :1] * right - (maps.principal[:, :1] + 0.5) * back
        y = -maps.focal[:, 1:] * up - (maps.principal[:, 1:] + 0.5) * back
        rows = np.stack([x, y, -back])
        offsets = -(rows * positions).sum(axis=-1, keepdims=True)
        self._projection = np.concatenate([rows, offsets], axis=-1).astype(np.float32)
        self._positions = positions.astype(np.float32)
        self._focal = used.focal[:, 1:].astype(np.float32)
        self._soft = float(min(_SOFT, np.median(used.size.min(axis=1)) / 10))
        self.narrowest = float(3.5 * self._soft / np.median(self._focal))

    @classmethod
    def of(cls, scene: Renderer) -> Coverage | None:
        """For a scene's own cameras; None if it has none, or gives no depth."""
        cameras = getattr(scene, "cameras", None)
        if cameras is None or not len(cameras):
            return None
        if render(scene, cameras[0].resized((_PROBE, _PROBE))).depth is None:
            return None
        return cls(scene, getattr(scene, "photo_cameras", cameras))

    def __call__(self, cameras: Cameras) -> Array:
        """(N,) coverage, from a small render of each camera."""
        probes = cameras.resized((_PROBE, _PROBE))
        depths, rays = solid_depth(render(self._renderer, probes)), probes.rays()
        angles = (cameras.size / cameras.focal).min(axis=1)
        views = zip(cameras.positions - self._origin, rays, depths, angles, strict=True)
        return np.array([self._view(*view) for view in views])

    def surface(self, count: int) -> Array:
        """(P, 3) about `count` points, spread evenly over what the photos show."""
        photo, y, x = np.nonzero(np.isfinite(self._depth))
        picked = np.random.default_rng(0).permutation(len(photo))[:count]
        photo, y, x = photo[picked], y[picked], x[picked]
        cameras = self._maps[photo]
        rays = cameras.directions(np.stack([x, y], axis=1)[:, None] + 0.5)[:, 0]
        return cameras.positions + self._depth[photo, y, x, None] * rays

    def detail(self, points: Array) -> Array:
        """(N, P) pixels to a world unit with which each photo saw each point; 0 if it did not."""
        depth, reach, _ = self._sight(points - self._origin, 1)
        return np.where(depth < reach, self._focal / depth, 0)

    def _sight(self, points: Array, w: float) -> tuple[Array, Array, Array]:
        """Each point's depth (N, P) in each photo, and how far that photo saw: 0 if out of frame.

        The third array is their cells in its map. With `w` 0, the points are directions.
        """
        x, y, z = self._projection @ np.insert(points, 3, w, axis=1).T.astype(np.float32)
        z = np.maximum(z, np.float32(1e-20))
        x, y = x / z, y / z
        inside = (np.minimum(x, y) > 0.5) & (np.maximum(x, y) < _MAP + 0.5) & (z > 1e-20)
        x, y = (np.where(inside, v, 0).astype(np.intp) for v in (x, y))
        cells = (np.arange(len(z))[:, None] * (_MAP + 1) + y) * (_MAP + 1) + x
        return z, np.where(inside, self._reach.take(cells), 0), cells

    def _view(self, position: Array, rays: Array, depth: Array, angle: float) -> float:
        hit = np.isfinite(depth)
        if not hit.any():
            return 0.0
        credit = self._credit(position, rays[hit], depth[hit], angle)
        if not self._floating:
            reach = self._sight(rays[~hit], 0)[1]  # sky is where most photos saw nothing too
            sky = np.isinf(reach).sum(axis=0) > np.count_nonzero(reach, axis=0) / 2
            credit = np.append(credit, sky)
        fullness = min(hit.mean() / self._enough, 1)
        return float(credit.mean() * (credit > 0.1).mean() ** 2 * fullness)

    def _credit(self, position: Array, rays: Array, depth: Array, angle: float) -> Array:
        """(P,) for the points at `depth` (P,) along `rays`, in a view `angle` across."""
        points = (position + depth[:, None] * rays).astype(np.float32)
        z, reach, cells = self._sight(points, 1)
        photo, point = np.nonzero(z < reach)
        towards, rays = points[point] - self._positions[photo], rays.astype(np.float32)
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        cosine = np.einsum("ij,ij->i", towards, rays[point])
        cosine /= np.sqrt(np.einsum("ij,ij->i", towards, towards))
        pixels = self._focal[photo, 0] / z[photo, point] * depth[point] * angle
        weight = 1 / (1 + np.square(np.arccos(cosine.clip(-1, 1)) / _TURN))
        weight *= np.square(pixels) / (np.square(pixels) + self._soft**2)
        best = np.zeros(len(points), weight.dtype)
        np.maximum.at(best, point, weight)
        # A veil of haze before the lens puts the whole view where photos saw clear air.
        through = z[photo, point] < self._clear.take(cells[photo, point])
        adrift = np.bincount(point, weight * (through - 0.7), len(points)) > 0
        best *= np.interp(adrift.sum() / _PROBE**2, (0.55, 0.8), (1, 0.5))
        return best * (1 - 0.4 / (1 + np.bincount(point, weight, len(points))) ** 1.5)


def solid_depth(views: Views) -> Array:
    """(N, H, W) depth where a view is mostly opaque, and infinity elsewhere."""
    if views.depth is None:
        raise InputError("this needs depth, and the renderer gives none")
    solid = views.depth >= 0  # not NaN
    if views.opacity is not None:
        solid &= views.opacity > 0.5
    return np.where(solid, views.depth, np.float32(np.inf))
