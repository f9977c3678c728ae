"""Yaw, pitch and roll, in degrees, and arcs of headings.

A camera at zero yaw, pitch and roll looks along x, with z up. Yaw turns it to the left, pitch
upwards, and roll clockwise.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.geometry.cameras import Array

FULL_CIRCLE = (-180.0, 180.0)

# Headings with no wider gap than this count as a full circle. Chosen by hand.
_WIDEST_GAP = 90.0
# The rotation of the camera at zero. Its columns point right, up and back.
_AHEAD = np.array([[0.0, 0, -1], [-1, 0, 0], [0, 1, 0]])


def rotations_of(yaw: Array, pitch: Array, roll: Array, axes: Array) -> Array:
    """Return the (N, 3, 3) camera rotations that have some angles.

    Args:
        yaw: (N,).
        pitch: (N,).
        roll: (N,).
        axes: (3, 3) with the x, y and z that the angles refer to as columns.
    """
    euler = np.stack([yaw, -pitch, roll], axis=1)
    return axes @ Rotation.from_euler("ZYX", euler, degrees=True).as_matrix() @ _AHEAD


def angles_of(rotations: Array, axes: Array) -> Array:
    """Return the (3, N) yaw, pitch and roll of some cameras. This undoes `rotations_of`.

    For a camera that looks straight up or down, yaw and roll are the same turn. It is given as yaw.

    Args:
        rotations: (N, 3, 3) of the cameras.
        axes: (3, 3) with the x, y and z that the angles refer to as columns.
    """
    turn = axes.T @ rotations @ _AHEAD.T
    forward, left, up = turn.transpose(2, 0, 1)
    level_length = np.hypot(forward[:, 0], forward[:, 1])
    vertical = level_length < 1e-7
    yaw = np.arctan2(forward[:, 1], forward[:, 0])
    yaw[vertical] = np.arctan2(-left[vertical, 0], left[vertical, 1])
    pitch = np.arctan2(forward[:, 2], level_length)
    roll = np.where(vertical, 0, np.arctan2(left[:, 2], up[:, 2]))
    return np.degrees(np.stack([yaw, pitch, roll]))


def wrapped(degrees: Array) -> Array:
    """Return the same angles as `degrees`, from -180 up to 180."""
    return (degrees + 180) % 360 - 180


def shortest_arc(headings: Array) -> tuple[float, float]:
    """Return (low, high) of the shortest arc that holds every heading, or else the full circle.

    The arc is what is left of the circle without the widest gap between neighbouring headings.

    Args:
        headings: (N,) from -180 to 180. `high` may lie above 180.
    """
    ordered = np.sort(headings)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if gaps.max() <= _WIDEST_GAP + 1e-6:
        return FULL_CIRCLE
    low = ordered[(gaps.argmax() + 1) % len(ordered)]
    return low, low + max(360 - gaps.max(), 0)
