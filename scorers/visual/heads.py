"""Linear heads on DINOv2-small. `tools/fit_heads.py` fits them."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Literal

import numpy as np
from safetensors.numpy import load

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError

if TYPE_CHECKING:
    from scorers.models.dino import Features


def head_inputs(features: Features) -> Array:
    """Return the numbers (N, K) that a head reads from the `features` of N pictures."""
    return np.hstack([features.texture, features.whole, features.patches.mean(axis=(1, 2))])


def predict(name: Literal["quality", "level"], features: Features) -> Array:
    """Return a head's output (N,), which runs from about 0 to about 1.

    Args:
        name: `quality` for freedom from blur and noise, or `level` for freedom from tilt.
        features: those of N pictures.
    """
    head = _heads()[name]
    weights = head[:-1]
    bias = head[-1]
    inputs = head_inputs(features)
    if inputs.shape[1] != len(weights):
        raise InputError(
            f"`model` must be a copy of dinov2-small, to whose {len(weights)} features this "
            f"scorer was fitted; this one gives {inputs.shape[1]}"
        )
    return inputs.astype(float) @ weights + bias


@cache
def _heads() -> dict[str, Array]:
    """Return each head's weights (K + 1,), with its bias last."""
    return load((files(__package__) / "heads.safetensors").read_bytes())
