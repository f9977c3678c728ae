"""The paper's general goal: a view whose appearance or geometry is close to a target's."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from scene_search.geometry.cameras import Array, Cameras
from scene_search.io.transforms import fit_to_image
from scene_search.protocols.scorer import Criterion, PreparedScorer
from scene_search.protocols.survey import Survey
from scene_search.protocols.verdict import Lead
from scene_search.protocols.views import Views, solid_depth
from scene_search.support.errors import InputError, blame
from scene_search.support.identity import digest
from scene_search.support.progress import tracked
from scorers.imaging.pictures import Picture, read_picture, resized
from scorers.matching.aligning import align, at_side

# These were chosen by hand. benchmarks/criteria.py checks them on held-out photos.
# A side is a count of pixels along a picture's shorter side.
_RANKED_SIDE = 24  # of the views by which the photos' poses are first ranked
_RANKED_BATCH = 64
_RANKING_SCALES = (2, 5)  # sides at which those are compared, since they are roughly right at best
_ALIGNED_SIDE = 96
_ALIGNED_COUNTS = (12, 4, 1, 1)  # how many poses are aligned in each round
_SCORING_SCALES = (6, 24, 96)  # the coarse ones give a slope far from the answer
_EXPOSURES = (0.8, 1.25)  # the range of gains by which a view may be matched to the target
_ASPECT_TOLERANCE = 0.03  # in the logarithm


class _Matching(Criterion):
    """Scores minus the difference from a target. Preparing aligns the likeliest photos' poses.

    Args:
        name: the scorer's.
        layers: (H, W, C) the target, as aligning compares it.
        tolerance: a search stops on coming this close.
    """

    _on_depth: bool

    def __init__(self, name: str, layers: Array, tolerance: float | None) -> None:
        if tolerance is not None and not tolerance >= 0:
            raise InputError(f"a tolerance must be 0 or more, not {tolerance}")
        self._name = name
        self._layers = layers
        self.default_size = layers.shape[1], layers.shape[0]
        self.default_target = self.passing = None if tolerance is None else -tolerance

    @property
    def name(self) -> str:
        return self._name

    @property
    def settings(self) -> dict[str, Any]:
        return {"target": digest(self._layers)}

    def prepare(self, survey: Survey) -> PreparedScorer:
        self._check_aspect(survey.space.size)
        affordable = survey.allowance >= sum(_ALIGNED_COUNTS)
        if survey.raw or survey.scene.visibility is None or not affordable:
            return self.as_prepared()
        cameras = self._likeliest_first(survey)
        zoom = "zoom" in survey.space.names
        looks = 0
        for count in tracked(_ALIGNED_COUNTS, "Aligning", len(_ALIGNED_COUNTS), show=False):
            views = survey.scene.render(at_side(cameras[:count], _ALIGNED_SIDE))
            fits = [
                align(views[i], self._layers, zoom=zoom, on_depth=self._on_depth)
                for i in range(len(views))
            ]
            fits.sort(key=lambda fit: fit[1])
            cameras = Cameras.concatenate([camera for camera, _ in fits])
            looks += len(views)
        return self.as_prepared(leads=_leads(cameras, views), looks=looks)

    def _check_aspect(self, size: tuple[int, int]) -> None:
        height, width = self._layers.shape[:2]
        if abs(np.log(size[0] / size[1] * height / width)) > _ASPECT_TOLERANCE:
            raise InputError(
                f"{self.name} is {width}x{height}; search at that aspect, not {size[0]}x{size[1]}"
            )

    def _likeliest_first(self, survey: Survey) -> Cameras:
        """The photos' poses, moved into the space, in order of their likeness to the target."""
        poses = survey.scene.photo_cameras.poses
        lenses = survey.starts[[0] * len(poses)]
        cameras = survey.space.cameras(survey.space.points(lenses.replace(poses=poses)))
        batches = at_side(cameras, _RANKED_SIDE).batches(_RANKED_BATCH)
        likeness = np.concatenate([self._likeness(survey.scene.render(b)) for b in batches])
        return cameras[np.argsort(-likeness, kind="stable")]

    def _likeness(self, views: Views) -> Array:
        return self(views)


class Match(_Matching):
    """Minus the root mean square colour difference from a picture, over three scales.

    Args:
        picture: a file, a PIL image or an array.
        tolerance: a search stops on coming this close; 0.03 is a good match for a photo.
        lens: a camera with the picture's lens, whose distortion and offset are then taken out.
    """

    _on_depth = False

    def __init__(
        self, picture: Picture, tolerance: float | None = None, *, lens: Cameras | None = None
    ) -> None:
        image = read_picture(picture)[0]
        if lens is not None:
            image = _straightened(image, lens[0])
        name = f"match:{Path(picture).name}" if isinstance(picture, str | Path) else "match"
        super().__init__(name, image, tolerance)
        self._copies: dict[tuple[int, ...], Array] = {}  # of the picture, by size

    def __call__(self, views: Views) -> Array:
        return -np.mean([self._errors(views, side) for side in _SCORING_SCALES], axis=0)

    def _likeness(self, views: Views) -> Array:
        return -np.mean([self._errors(views, side) for side in _RANKING_SCALES], axis=0)

    def _errors(self, views: Views, side: int) -> list[float]:
        camera = at_side(views.cameras[0], min(side, *views.cameras.shape))
        size = tuple(camera.size[0].tolist())
        if size not in self._copies:
            self._copies[size] = resized(self._layers, *size)
        wanted = self._copies[size]
        errors = []
        for color in views.color:
            image = resized(color, *size)
            image *= np.clip(wanted.mean() / (image.mean() + 1e-9), *_EXPOSURES)
            errors.append(float(np.sqrt(np.square(image - wanted).mean())))
        return errors


class MatchDepth(_Matching):
    """Minus the mean difference of log depth from a depth map, each pixel's capped at 1.

    Args:
        depth: (H, W) z-depth in world units, or a `.npy` file. Infinity is empty space, and NaN
            or 0 is unknown.
        tolerance: a search stops on coming this close.
    """

    _on_depth = True

    def __init__(self, depth: Any, tolerance: float | None = None) -> None:
        self._depth = _read_depth(depth)
        # Aligning needs a value everywhere: a typical one where unknown, and a far one for sky.
        known = self._depth[np.isfinite(self._depth)]
        filled = np.nan_to_num(self._depth, nan=float(np.median(known)), posinf=2 * known.max())
        name = f"depth:{Path(depth).name}" if isinstance(depth, str | Path) else "depth"
        super().__init__(name, np.log(filled)[..., None], tolerance)

    def __call__(self, views: Views) -> Array:
        sides = zip(views.cameras.shape, self._depth.shape, strict=True)
        rows, columns = (_nearest_pixels(count, theirs) for count, theirs in sides)
        wanted = _finite_log(self._depth[rows[:, None], columns])
        errors = np.minimum(np.abs(_finite_log(solid_depth(views)) - wanted), 1)
        return -errors[:, ~np.isnan(wanted)].mean(axis=1, dtype=float)


def _leads(cameras: Cameras, view: Views) -> list[Lead]:
    """The aligned camera, as a lead on the middle of its `view`; none if that shows nothing."""
    depth = solid_depth(view)
    solid = depth[np.isfinite(depth)]
    if not len(solid):
        return []
    distance = float(np.median(solid))
    centre = cameras.positions[0] + distance * cameras.forward[0]
    return [Lead(centre, distance / 2, 1.0, cameras)]


def _straightened(image: Array, lens: Cameras) -> Array:
    """(H, W, 3) as a centred pinhole with the same vertical focal length would have taken it."""
    lens = fit_to_image(lens.replace(poses=np.eye(4)), (image.shape[1], image.shape[0]))
    rays = Cameras(np.eye(4), lens.focal[0, 1], lens.size).rays().reshape(-1, 3)
    pixels = np.nan_to_num(lens.project(rays)[0][0])
    indices = pixels.T[::-1] - 0.5
    planes = [
        ndimage.map_coordinates(plane, indices, order=1, mode="nearest")
        for plane in np.moveaxis(image, 2, 0)
    ]
    return np.stack(planes, axis=-1).reshape(image.shape)


def _read_depth(source: Any) -> Array:
    """(H, W) float32 from an array or a file, with NaN wherever the depth is unknown."""
    is_file = isinstance(source, str | Path)
    with blame(str(source) if is_file else "the depth map"):
        if is_file:
            source = np.lib.format.open_memmap(Path(source).expanduser(), "r")
        values = np.asarray(source)
        if values.dtype.kind not in "fiu":
            raise InputError(f"it must hold numbers, not {values.dtype}")
        if values.ndim != 2:
            raise InputError(f"it must have shape (H, W), not {values.shape}")
        depth = np.array(values, np.float32)
        depth[~(depth > 0)] = np.nan
        if not np.isfinite(depth).any():
            raise InputError("it must hold some finite, positive depths, and has none")
    return depth


def _nearest_pixels(count: int, among: int) -> Array:
    """For each of `count` pixels along a side, the one of `among` that holds its middle."""
    return ((np.arange(count) + 0.5) * among / count).astype(int)


def _finite_log(depth: Array) -> Array:
    """So that sky matches sky, and differs greatly from all else."""
    return np.log(depth.clip(1e-30, 1e30))
