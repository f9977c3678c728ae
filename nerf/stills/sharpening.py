"""Photo-sharp stills: the best few photos, warped into a view through the field's depth."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nerf.fitting.frame import Frame
from nerf.stills.photos import Photos
from nerf.stills.warp import Sources, blend, preference
from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.protocols.views import Views, bands
from scene_search.support.memo import Memo
from scene_search.support.threads import parallel

_HALO = 2  # rows beyond a band that the two 3 by 3 filters of `_field_weight` read

# The rest were chosen by hand. Weights are on the scale of `preference`.
_MOST_SOURCES = 6  # photos in one still; more cover more of it, and take longer
_MOST_TESTED = 10 * _MOST_SOURCES  # photos whose occlusion is tested in choosing them
_PROBES_ACROSS = 24  # points along a view's longer side, by which they are chosen
_FIRST_COVER = 0.05  # the weight that a probe starts with; less favours probes that have no photo
_DEPTH_SIDE = 100  # of the depth maps that say what a photo could not see
_DEPTH_SLACK = 1.06  # a probe is hidden from a photo beyond this multiple of its depth map
_ENOUGH_RESOLUTION = 0.8  # a photo is read with at least so many pixels across one of the view's
_MOST_HALVINGS = 6  # of a photo's size, as it is read

_FIELD_WEIGHT = 0.7  # more leaves more of a still to the field
_FIELD_WEIGHT_AT_EDGES = 10  # added at a silhouette
_EDGE_STEEPNESS = 20  # with this, a silhouette fades in between jumps in depth of 2.5% and 7.5%


class _Sightings(NamedTuple):
    """How each of N photos would see P points of a view, if nothing hid them."""

    places: Array  # (N, P, 2) as fractions of the photo; zero for a point outside it
    depths: Array  # (N, P)
    resolutions: Array  # (N, P) the photo's pixels across one of the view's; zero outside
    weights: Array  # (N, P) without the penalty for a lack of pixels that every photo has


class Stills:
    """Sharpens a field's views with its photos. Any number of threads may use it at once.

    Args:
        photos: the scene's, with their cameras in the world.
        render: the field's renderer, in the world. It gives the depth that each photo sees.
        frame: the field's, in which float32 is exact enough for the warp.
    """

    def __init__(self, photos: Photos, render: Callable[[Cameras], Views], frame: Frame) -> None:
        self._photos = photos
        self._render = render
        self._frame = frame
        self._cameras = frame.cameras(photos.cameras)
        self._depth_maps = Memo()

    def sharpen(self, views: Views, index: int) -> None:
        """Change one view's colour in place. What no photo shows is left to the field.

        Args:
            views: as the field rendered them, with depth and opacity.
            index: the one to change.
        """
        camera = self._frame.cameras(views.cameras[index])
        height, width = camera.shape
        stride = max(max(height, width) // _PROBES_ACROSS, 1)
        probe_depths = self._surface_depth(views, index, np.s_[::stride, ::stride])
        sizes = self._choose_photos(_sightings(self._cameras, camera, probe_depths, stride))
        if not sizes:
            return
        chosen = list(sizes)
        images = parallel(lambda photo: self._photos.read(photo, sizes[photo]), chosen)
        depth_maps = [self._depth_map(photo) for photo in chosen]
        sources = Sources.pack(self._cameras[chosen], images, depth_maps)

        for band in bands(height, width):
            top = max(band.start - _HALO, 0)
            depth = self._surface_depth(views, index, np.s_[top : band.stop + _HALO, :])
            inner = slice(band.start - top, band.stop - top)
            color = views.color[index, band]
            warped, weight = blend(sources, camera.rows(band), depth[inner], color)
            share = weight / (weight + _field_weight(depth)[inner])
            color += share[..., None] * (warped.clip(0, 1) - color)

    def _surface_depth(self, views: Views, index: int, region: tuple[slice, slice]) -> Array:
        """Return the depth of a region of one view in the frame, NaN where it is mostly clear."""
        assert views.depth is not None and views.opacity is not None
        solid = views.opacity[index][region] > 0.5
        return np.where(solid, views.depth[index][region] / self._frame.scale, np.nan)

    def _depth_map(self, photo: int) -> Array:
        """Return a small depth map of a photo in the frame, erring on the near side at edges."""

        def render() -> Array:
            camera = self._photos.cameras[photo]
            shrink = min(_DEPTH_SIDE / camera.size.max(), 1)
            depth = self._render(camera.resized(np.ceil(camera.size * shrink))).depth
            assert depth is not None
            return ndimage.minimum_filter(depth[0] / self._frame.scale, 3)

        return self._depth_maps.get(photo, render)

    def _choose_photos(self, sightings: _Sightings) -> dict[int, tuple[int, int]]:
        """Return the photos that together best cover a view, and the size at which to read each.

        It greedily raises the sum over the probes of the logarithm of their total weight, so a
        photo gains most where the others show least. Occlusion costs a render and can only lower
        a gain, so a photo is tested for it when it leads, and chosen if it then leads again.
        """
        weights = sightings.weights.copy()
        cover = np.full(weights.shape[1], _FIRST_COVER)
        gains = np.log1p(weights / cover).sum(axis=1)
        tested: set[int] = set()
        sizes: dict[int, tuple[int, int]] = {}
        while len(sizes) < _MOST_SOURCES and len(tested) < _MOST_TESTED and gains.max() > 0:
            best = int(gains.argmax())
            if best in tested:
                resolution = np.median(sightings.resolutions[best, weights[best] > 0])
                sizes[best] = _reading_size(self._cameras.size[best], resolution)
                cover += weights[best]
                weights[best] = 0
                gains = np.log1p(weights / cover).sum(axis=1)
            else:
                tested.add(best)
                weights[best] *= self._unoccluded(best, sightings)
                gains[best] = np.log1p(weights[best] / cover).sum()
        return sizes

    def _unoccluded(self, photo: int, sightings: _Sightings) -> Array:
        """Return (P,) bool: which of the points nothing hides from a photo."""
        depth_map = self._depth_map(photo)
        x, y = (sightings.places[photo] * depth_map.shape[::-1]).astype(int).T
        return sightings.depths[photo] < _DEPTH_SLACK * depth_map[y, x]


def _sightings(photos: Cameras, camera: Cameras, depth: Array, stride: int) -> _Sightings:
    """Project the points that a view shows into every photo, ignoring the photos' distortion.

    Args:
        photos, camera: the photos' cameras and the view's, in the frame.
        depth: the view's at every `stride`-th pixel each way; NaN where there is no point.
    """
    rows, columns = np.nonzero(np.isfinite(depth))
    z = depth[rows, columns]
    rays = camera.directions(np.stack([columns, rows], axis=1) * stride + 0.5)[0]
    points = camera.positions + z[:, None] * rays

    photos = photos.replace(distortion=0)
    pixels, depths = photos.project(points)
    places = np.nan_to_num(pixels / photos.size[:, None], nan=-1)
    inside = np.asarray(((places > 0) & (places < 1)).all(axis=-1))
    angles2 = np.square(unit(points - photos.positions[:, None]) - unit(rays)).sum(axis=-1)
    resolutions = photos.focal[:, :1] / np.where(inside, depths, np.inf) * z / camera.focal[0, 0]
    weights = preference(angles2, resolutions)
    weights /= np.minimum(resolutions.max(axis=0), 1) ** 2 + 1e-12
    return _Sightings(places * inside[..., None], depths, resolutions, weights)


def _reading_size(size: Array, resolution: float) -> tuple[int, int]:
    """Return the width and height at which a photo of `size` (2,) is about as sharp as the view.

    It shrinks by a power of two, at which JPEG decodes quickly.
    """
    halvings = math.floor(math.log2(resolution / _ENOUGH_RESOLUTION))
    width, height = np.ceil(size / 2 ** np.clip(halvings, 0, _MOST_HALVINGS))
    return int(width), int(height)


def _field_weight(depth: Array) -> Array:
    """Return (H, W) how much the field counts against the photos, from its `depth` (H, W).

    It counts most at a silhouette, where one pixel has two depths: the field handles that, and a
    warp cannot. A silhouette is a jump in depth within 3 by 3 pixels.
    """
    depth = np.nan_to_num(depth, nan=1e9)
    jump = ndimage.maximum_filter(depth, 3) / ndimage.minimum_filter(depth, 3) - 1
    silhouette = ndimage.uniform_filter(np.clip(_EDGE_STEEPNESS * jump - 0.5, 0, 1), 3)
    return _FIELD_WEIGHT + _FIELD_WEIGHT_AT_EDGES * silhouette
