"""Rules of composition, applied to where DINOv2 finds a picture's subject.

The constants here were chosen by hand, and `benchmarks/criteria.py composition` checks them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from scene_search.geometry.cameras import Array
from scene_search.protocols.verdict import Verdict
from scorers.imaging.foreground import extent, subject
from scorers.visual.heads import predict

if TYPE_CHECKING:
    from scorers.models.dino import Features

# Each of these gives its rule one half. Raising the first is lenient, and the others strict.
_HALF_CUT = 0.8  # the interest at the frame's edge, where an even spread has 1
_HALF_SHARE = 0.1  # the subject's share of the frame
_HALF_LEVEL = 0.4  # the `level` head's output

_CUT_STEEPNESS = 4
_LEVEL_STEEPNESS = 4
_EDGE_WIDTH = 0.1  # as a share of the frame; higher wants more room around a subject
_BACKGROUND_WEIGHT = 0.3  # what attention counts for outside the subject's mask
_PLACE_TOLERANCE = 0.1  # how far beyond a line of thirds a subject may be, as a share of the frame
_THIRDS_PREFERENCE = 0.5  # the score lost for each frame's width from such a line to the middle
_BOX_SHARPNESS = 4  # the power of a mask that is boxed; higher ignores unsure patches

_THIRDS = 1 / 6  # from the middle of the frame to a line of thirds


def composition(features: Features) -> Verdict:
    """Return the composition of the pictures that have these `features`, and their subjects' boxes.

    It is the product of four parts, each from 0 to 1: `whole`, `size`, `place` and `level`.
    """
    masks = np.array(list(map(subject, features.patches, features.attention, strict=True)))
    interest = _interest(masks, features.attention)
    parts = {
        "whole": _whole(interest),
        "size": _size(masks),
        "place": _place(interest),
        "level": special.expit(_LEVEL_STEEPNESS * (predict("level", features) - _HALF_LEVEL)),
    }
    boxes = {i: extent(mask**_BOX_SHARPNESS) for i, mask in enumerate(masks) if mask.max() > 0.5}
    return Verdict(np.prod(list(parts.values()), axis=0), parts, boxes=boxes)


def _interest(masks: Array, attention: Array) -> Array:
    """Return each patch's share (N, R, C) of its picture's attention, favouring the subject.

    A mask takes what touches the border for background, so only attention can tell of a cut.
    """
    weights = attention * (_BACKGROUND_WEIGHT + masks)
    return weights / weights.sum(axis=(1, 2), keepdims=True)


def _whole(interest: Array) -> Array:
    """Return how clear of the frame's edge (N,) each picture's `interest` (N, R, C) is."""
    y, x = _patch_centres(interest.shape[1:])
    to_edge = np.min([x, y, 1 - x, 1 - y], axis=0)
    edge = np.exp(-np.square(to_edge / _EDGE_WIDTH))
    cut = (interest * edge).sum(axis=(1, 2)) / edge.mean()
    return 1 / (1 + (cut / _HALF_CUT) ** _CUT_STEEPNESS)


def _size(masks: Array) -> Array:
    """Return how far (N,) each subject in `masks` (N, R, C) is from being lost in its frame."""
    share = masks.mean(axis=(1, 2))
    return share**2 / (share**2 + _HALF_SHARE**2)


def _place(interest: Array) -> Array:
    """Return how well placed (N,) the centre of each picture's `interest` (N, R, C) is.

    Anywhere from the middle to a line of thirds is good, and the upright lines a little better.
    """
    y, x = _patch_centres(interest.shape[1:])
    centre = np.array([(interest * axis).sum(axis=(1, 2)) for axis in (x, y)])
    beyond_thirds = np.abs(centre - 0.5) - _THIRDS
    within = np.exp(-np.square(beyond_thirds.clip(min=0) / _PLACE_TOLERANCE).sum(axis=0))
    off_middle = 1 + _THIRDS_PREFERENCE * beyond_thirds[0].clip(max=0)
    return within * off_middle


def _patch_centres(shape: tuple[int, ...]) -> Array:
    """Return the y and x (2, R, C) of each patch's centre, as shares of the frame."""
    return (np.indices(shape) + 0.5) / np.reshape(shape, (2, 1, 1))
