"""Photo-sharp stills: the best few photos, warped into a view through the field's depth."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from nerf.fitting.frame import Frame
from nerf.fitting.rays import lens_grids
from nerf.stills.photos import Photos
from nerf.stills.warp import Sources, blend, preference
from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.protocols.views import Views, bands
from scene_search.support.threads import cores, parallel

_SOURCES = 6
_HALO = 2  # rows beyond a band that `_field_weight` reads
_DEPTH_SIDE = 100  # of the depth maps that say what a photo could not see
_FIELD, _FIELD_AT_EDGES = 0.7, 10  # its weight, on the scale of `preference`


class Stills:
    """Sharpens views. `render` gives the depth at which each photo sees the scene."""

    def __init__(self, photos: Photos, render: Callable[[Cameras], Views], frame: Frame) -> None:
        self._photos, self._render, self._frame = photos, render, frame
        self._cameras = frame.cameras(photos.cameras)
        self._depths: dict[int, Array] = {}

    def sharpen(self, views: Views, index: int) -> None:
        """Change one view's colour in place. What no photo shows is left to the field."""
        camera, color = self._frame.cameras(views.cameras[index]), views.color[index]
        height, width = camera.shape

        def solid(*region: slice) -> Array:
            """Depth in the frame, and NaN where the view is mostly clear."""
            assert views.depth is not None and views.opacity is not None
            depth, opacity = views.depth[index][region], views.opacity[index][region]
            return np.where(opacity > 0.5, depth / self._frame.scale, np.nan)

        stride = max(max(height, width) // 24, 1)
        chosen = self._choose(camera, solid(*[slice(None, None, stride)] * 2), stride)
        if not chosen:
            return
        images = parallel(lambda i: self._photos.read(i, chosen[i]), chosen)
        sources = Sources.pack(self._cameras[[*chosen]], images, [self._depth(i) for i in chosen])
        for band in bands(height, width):
            top = max(band.start - _HALO, 0)
            depth = solid(slice(top, band.stop + _HALO))
            inner = slice(band.start - top, band.stop - top)
            blended = _blend(sources, camera.rows(band), depth[inner], color[band])
            share = blended[..., 3] / (blended[..., 3] + _field_weight(depth)[inner])
            color[band] += share[..., None] * (blended[..., :3].clip(0, 1) - color[band])

    def _depth(self, photo: int) -> Array:
        """A small depth map of a photo, erring on the near side at edges."""
        if photo not in self._depths:
            camera = self._photos.cameras[photo]
            small = camera.resized(np.ceil(camera.size * min(_DEPTH_SIDE / camera.size.max(), 1)))
            depth = self._render(small).depth
            assert depth is not None
            self._depths[photo] = ndimage.minimum_filter(depth[0] / self._frame.scale, 3)
        return self._depths[photo]

    def _choose(self, camera: Cameras, depth: Array, stride: int) -> dict[int, tuple[int, int]]:
        """The photos that together best cover a view, and the size at which to read each.

        Args:
            depth: at every `stride`-th pixel each way.
        """
        rows, columns = np.nonzero(np.isfinite(depth))
        z = depth[rows, columns]
        rays = camera.directions(np.stack([columns, rows], axis=1) * stride + 0.5)[0]
        points, cameras = camera.positions + z[:, None] * rays, self._cameras.replace(distortion=0)
        pixels, distances = cameras.project(points)
        places = np.nan_to_num(pixels / cameras.size[:, None], nan=-1)
        inside: Any = ((places > 0) & (places < 1)).all(axis=-1)
        turn = np.square(unit(points - cameras.positions[:, None]) - unit(rays)).sum(axis=-1)
        resolution = (
            cameras.focal[:, :1] / np.where(inside, distances, np.inf) * z / camera.focal[0, 0]
        )
        weights = preference(turn, resolution)
        weights /= np.minimum(resolution.max(axis=0), 1) ** 2 + 1e-12

        chosen: dict[int, tuple[int, int]] = {}
        covered, tested = np.full(len(points), 0.05), set[int]()
        gains = np.log1p(weights / covered).sum(axis=1)
        while len(chosen) < _SOURCES and len(tested) < 10 * _SOURCES and gains.max() > 0:
            i = int(gains.argmax())
            if i in tested:
                covered += weights[i]
                finer = np.median(resolution[i, weights[i] > 0]) / 0.8
                # JPEG decodes quickly at these factors, and about as sharp as the view is enough.
                factor = 2 ** np.clip(math.floor(math.log2(finer)), 0, 6)
                width, height = -(-cameras.size[i] // factor)
                chosen[i], weights[i] = (int(width), int(height)), 0
                gains = np.log1p(weights / covered).sum(axis=1)
            else:  # occlusion costs a render, so only a front runner is tested for it
                tested.add(i)
                shown = self._depth(i)
                x, y = (places[i] * inside[i, :, None] * shown.shape[::-1]).astype(int).T
                weights[i] *= distances[i] < 1.06 * shown[y, x]
                gains[i] = np.log1p(weights[i] / covered).sum()
        return chosen


def _field_weight(depth: Array) -> Array:
    """At a silhouette one pixel has two depths, which the field handles and a warp cannot."""
    known = np.nan_to_num(depth, nan=1e9)
    jump = ndimage.maximum_filter(known, 3) / ndimage.minimum_filter(known, 3) - 1
    return _FIELD + _FIELD_AT_EDGES * ndimage.uniform_filter(np.clip(20 * jump - 0.5, 0, 1), 3)


def _blend(sources: Sources, camera: Cameras, depth: Array, color: Array) -> Array:
    view = np.zeros((3, 4), np.float32)
    view[0, :3], view[1, :3], view[2, 0] = camera.positions, camera.forward, camera.focal[0, 0]
    given = (
        view,
        lens_grids(camera)[0],
        np.ascontiguousarray(depth, np.float32),
        np.ascontiguousarray(color),
    )
    out = np.empty((*depth.shape, 4), np.float32)
    parallel(lambda part: blend(sources, *given, out, part, cores()), range(cores()))
    return out
