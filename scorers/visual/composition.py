"""Rules of composition, applied to where DINOv2 finds a picture's subject."""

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


def composition(features: Features) -> Verdict:
    """The product of four parts, each from 0 to 1, with the subjects' boxes."""
    masks = np.array([*map(subject, features.patches, features.attention)])
    parts = dict(zip(("whole", "size", "place"), _layout(masks, features.attention), strict=True))
    parts["level"] = special.expit(4 * (predict("level", features) - 0.4))
    boxes = {i: extent(mask**4) for i, mask in enumerate(masks) if mask.max() > 0.5}
    return Verdict(np.prod([*parts.values()], axis=0), parts, boxes=boxes)


def _layout(masks: Array, attention: Array) -> tuple[Array, Array, Array]:
    """Whether subjects (N, R, C) are clear of the edge, large enough, and well placed."""
    y, x = (np.indices(masks.shape[1:]) + 0.5) / np.reshape(masks.shape[1:], (2, 1, 1))
    edge = np.exp(-np.square(np.min([x, y, 1 - x, 1 - y], axis=0) / 0.1))
    # The mask takes what touches the border for background, so attention must tell of a cut.
    weights = attention * (0.3 + masks)
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    cut = (weights * edge).sum(axis=(1, 2)) / edge.mean()
    share = masks.mean(axis=(1, 2))
    across, down = ((weights * axis).sum(axis=(1, 2)) for axis in (x, y))
    # Anywhere from the middle to a line of thirds is good, and those lines are a little better.
    aside = np.abs(np.array([across, down]) - 0.5) - 1 / 6
    place = np.exp(-np.square(aside.clip(0) / 0.1).sum(axis=0)) * (1 + 0.5 * aside[0].clip(max=0))
    return 1 / (1 + (cut / 0.8) ** 4), share**2 / (share**2 + 0.1**2), place
