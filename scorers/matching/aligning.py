"""Moving a camera until what it saw lines up with a target, coarse to fine."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.views import Views, solid_depth
from scorers.imaging.pictures import resized

_SIDES, _STEPS, _POINTS = (8, 14, 26, 48, 96), 8, 1500
_NUDGE = 1e-3


def at_side(cameras: Cameras, side: int) -> Cameras:
    """The same pictures, with so many pixels on the short side."""
    return cameras.resized(np.round(cameras.size * side / cameras.size.min(axis=1, keepdims=True)))


def align(
    view: Views, target: Array, *, zoom: bool, on_depth: bool = False
) -> tuple[Cameras, float]:
    """The camera from which one view's surfaces look most like `target`, and the error left.

    Args:
        target: (H, W, C) colour or, `on_depth`, log depth.
        zoom: whether the focal length may change.
    """
    depth = solid_depth(view)[0]
    if not (solid := np.isfinite(depth) & (depth > 0)).any():
        return view.cameras, np.inf
    reach = float(np.median(depth[solid]))
    # Empty space stays behind the things in front of it.
    depth = np.where(solid, depth, np.exp(target.max()) if on_depth else reach)
    motion, error = np.zeros(7), np.inf
    for side in _SIDES:
        level = _Level(
            view, np.log(depth / reach), target - on_depth * np.log(reach), side, on_depth
        )
        # The coarsest pictures fix a direction, but say too little about parallax.
        motion, error = level.descend(motion, 3 if side == _SIDES[0] else 6 + zoom)
    pose, turn = view.cameras.poses[0].copy(), Rotation.from_rotvec(motion[:3]).as_matrix()
    pose[:3, 3] += pose[:3, :3] @ motion[3:6] * reach
    pose[:3, :3] = pose[:3, :3] @ turn
    return view.cameras.replace(poses=pose, focal=view.cameras.focal * np.exp(motion[6])), error


class _Level:
    """One scale. A motion is a rotation vector, a step in median depths, and a log zoom."""

    def __init__(self, view: Views, depth: Array, target: Array, side: int, on_depth: bool) -> None:
        self._camera = camera = at_side(view.cameras, side).replace(poses=np.eye(4))
        size = camera.size[0].tolist()
        points = camera.rays()[0] * np.exp(resized(depth, *size))[..., None]
        chosen = np.random.default_rng(0).permutation(size[0] * size[1])[:_POINTS]
        self._points, self._target = points.reshape(-1, 3)[chosen], resized(target, *size)
        self._colors = None if on_depth else resized(view.color[0], *size).reshape(-1, 3)[chosen]

    def descend(self, motion: Array, free: int) -> tuple[Array, float]:
        """Damped Gauss-Newton steps in the first `free` parts, with outliers weighted down."""
        damping, nudges = 1e-3, np.eye(8, 7, -1)[: free + 1] * _NUDGE
        errors, inside = self._errors(motion + nudges)
        for _ in range(_STEPS):
            weights = inside[0] / (1 + np.square(errors[0] / 0.1))
            slopes = (errors[1:] - errors[0]) / _NUDGE
            normal = slopes * weights @ slopes.T
            normal += damping * (np.trace(normal) / free + 1e-12) * np.eye(free)
            step = np.pad(np.linalg.solve(normal, slopes @ (weights * errors[0])), (0, 7 - free))
            tried = self._errors(motion - step + nudges)
            if _cost(*tried) < _cost(errors, inside):
                motion, (errors, inside), damping = motion - step, tried, damping / 4
            else:
                damping *= 10
        return motion, _cost(errors, inside)

    def _errors(self, motions: Array) -> tuple[Array, Array]:
        """(M, K) differences from the target, and whether each point is in its frame."""
        camera, turns = self._camera, Rotation.from_rotvec(motions[:, :3]).as_matrix()
        local = (self._points - motions[:, None, 3:6]) @ turns
        depth = np.maximum(-local[..., 2:], 1e-3)
        pixels = local[..., :2] * (1, -1) / depth * camera.focal * np.exp(motions[:, None, 6:])
        pixels += camera.principal
        inside = ((pixels > 0) & (pixels < camera.size)).all(axis=-1, keepdims=True)
        places = np.moveaxis(pixels - 0.5, -1, 0)[::-1]
        planes = np.moveaxis(self._target, -1, 0)
        seen = np.stack(
            [ndimage.map_coordinates(p, places, order=1, mode="nearest") for p in planes], -1
        )
        errors = seen - (np.log(depth) if self._colors is None else self._colors)
        if self._colors is not None:  # allow for another exposure
            gain = (seen[0] * inside[0]).sum() / ((self._colors * inside[0]).sum() + 1e-9)
            errors -= (np.clip(gain, 0.7, 1.4) - 1) * self._colors
        flat = len(motions), -1
        return errors.reshape(flat), np.broadcast_to(inside, errors.shape).reshape(flat)


def _cost(errors: Array, inside: Array) -> float:
    """A point that leaves the frame costs as a middling error does."""
    return float(np.where(inside[0], np.log1p(np.square(errors[0] / 0.1)), 0.5).mean())
