"""Moving a camera until what it saw lines up with a target picture or depth map.

This is direct image alignment. A view's pixels are lifted to points by their depth, and the camera
is moved until each point lands where the target has that point's colour, or its depth. Small
pictures go first, since they forgive a poor start, and each larger one refines the last.

A motion is seven numbers, in the view's own frame: a rotation vector, a translation in units of
the view's median depth, and the logarithm of a zoom.
"""

import numpy as np
from scipy import ndimage, optimize
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.views import Views, solid_depth
from scorers.imaging.pictures import resized

# How many of a motion's leading numbers may change.
_ROTATION = 3
_POSE = 6
_POSE_AND_ZOOM = 7

# These were chosen by hand, and `benchmarks/criteria.py match` checks them.
_SIDES = (8, 14, 26, 48, 96)  # pixels on the short side, at each scale
_MOST_POINTS = 1500  # at each scale; more cost time, and average out more noise
_MOST_EVALUATIONS = 9  # at each scale
_TOLERANCE = 1e-3  # a scale ends when a step lowers the cost by less than this share
_FIRST_STEP = 0.1  # the longest first step at each scale
_DIFFERENCE_STEP = 1e-3  # of the Jacobian's finite differences
_OUTLIER_SCALE = 0.1  # of the Cauchy loss: larger errors count for less and less
_OUTSIDE_ERROR = 0.08  # charged for a point that leaves the frame; higher holds points in it
_GAIN_RANGE = (0.7, 1.4)  # how far the target's exposure may differ
_LEAST_DEPTH = 1e-3  # keeps points behind the camera from dividing by zero


def at_side(cameras: Cameras, side: int) -> Cameras:
    """Return `cameras` resized to have `side` pixels on the short side of their pictures."""
    return cameras.resized(np.round(cameras.size * side / cameras.size.min(axis=1, keepdims=True)))


def align(
    view: Views, target: Array, *, zoom: bool, on_depth: bool = False
) -> tuple[Cameras, float]:
    """Return the camera from which a view's surfaces look most like a target, and the cost left.

    A view that has no solid surface, or is not finite, keeps its camera at an infinite cost.

    Args:
        view: one view, with depth.
        target: (H, W, 3) colour, or (H, W, 1) log depth, at the view's aspect.
        zoom: whether the focal length may change.
        on_depth: whether the target is log depth.
    """
    depth = solid_depth(view)[0]
    solid = np.isfinite(depth) & (depth > 0)
    if not solid.any() or not (on_depth or np.isfinite(view.color).all()):
        return view.cameras, np.inf
    median_depth = float(np.median(depth[solid]))
    if on_depth:
        depth = np.where(solid, depth, np.exp(target.max()))  # empty space stays behind things
        target = target - np.log(median_depth)
    else:
        depth = np.where(solid, depth, median_depth)
    log_depth = np.log(depth / median_depth)
    color = None if on_depth else view.color[0]

    coarsest, *finer = (
        _Scale(at_side(view.cameras, side), log_depth, color, target) for side in _SIDES
    )
    # The coarsest pictures fix a direction, but say too little about parallax.
    motion, cost = coarsest.fit(np.zeros(_POSE_AND_ZOOM), _ROTATION)
    for scale in finer:
        motion, cost = scale.fit(motion, _POSE_AND_ZOOM if zoom else _POSE)
    return _moved(view.cameras, motion, median_depth), cost


def _moved(camera: Cameras, motion: Array, median_depth: float) -> Cameras:
    pose = camera.poses[0].copy()
    pose[:3, 3] += pose[:3, :3] @ motion[3:6] * median_depth
    pose[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec(motion[:3]).as_matrix()
    return camera.replace(poses=pose, focal=camera.focal * np.exp(motion[6]))


class _Scale:
    """The alignment problem at one resolution, on P points of the view.

    Args:
        camera: the view's, at this resolution.
        log_depth: (H, W) the view's, relative to its median.
        color: (H, W, 3) the view's, or None to align on depth.
        target: (H, W, C) colour, or log depth relative to the view's median.
    """

    def __init__(
        self, camera: Cameras, log_depth: Array, color: Array | None, target: Array
    ) -> None:
        width, height = camera.size[0].tolist()
        self._camera = camera.replace(poses=np.eye(4))
        self._target = resized(target, width, height)
        chosen = np.random.default_rng(0).permutation(width * height)[:_MOST_POINTS]
        depth = np.exp(resized(log_depth, width, height))
        points = self._camera.rays()[0] * depth[..., None]
        self._points = points.reshape(-1, 3)[chosen]
        self._colors = None
        if color is not None:
            self._colors = resized(color, width, height).reshape(-1, 3)[chosen]

    def fit(self, start: Array, free: int) -> tuple[Array, float]:
        """Return the best motion near `start`, changing its first `free` numbers, and its cost.

        The Jacobian is taken by finite differences here, and not by SciPy, so that all its columns
        are one batch, and so that a point crossing the frame's edge is not taken for a slope.
        """
        basis = np.eye(free, len(start))
        probes = np.vstack([np.zeros_like(start), _DIFFERENCE_STEP * basis])

        def residuals(change: Array) -> Array:
            errors, inside = self._errors((start + change @ basis)[None])
            return np.where(inside, errors[0], _OUTSIDE_ERROR).ravel()

        def jacobian(change: Array) -> Array:
            errors, inside = self._errors(start + change @ basis + probes)
            slopes = inside * (errors[1:] - errors[0]) / _DIFFERENCE_STEP
            return slopes.reshape(free, -1).T

        solution = optimize.least_squares(
            residuals,
            np.zeros(free),
            jacobian,
            loss="cauchy",
            f_scale=_OUTLIER_SCALE,
            x_scale=_FIRST_STEP,
            ftol=_TOLERANCE,
            max_nfev=_MOST_EVALUATIONS,
        )
        return start + solution.x @ basis, float(solution.cost / len(solution.fun))

    def _errors(self, motions: Array) -> tuple[Array, Array]:
        """Compare the points with the target, after each of `motions` (M, 7).

        Returns:
            The differences (M, P, C), and which points (P, 1) the first motion leaves in frame.
        """
        pixels, depth = self._project(motions)
        inside = ((pixels[0] > 0) & (pixels[0] < self._camera.size)).all(axis=-1, keepdims=True)
        sampled = self._sample_target(pixels)
        if self._colors is None:
            return sampled - np.log(depth), inside
        gain = (sampled[0] * inside).sum() / ((self._colors * inside).sum() + 1e-9)
        return sampled - np.clip(gain, *_GAIN_RANGE) * self._colors, inside

    def _project(self, motions: Array) -> tuple[Array, Array]:
        """Return the points' pixels (M, P, 2) and depths (M, P, 1) after each of `motions`."""
        rotations = Rotation.from_rotvec(motions[:, :3]).as_matrix()
        local = (self._points - motions[:, None, 3:6]) @ rotations
        depth = np.maximum(-local[..., 2:], _LEAST_DEPTH)
        focal = self._camera.focal * np.exp(motions[:, None, 6:])
        return local[..., :2] * (1, -1) / depth * focal + self._camera.principal, depth

    def _sample_target(self, pixels: Array) -> Array:
        """Return the target's values (M, P, C) at `pixels` (M, P, 2), interpolated bilinearly."""
        rows_and_columns = np.moveaxis(pixels - 0.5, -1, 0)[::-1]
        channels = [
            ndimage.map_coordinates(channel, rows_and_columns, order=1, mode="nearest")
            for channel in np.moveaxis(self._target, -1, 0)
        ]
        return np.stack(channels, axis=-1)
