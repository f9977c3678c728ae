"""Finding the thing in an example picture, and how the detector sees it."""

import numpy as np
from scipy import ndimage

from scene_search.geometry.cameras import Array, unit
from scorers.imaging.foreground import foreground
from scorers.models.dino import Dino
from scorers.models.owl import Owl

# These were chosen by hand.
_PLAIN_TOLERANCE = 0.03  # a pixel this near the border's median colour is backdrop
_PLAIN_BORDER = 0.8  # the share of the border that must be, for the backdrop to be plain
_LEAST_CUT_OUT = 0.005  # of the picture
_SALIENCY_PATCHES = 400
_MIDDLE_RADIUS = 0.2  # of the picture; the subject is expected there
_LEAST_OF_MIDDLE = 0.3  # the share of that which a salient subject must fill
_FALLBACK_RADIUS = 0.42  # of the disc that is taken otherwise
_CONTEXT = 1.6  # the detector is shown a square this many times the thing's longer side
_DETECTOR_SIDES = (160, 256, 384)  # at each of these sizes in pixels
_NEAR_BEST_OVERLAP = 0.6  # of the best box's with the thing, for another box to be considered


def subject_mask(image: Array, alpha: Array, dino: Dino) -> Array:
    """Return which pixels (H, W) are the thing: by alpha, a plain backdrop, or else saliency.

    Args:
        image: (H, W, 3) from 0 to 1.
        alpha: (H, W) from 0 to 1.
        dino: gives the saliency.
    """
    if alpha.min() < 0.5:
        return alpha > 0.5
    cut_out = _off_plain_backdrop(image)
    return _salient_middle(image, dino) if cut_out is None else cut_out


def bounding_box(mask: Array) -> Array:
    """Return the left, top, right and bottom (4,) of a `mask` (H, W), in pixels."""
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask.any(axis=0))
    return np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])


def around(image: Array, box: Array, extent: Array) -> Array:
    """Cut the (width, height) `extent` of an `image` about a `box`'s middle. Edges repeat."""
    left, top = np.round((box[:2] + box[2:] - extent) / 2).astype(int)
    columns = np.arange(left, left + round(extent[0])).clip(0, image.shape[1] - 1)
    rows = np.arange(top, top + round(extent[1])).clip(0, image.shape[0] - 1)
    return image[np.ix_(rows, columns)]


def detector_embedding(image: Array, box: Array, owl: Owl) -> Array:
    """Return how the detector `owl` embeds (E,) what is in a `box` of an `image`.

    As in OWL-ViT's own image-guided search: most boxes are background, so of those that fit the
    thing, the one least like the rest is taken.
    """
    sides = box[2:] - box[:2]
    square = around(image, box, np.full(2, _CONTEXT * sides.max()))
    wanted = 0.5 + np.concatenate([-sides, sides]) / (2 * _CONTEXT * sides.max())
    chosen = []
    for side in _DETECTOR_SIDES:
        (boxes,) = owl.detect(square[None], side)
        overlaps = _overlaps(boxes.corners, wanted)
        fitting = boxes.embeddings[overlaps >= _NEAR_BEST_OVERLAP * overlaps.max()]
        chosen.append(fitting[(fitting @ boxes.embeddings.mean(axis=0)).argmin()])
    return unit(np.mean(chosen, axis=0)).astype(np.float32)


def _overlaps(boxes: Array, box: Array) -> Array:
    """(B,) the intersection over union of `boxes` (B, 4) with one `box` (4,)."""
    common = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
    intersection = common.clip(0).prod(axis=1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + np.prod(box[2:] - box[:2])
    return intersection / (areas - intersection)


def _border(image: Array) -> Array:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _off_plain_backdrop(image: Array) -> Array | None:
    """All but the plain regions that touch the border; None if there is no such backdrop."""
    is_plain = np.abs(image - np.median(_border(image), axis=0)).max(axis=2) < _PLAIN_TOLERANCE
    if _border(is_plain).mean() <= _PLAIN_BORDER:
        return None
    regions = ndimage.label(is_plain)[0]
    touching = _border(regions)
    cut_out = ~np.isin(regions, touching[touching > 0])
    return cut_out if cut_out.mean() > _LEAST_CUT_OUT else None


def _salient_middle(image: Array, dino: Dino) -> Array:
    """The salient regions that reach the picture's middle; a disc, if little there stands out."""
    features = dino.embed(image[None], _SALIENCY_PATCHES)
    salient = foreground(image, features.patches[0], features.attention[0]) > 0.5
    y, x = (np.indices(salient.shape) + 0.5) / np.reshape(salient.shape, (2, 1, 1)) - 0.5
    from_centre = np.hypot(y, x)
    middle = from_centre < _MIDDLE_RADIUS
    if salient[middle].mean() < _LEAST_OF_MIDDLE:  # a thing off the edge looks like background
        return from_centre < _FALLBACK_RADIUS
    regions = ndimage.label(salient)[0]
    return salient & np.isin(regions, regions[middle])
