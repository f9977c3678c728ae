"""The paper's general goal: a view whose appearance or geometry is close to a target's."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from scene_search.geometry.cameras import Array, Cameras
from scene_search.io.transforms import fit_to_image
from scene_search.protocols.coverage import solid_depth
from scene_search.protocols.scorer import Criterion
from scene_search.protocols.survey import Lead, Survey
from scene_search.protocols.views import Views, render
from scene_search.support.errors import InputError, blame
from scene_search.support.identity import digest
from scorers.imaging.pictures import Picture, read_picture, resized
from scorers.matching.aligning import align, at_side

_TRIED = (12, 4, 1, 1)  # how many poses are aligned in each round
_SIDE = 96  # pixels on the short side of the views that are aligned


class _Matching(Criterion):
    """Scores minus the difference from a target. Preparing aligns the likeliest photos' poses."""

    _label: str
    _layers: Array  # (H, W, C), as aligning compares them

    def __init__(self, shape: tuple[int, ...], tolerance: float | None) -> None:
        if tolerance is not None and not tolerance >= 0:
            raise InputError(f"a tolerance cannot be {tolerance}")
        self.size = shape[1], shape[0]
        self.target = self.passing = None if tolerance is None else -tolerance

    @property
    def name(self) -> str:
        return self._label

    @property
    def settings(self) -> dict[str, Any]:
        return {"target": digest(self._layers)}

    def prepare(self, survey: Survey) -> Criterion:
        space, (height, width) = survey.space, self._layers.shape[:2]
        if abs(np.log(space.size[0] / space.size[1] * height / width)) > 0.03:
            raise InputError(f"{self.name} is {width}x{height}; search at that aspect")
        if survey.raw or not survey.coverage or survey.allowance < sum(_TRIED):
            return self
        poses = survey.photo_cameras.poses
        starts = space.cameras(space.points(survey.starts[[0] * len(poses)].replace(poses=poses)))
        batches = (at_side(starts[i : i + 64], 24) for i in range(0, len(starts), 64))
        likeness = np.concatenate([self._likeness(render(survey.scene, b)) for b in batches])
        cameras, ready = starts[np.argsort(-likeness, kind="stable")], copy.copy(self)
        for count in _TRIED:
            views = render(survey.scene, at_side(cameras[:count], _SIDE))
            fits = [self._align(views[i], "zoom" in space.names) for i in range(len(views))]
            cameras = Cameras.concatenate([c for c, _ in sorted(fits, key=lambda fit: fit[1])])
            ready.looks += len(views)
        depth = solid_depth(views)
        if len(depth := depth[np.isfinite(depth)]):
            reach = float(np.median(depth))
            centre = cameras.positions[0] + reach * cameras.forward[0]
            ready.leads = [Lead(centre, reach / 2, 1.0, cameras)]
        return ready

    def _likeness(self, views: Views) -> Array:
        """(N,) for choosing where to start, from small views that are roughly right at best."""
        return self(views)

    def _align(self, view: Views, zoom: bool) -> tuple[Cameras, float]:
        raise NotImplementedError


class Match(_Matching):
    """Minus the root mean square colour difference from a picture, over three scales.

    Args:
        tolerance: a search stops on coming this close; 0.03 is a good match for a photo.
        lens: a camera with the picture's lens, whose distortion and offset are then taken out.
    """

    def __init__(
        self, picture: Picture, tolerance: float | None = None, *, lens: Cameras | None = None
    ) -> None:
        self._layers = read_picture(picture)[0]
        if lens is not None:
            self._layers = _straightened(self._layers, lens[0])
        super().__init__(self._layers.shape, tolerance)
        self._label = f"match:{Path(picture).name}" if isinstance(picture, str | Path) else "match"
        self._copies: dict[tuple[int, ...], Array] = {}

    def __call__(self, views: Views) -> Array:
        return -np.mean([self._errors(views, side) for side in (6, 24, 96)], axis=0)

    def _errors(self, views: Views, side: int) -> list[float]:
        size = tuple(at_side(views.cameras[0], min(side, *views.cameras.shape)).size[0].tolist())
        if size not in self._copies:
            self._copies[size] = resized(self._layers, *size)
        wanted, errors = self._copies[size], []
        for image in (resized(color, *size) for color in views.color):
            image *= np.clip(wanted.mean() / (image.mean() + 1e-9), 0.8, 1.25)  # another exposure
            errors.append(float(np.sqrt(np.square(image - wanted).mean())))
        return errors

    def _likeness(self, views: Views) -> Array:
        return -np.mean([self._errors(views, side) for side in (2, 5)], axis=0)

    def _align(self, view: Views, zoom: bool) -> tuple[Cameras, float]:
        return align(view, self._layers, zoom=zoom)


def _straightened(image: Array, lens: Cameras) -> Array:
    """(H, W, 3) as a centred pinhole with the same vertical focal length would have taken it."""
    lens = fit_to_image(lens.replace(poses=np.eye(4)), (image.shape[1], image.shape[0]))
    rays = Cameras(np.eye(4), lens.focal[0, 1], lens.size).rays().reshape(-1, 3)
    places = np.nan_to_num(lens.project(rays)[0][0]).T[::-1] - 0.5
    planes = [
        ndimage.map_coordinates(p, places, order=1, mode="nearest")
        for p in np.moveaxis(image, 2, 0)
    ]
    return np.stack(planes, axis=-1).reshape(image.shape)


class MatchDepth(_Matching):
    """Minus the mean difference of log depth from a depth map, each pixel's capped at 1.

    Args:
        depth: (H, W) z-depth in world units, or a `.npy` file. Infinity is empty space, and NaN
            or 0 is unknown.
        tolerance: a search stops on coming this close.
    """

    def __init__(self, depth: Any, tolerance: float | None = None) -> None:
        named = isinstance(depth, str | Path)
        self._label = f"depth:{Path(depth).name}" if named else "depth"
        with blame(str(depth) if named else "the depth map"):
            given = np.lib.format.open_memmap(Path(depth).expanduser(), "r") if named else depth
            if np.asarray(given).dtype.kind not in "fiu":
                raise InputError(f"it must hold numbers, not {np.asarray(given).dtype}")
            self._depth = np.array(given, np.float32)
            known = np.isfinite(self._depth) & (self._depth > 0)
            if self._depth.ndim != 2 or not known.any():
                raise InputError("it must have shape (H, W), and hold some positive depths")
        super().__init__(self._depth.shape, tolerance)
        self._depth[~(self._depth > 0)] = np.nan
        far, typical = 2 * self._depth[known].max(), np.median(self._depth[known])
        self._layers = np.log(np.nan_to_num(self._depth, nan=float(typical), posinf=far))[..., None]

    def __call__(self, views: Views) -> Array:
        shapes = zip(views.cameras.shape, self._depth.shape, strict=True)
        rows, columns = (((np.arange(n) + 0.5) * theirs / n).astype(int) for n, theirs in shapes)
        wanted = self._depth[rows[:, None], columns]
        found, wanted = (np.log(d.clip(1e-30, 1e30)) for d in (solid_depth(views), wanted))
        errors = np.minimum(np.abs(found - wanted), 1)[:, ~np.isnan(wanted)]
        return -errors.mean(axis=1, dtype=float)

    def _align(self, view: Views, zoom: bool) -> tuple[Cameras, float]:
        return align(view, self._layers, zoom=zoom, on_depth=True)
