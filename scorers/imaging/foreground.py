"""Which pixels of a picture are its subject, from DINOv2's features and attention.

The constants here were chosen by hand, and `benchmarks/criteria.py saliency` checks them.
"""

import numpy as np
from scipy import ndimage, special

from scene_search.geometry.cameras import Array

# Choosing patches
_AFFINITY_SHARPNESS = 10  # higher keeps evidence among the most alike patches
_ATTENTION_FLOOR = 0.1  # higher forgives a patch more for drawing no attention
_BACKGROUND_QUANTILE = 0.95  # border patches with more attention than this are not background
_BACKGROUND_NEIGHBOURS = 2  # how many background patches each patch is compared with
_NEUTRAL_SIMILARITY = 0.6  # to the background; higher gives larger subjects
_ATTENTION_WEIGHT = 1.5  # in log odds, as is the next
_CONTRAST_WEIGHT = 18
_SMOOTHING_ROUNDS = 3

# Moving the edge
_BINS = (4, 4, 10, 10, 10)  # of the histograms over row, column, red, green and blue
_BIN_BLUR = (0.8, 0.8, 0.5, 0.5, 0.5)  # the deviation along each of those, in bins
_PSEUDOCOUNT = 0.05  # higher trusts a rare colour less
_PRIOR_RANGE = (0.02, 0.98)  # so that colour can overrule the surest patch
_PRIOR_WEIGHT = 0.7  # in log odds, as is the next
_COLOR_WEIGHT = 1.5
_PIXEL_BLUR = 1  # the deviation, in pixels, over which colour's evidence is pooled
_COLOR_ROUNDS = 2

_EXTENT_QUANTILES = (0.02, 0.98)  # so that stray pixels do not stretch a box


def foreground(image: Array, patches: Array, attention: Array) -> Array:
    """Return how surely each pixel (H, W) of a picture shows its subject, from 0 to 1.

    Args:
        image: (H, W, 3) from 0 to 1.
        patches: (R, C, E) its patches' features, of length one.
        attention: (R, C) the attention that each draws, with a mean of 1.
    """
    return _sharpened(image, subject(patches, attention))


def subject(patches: Array, attention: Array) -> Array:
    """Return how surely each patch (R, C) of a picture shows its subject, from 0 to 1.

    A subject draws attention, and is unlike the picture's border. Each gives a patch some log
    odds. Attention is spotty, so evidence is averaged among patches with like features, wherever
    they are, which spreads it over the whole of a thing.

    Args:
        patches: (R, C, E) the patches' features, of length one.
        attention: (R, C) the attention that each draws, with a mean of 1.
    """
    features = patches.reshape(attention.size, -1)
    similarity = features @ features.T
    np.fill_diagonal(similarity, -1)  # a patch is no evidence for itself
    affinity = special.softmax(_AFFINITY_SHARPNESS * similarity, axis=1)
    log_attention = np.log(attention.ravel() + _ATTENTION_FLOOR)
    salience = affinity @ (affinity @ log_attention)

    border = _border(attention.shape).ravel()
    background = border & (salience <= np.quantile(salience[border], _BACKGROUND_QUANTILE))
    nearest = np.sort(similarity[:, background])[:, -_BACKGROUND_NEIGHBOURS:]
    contrast = _NEUTRAL_SIMILARITY - nearest.mean(axis=1)

    log_odds = _ATTENTION_WEIGHT * salience + _CONTRAST_WEIGHT * contrast
    for _ in range(_SMOOTHING_ROUNDS):
        log_odds = (log_odds + affinity @ log_odds) / 2
    return special.expit(log_odds).reshape(attention.shape)


def extent(weights: Array) -> list[float]:
    """Return the box around nearly all of a mask's `weights` (H, W).

    It is left, top, right and bottom, as shares of the frame.
    """
    left, right = _span(weights.sum(axis=0))
    top, bottom = _span(weights.sum(axis=1))
    return [left, top, right, bottom]


def _span(weights: Array) -> list[float]:
    """Return where nearly all of `weights` (K,) starts and ends, as shares of their length."""
    cumulative = np.append(0, np.cumsum(weights))
    edges = np.linspace(0, 1, len(cumulative))
    return np.interp(_EXTENT_QUANTILES, cumulative / cumulative[-1], edges).tolist()


def _border(shape: tuple[int, ...]) -> Array:
    border = np.ones(shape, bool)
    border[1:-1, 1:-1] = False
    return border


def _sharpened(image: Array, coarse: Array) -> Array:
    """Return a `coarse` mask (R, C) at the size of `image` (H, W, 3), with its edges moved.

    The mask splits the pixels between two histograms over place and colour, one for the subject
    and one for the rest. Their ratio says which of the two a pixel's colour belongs to in that
    part of the picture. With the coarse mask as a prior, that gives a better mask to start from.
    """
    zoom = np.divide(image.shape[:2], coarse.shape)
    mask = ndimage.zoom(coarse, zoom, order=1, mode="nearest", grid_mode=True)
    prior = _PRIOR_WEIGHT * special.logit(mask.clip(*_PRIOR_RANGE))
    bins = _bin_of_each_pixel(image)
    for _ in range(_COLOR_ROUNDS):
        ratio = _histogram(bins, mask) / _histogram(bins, 1 - mask)
        log_odds = ndimage.gaussian_filter(np.log(ratio)[bins], _PIXEL_BLUR)
        mask = special.expit(_COLOR_WEIGHT * log_odds + prior)
    return mask


def _bin_of_each_pixel(image: Array) -> Array:
    """Return flat indices (H, W) into a histogram of shape `_BINS`, for `image` (H, W, 3)."""
    shape = image.shape[:2]
    places = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    # The root gives dark colours more bins, and the clip keeps white inside the last one.
    colors = np.sqrt(np.nan_to_num(image).clip(0, 0.99))
    coordinates = np.concatenate([places, np.moveaxis(colors, 2, 0)])
    indices = (coordinates * np.reshape(_BINS, (-1, 1, 1))).astype(int)
    return np.ravel_multi_index(indices, _BINS)


def _histogram(bins: Array, weights: Array) -> Array:
    """Return the smoothed, flat histogram of pixels with these `bins` and `weights` (H, W)."""
    counts = np.bincount(bins.ravel(), weights.ravel(), np.prod(_BINS))
    smoothed = ndimage.gaussian_filter(counts.reshape(_BINS), _BIN_BLUR, truncate=2)
    return smoothed.ravel() + _PSEUDOCOUNT
