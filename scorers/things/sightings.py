"""The best boxes in each photo, and how well spheres in the world agree with them.

A sphere is an array (4,) of its centre and radius. Places in a photo are tangents from its axis.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torchvision.ops import nms

from scene_search.geometry.cameras import Array
from scorers.things.index import Index

# These were chosen by hand, on the captures in docs/performance.md.
_BOXES = 16  # that are kept from each photo
_SAME_BOX_OVERLAP = 0.5  # the intersection over union at which the weaker of two is dropped
_EDGE = 0.012  # a box within this share of the frame's edge may have been cut by it
_CUT_WEIGHT = 0.6  # of such a box's score
_OFFSET_VARIANCE = 0.3  # in squared half sides: a sphere this far from a box's middle fits by 1/e
_SIZE_VARIANCE = 0.25  # likewise, in the squared logarithm of their ratio of sizes

_WIDEST_HALF = 10  # tangents are capped, for a sphere that is beside or around the camera
_FURTHEST_MIDDLE = 99


class Sightings:
    """The best K boxes in each of N photos.

    Args:
        index: all the boxes.
        scores: (B,) from 0 to 1 for each photo's.

    Attributes:
        cameras: the photos'.
        scores: (N, K), with zeros where a photo has fewer boxes.
        rays: (N, K, 3) through each box's middle, with unit z-depth.
        halves: (N, K) half of each box's longer side.
    """

    def __init__(self, index: Index, scores: Sequence[Array]) -> None:
        self.cameras = cameras = index.cameras
        self.scores = np.zeros((len(scores), _BOXES))
        corners = np.zeros((len(scores), _BOXES, 4))
        for photo, (boxes, score) in enumerate(zip(index.boxes, scores, strict=True)):
            kept = nms(torch.tensor(boxes.corners), torch.tensor(score).float(), _SAME_BOX_OVERLAP)
            best = kept.numpy()[:_BOXES]
            self.scores[photo, : len(best)] = score[best]
            corners[photo, : len(best)] = boxes.corners[best]
        self._cut = ((corners < _EDGE) | (corners > 1 - _EDGE)).any(axis=-1)

        low = corners[..., :2] * cameras.size[:, None]
        high = corners[..., 2:] * cameras.size[:, None]
        self.rays = cameras.directions((low + high) / 2)
        focal = cameras.focal[:, None]
        principal = cameras.principal[:, None]
        frame_corners = np.stack([np.zeros_like(cameras.size), cameras.size], axis=1)
        self._frames = (frame_corners - principal) / focal  # (N, 2 corners, 2 axes)
        self._low = (low - principal) / focal
        self._high = (high - principal) / focal
        self.halves = np.maximum((self._high - self._low).max(axis=-1) / 2, 1e-6)

    def fits(self, sphere: Array) -> Array:
        """Rate (N, K) from 0 to 1 how well one `sphere` fits every box."""
        photos, boxes = np.indices(self.scores.shape).reshape(2, -1)
        return self._fit(sphere[None], photos, boxes).reshape(self.scores.shape)

    def support(self, spheres: Array, scores: Array) -> Array:
        """Sum, over the photos, the best product of fit and score that each sphere has there.

        Args:
            spheres: (H, 4).
            scores: (N, K) to use for the boxes. Those at zero are skipped.
        """
        photos, boxes = np.nonzero(scores > 0)
        if not len(photos):
            return np.zeros(len(spheres))
        weights = (scores * np.where(self._cut, _CUT_WEIGHT, 1))[photos, boxes].astype(np.float32)
        votes = self._fit(spheres, photos, boxes) * weights
        firsts = np.unique(photos, return_index=True)[1]
        return np.maximum.reduceat(votes, firsts, axis=1).sum(axis=1)

    def _fit(self, spheres: Array, photos: Array, boxes: Array) -> Array:
        """(H, M) from 0 to 1: how well each sphere fits each of M boxes, in place and in size.

        A box is compared with the part of the sphere that its frame holds, so one that the frame
        cuts does not drag a large thing to the side or shrink it.
        """
        offsets = spheres[:, :3] - self.cameras.positions[:, None]
        x, y, back = (offsets @ self.cameras.rotations)[photos].astype(np.float32).T
        depth = np.maximum(-back, np.float32(1e-20))
        radius = spheres[:, 3:].astype(np.float32)
        half = np.where(back < 0, np.minimum(radius / depth, _WIDEST_HALF), 0)

        squared_offset = np.zeros_like(x)
        longer_half = np.zeros_like(x)
        for axis, middle in enumerate((x / depth, -y / depth)):
            first, last = self._frames[photos, :, axis].T.astype(np.float32)
            low = np.clip(middle - half, first, last)
            high = np.clip(middle + half, first, last)
            box_low = self._low[photos, boxes, axis].astype(np.float32)
            box_high = self._high[photos, boxes, axis].astype(np.float32)
            # Where the box is whole on this axis, its middle and size are the sphere's own.
            whole = np.minimum(box_low - first, last - box_high) > _EDGE * (last - first)
            own_middle = middle.clip(-_FURTHEST_MIDDLE, _FURTHEST_MIDDLE)
            expected_middle = np.where(whole, own_middle, (low + high) / 2)
            expected_half = np.where(whole, half, (high - low) / 2)
            squared_offset += np.square(expected_middle - (box_low + box_high) / 2)
            longer_half = np.maximum(longer_half, np.where(high > low, expected_half, 0))

        halves = self.halves[photos, boxes].astype(np.float32)
        misplaced = squared_offset / (_OFFSET_VARIANCE * halves**2)
        missized = np.log(longer_half / halves + 1e-9) ** 2 / _SIZE_VARIANCE
        return np.exp(-misplaced - missized)
