"""DINOv2 (Oquab et al., 2023): features of each patch of a picture, with no use of text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import Dinov2Model

from scene_search.geometry.cameras import Array
from scorers.models import hub, model_name
from scorers.models.network import IMAGENET
from scorers.models.shared import Runtime, unit_rows
from scorers.models.threads import LastBatch

DINO = "facebook/dinov2-small"
# Texture is read after this many layers. They were chosen by hand, and the heads that
# `tools/fit_heads.py` fits depend on them.
TEXTURE_LAYERS = (1, 3, 6)

_LEAST_SPREAD = 1e-4  # keeps the logarithm finite on a blank picture


class Features(NamedTuple):
    """What DINOv2 gives for N pictures, each cut into R by C patches.

    Attributes:
        whole: (N, E) the class token, which sums up the picture, of length one.
        patches: (N, R, C, E) each patch's token, of length one.
        attention: (N, R, C) the class token's attention to each patch in the last layer,
            averaged over the heads and scaled to a mean of 1.
        texture: (N, T) the mean and log spread over the picture of a few early layers' tokens.
    """

    whole: Array
    patches: Array
    attention: Array
    texture: Array


class Dino:
    """A DINOv2 model, which gives the `Features` of pictures.

    Args:
        name: its hub name or folder.
        runtime: where it runs, and at what precision.

    Attributes:
        settings: what a result records of it.
    """

    def __init__(self, name: str, runtime: Runtime) -> None:
        self._model = hub.load_model(Dinov2Model, name, "model=FOLDER", runtime.device)
        runtime.reduce(self._model)
        self._runtime = runtime
        self._last_batch = LastBatch[Features]()
        self.settings = {"model": model_name(name), "precision": runtime.precision}

    def embed(self, images: Array, patches: int = 256) -> Features:
        """Return the features of some pictures.

        Args:
            images: (N, H, W, 3) from 0 to 1.
            patches: about how many patches to scale each picture to, keeping its aspect.
        """
        return self._last_batch.get(self._embed, images, patches)

    @torch.inference_mode()
    def _embed(self, images: Array, patches: int) -> Features:
        rows, columns = _grid(images.shape[1:3], patches)
        patch_size = self._model.config.patch_size
        shape = (rows * patch_size, columns * patch_size)
        batches = self._runtime.batches(images, shape, IMAGENET)
        each = [self._embed_batch(pixels, rows, columns) for pixels in batches]
        return Features._make(np.concatenate(parts) for parts in zip(*each, strict=True))

    def _embed_batch(self, pixels: Tensor, rows: int, columns: int) -> Features:
        before_last = -2
        output = self._model(pixels, output_hidden_states=[*TEXTURE_LAYERS, before_last])
        tokens = unit_rows(output.last_hidden_state)
        attention = self._class_attention(output.hidden_states[before_last])
        return Features(
            whole=tokens[:, 0],
            patches=tokens[:, 1:].reshape(len(pixels), rows, columns, -1),
            attention=attention.reshape(len(pixels), rows, columns),
            texture=texture([output.hidden_states[layer] for layer in TEXTURE_LAYERS]),
        )

    def _class_attention(self, tokens: Tensor) -> Array:
        """Return `Features.attention` as (B, P), from the last layer's input (B, 1 + P, E).

        The library gives attention only from its unfused implementation, for every pair of
        tokens. This works out the one row that is wanted, over the patches alone.
        """
        layer = self._model.encoder.layer[-1]
        by_head = (self._model.config.num_attention_heads, -1)
        normalised = layer.norm1(tokens)
        query = layer.attention.q_proj(normalised[:, :1]).unflatten(-1, by_head)
        keys = layer.attention.k_proj(normalised[:, 1:]).unflatten(-1, by_head)
        logits = (query * keys).float().sum(dim=-1) / keys.shape[-1] ** 0.5
        weights = logits.softmax(dim=1).mean(dim=-1)
        return weights.cpu().numpy() * weights.shape[1]


def texture(layers: Sequence[Tensor]) -> Array:
    """Return `Features.texture` (N, T), from the tokens (N, 1 + P, E) of each of `layers`.

    Early layers respond to edges and grain. The mean of each channel over the patches, and its
    mean absolute deviation, describe those without regard to where they are.
    """
    moments = []
    for tokens in layers:
        patches = tokens[:, 1:].float()
        mean = patches.mean(dim=1)
        spread = (patches - mean[:, None]).abs().mean(dim=1)
        moments += [mean, (spread + _LEAST_SPREAD).log()]
    return torch.cat(moments, dim=1).cpu().numpy()


def _grid(shape: Sequence[int], patches: int) -> list[int]:
    """Return the rows and columns, at least two of each, of about so many square patches."""
    scale = np.sqrt(patches / np.prod(shape))
    grid = np.round(np.multiply(shape, scale)).clip(2, patches // 2)
    return grid.astype(int).tolist()
