"""Linear heads on DINOv2-small. `tools/fit_heads.py` fits them."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError

if TYPE_CHECKING:
    from scorers.models.dino import Features


def inputs(features: Features) -> Array:
    """(N, K) what a head reads."""
    return np.hstack([features.texture, features.whole, features.patches.mean(axis=(1, 2))])


def predict(name: str, features: Features) -> Array:
    """(N,) `quality` or `level`, from about 0 to about 1."""
    weights, given = _heads()[name], inputs(features)
    if given.shape[1] + 1 != len(weights):
        raise InputError("this scorer was fitted to dinov2-small; `model` must be a copy of that")
    return given.astype(float) @ weights[:-1] + weights[-1]


@cache
def _heads() -> dict[str, Array]:
    return load((files(__package__) / "heads.safetensors").read_bytes())
