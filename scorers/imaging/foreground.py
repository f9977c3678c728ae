"""Which pixels of a picture are its subject, from DINOv2's features and attention."""

from __future__ import annotations

import numpy as np
from scipy import ndimage, special

from scene_search.geometry.cameras import Array

_BINS = (4, 4, 10, 10, 10)  # of the histograms over row, column, red, green and blue


def foreground(image: Array, patches: Array, attention: Array) -> Array:
    """(H, W) from 0 to 1, for an image (H, W, 3), its patches (R, C, E) and attention (R, C)."""
    return _sharpened(image, subject(patches, attention))


def subject(patches: Array, attention: Array) -> Array:
    """(R, C) from 0 to 1: patches that draw attention, and are unlike those along the border."""
    features = patches.reshape(attention.size, -1)
    similarity = features @ features.T
    np.fill_diagonal(similarity, -1)
    affinity = special.softmax(10 * similarity, axis=1)  # evidence spreads among like patches
    drawn = affinity @ (affinity @ np.log(attention.ravel() + 0.1))
    border = np.pad(np.zeros(np.subtract(attention.shape, 2), bool), 1, constant_values=1).ravel()
    backdrop = border & (drawn <= np.quantile(drawn[border], 0.95))
    vote = 1.5 * drawn + 18 * (0.6 - np.sort(similarity[:, backdrop])[:, -2:].mean(axis=1))
    for _ in range(3):
        vote = (vote + affinity @ vote) / 2
    return special.expit(vote).reshape(attention.shape)


def extent(weights: Array) -> list[float]:
    """Left, top, right and bottom of nearly all of a mask (H, W), as shares of the frame."""
    sums = (np.append(0, np.cumsum(weights.sum(axis=axis))) for axis in (0, 1))
    ends = [np.interp([0.02, 0.98], s / s[-1], np.linspace(0, 1, len(s))) for s in sums]
    return np.transpose(ends).ravel().tolist()


def _sharpened(image: Array, coarse: Array) -> Array:
    """A coarse mask at the image's size, with its edges moved to where the colour changes."""
    shape = image.shape[:2]
    scale = np.divide(shape, coarse.shape)
    mask = ndimage.zoom(coarse, scale, order=1, mode="nearest", grid_mode=True)
    prior = 0.7 * special.logit(mask.clip(0.02, 0.98))
    places = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    values = np.concatenate(
        [places, np.moveaxis(np.sqrt(np.nan_to_num(image).clip(0, 0.99)), 2, 0)]
    )
    bins = np.ravel_multi_index((values * np.reshape(_BINS, (5, 1, 1))).astype(int), _BINS)
    for _ in range(2):
        counts = [np.bincount(bins.ravel(), w.ravel(), np.prod(_BINS)) for w in (mask, 1 - mask)]
        blur = (0, 0.8, 0.8, 0.5, 0.5, 0.5)
        inside, outside = ndimage.gaussian_filter(np.reshape(counts, (2, *_BINS)), blur, truncate=2)
        odds = np.log((inside + 0.05) / (outside + 0.05)).ravel()[bins]
        mask = special.expit(1.5 * ndimage.gaussian_filter(odds, 1) + prior)
    return mask
