"""Which surfaces each photo saw, from a small depth map of each. It is made once for a scene."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.protocols.views import Views, solid_depth
from scene_search.support.progress import tracked

# These were chosen by hand, on the captures in docs/performance.md.
_MOST_PHOTOS = 320  # a larger capture is thinned evenly
_MAP_SIDE = 48  # pixels, of each photo's depth map
_DEPTH_MARGIN = 1.05  # a point within this factor of a photo's depth is on its surface
_EMPTY_BORDER = 0.7  # if more of the photos' borders are empty, the capture is of a lone object
_SURFACE_SAMPLES = 8_000  # points that stand for the scene's surface when photos are chosen
_SEEN_DISCOUNT = 0.3  # of a surface's worth, which the closest photo of it uses up

_BATCH = 32  # depth maps between reports of progress
_NEAR = 1e-20  # a smaller depth is behind the camera


class Sight(NamedTuple):
    """Where P points lie in N photos. Each array is (N, P).

    Attributes:
        depth: the point's z-depth in the photo.
        reach: how far the photo saw in that direction; 0 if the point is out of its frame.
        cells: the point's cell in the depth maps, for `Visibility.clear_depth`.
    """

    depth: Array
    reach: Array
    cells: Array


class Visibility:
    """The depth maps of a scene's photos, ready to say which photos saw a point.

    It keeps no reference to the scene, and never changes.

    Args:
        render: the scene's renderer, which must give depth.
        cameras: the photos' cameras.

    Attributes:
        photos: (N,) which of the cameras are used.
        cameras: those N cameras, as pinholes.
        origin: (3,) their centre. `sight` works about it, so that float32 is exact enough.
        lone_object: whether the photos show an object on an empty background.
        typical_solid: the share of a typical photo that shows a surface.
    """

    def __init__(self, render: Callable[[Cameras], Views], cameras: Cameras) -> None:
        self.photos = spread_out(cameras, _MOST_PHOTOS)
        self.cameras = cameras[self.photos].replace(distortion=0, fisheye=False)
        self.origin = self.cameras.positions.mean(axis=0)
        self._maps = self.cameras.resized((_MAP_SIDE, _MAP_SIDE))
        self._projection = _projections(self._maps, self.origin)
        self._depth = _depth_maps(render, self._maps)

        rows = self._depth[:, [0, -1]]
        columns = self._depth[:, :, [0, -1]].transpose(0, 2, 1)
        self.lone_object = bool(np.isinf(np.concatenate([rows, columns])).mean() > _EMPTY_BORDER)
        self.typical_solid = np.median(np.isfinite(self._depth).mean(axis=(1, 2)))

        # A cell lies between four pixel centres, and holds the furthest or nearest of their depths.
        padded = np.pad(self._depth, ((0, 0), (1, 1), (1, 1)), "edge")
        corners = [padded[:, 1:, 1:], padded[:, 1:, :-1], padded[:, :-1, 1:], padded[:, :-1, :-1]]
        self._reach = np.max(corners, axis=0) * np.float32(_DEPTH_MARGIN)
        self._clear = np.min(corners, axis=0) / np.float32(_DEPTH_MARGIN)

    def sight(self, points: Array, *, directions: bool = False) -> Sight:
        """Project points into every photo. A photo saw a point if its depth is under the reach.

        Args:
            points: (P, 3) offsets from `origin`.
            directions: they are points at infinity instead.
        """
        homogeneous = np.insert(points, 3, 0 if directions else 1, axis=1)
        x, y, depth = self._projection @ homogeneous.T.astype(np.float32)
        depth = np.maximum(depth, np.float32(_NEAR))
        x = x / depth
        y = y / depth
        inside = (np.minimum(x, y) > 0.5) & (np.maximum(x, y) < _MAP_SIDE + 0.5) & (depth > _NEAR)
        column = np.where(inside, x, 0).astype(np.intp)
        row = np.where(inside, y, 0).astype(np.intp)
        photo = np.arange(len(depth))[:, None]
        cells = (photo * (_MAP_SIDE + 1) + row) * (_MAP_SIDE + 1) + column
        return Sight(depth, np.where(inside, self._reach.take(cells), 0), cells)

    def clear_depth(self, cells: Array) -> Array:
        """Return the depth up to which a photo saw only clear air, at these `cells` of a Sight."""
        return self._clear.take(cells)

    def covering_photos(self, count: int) -> list[int]:
        """Choose up to `count` photos that show every surface several times, and closely.

        It is a greedy set cover. Each step takes the photo that shows the most worth, and a
        surface's worth falls each time that it is shown.
        """
        sight = self.sight(self._surface() - self.origin)
        focal = self.cameras.focal[:, 1:].astype(np.float32)
        detail = np.where(sight.depth < sight.reach, focal / sight.depth, 0)  # pixels to a unit
        detail /= detail.max(axis=0, initial=1e-30)
        # A surface that few photos show has few sample points too, so those count for more.
        worth = 1 / np.sqrt(1 + (detail > 0).sum(axis=0), dtype=np.float32)
        chosen = list[int]()
        for _ in range(min(count, len(detail))):
            gains = detail @ worth
            gains[chosen] = -1
            chosen.append(int(gains.argmax()))
            worth *= 1 - _SEEN_DISCOUNT * detail[chosen[-1]]
        return sorted(self.photos[chosen].tolist())

    def _surface(self) -> Array:
        """(P, 3) points, spread evenly over what the photos show."""
        solid = np.argwhere(np.isfinite(self._depth))
        picked = np.random.default_rng(0).permutation(len(solid))[:_SURFACE_SAMPLES]
        photo, y, x = solid[picked].T
        cameras = self._maps[photo]
        pixels = np.stack([x, y], axis=1)[:, None] + 0.5
        rays = cameras.directions(pixels)[:, 0]
        return cameras.positions + self._depth[photo, y, x, None] * rays


def _depth_maps(render: Callable[[Cameras], Views], cameras: Cameras) -> Array:
    batches = cameras.batches(_BATCH)
    steps = tracked(batches, "Measuring coverage", len(batches), show=False)
    return np.concatenate([solid_depth(render(batch)) for batch in steps])


def _projections(cameras: Cameras, origin: Array) -> Array:
    """(3, N, 4) float32 rows that take a point about `origin` to (x, y, 1) times its depth.

    x and y are half a pixel more than a camera's own, so that they round down to a cell.
    """
    right, up, back = cameras.rotations.transpose(2, 0, 1)
    x = cameras.focal[:, :1] * right - (cameras.principal[:, :1] + 0.5) * back
    y = -cameras.focal[:, 1:] * up - (cameras.principal[:, 1:] + 0.5) * back
    rows = np.stack([x, y, -back])
    offsets = -(rows * (cameras.positions - origin)).sum(axis=-1, keepdims=True)
    return np.concatenate([rows, offsets], axis=-1).astype(np.float32)
