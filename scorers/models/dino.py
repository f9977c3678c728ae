"""DINOv2 (Oquab et al., 2023): features of each patch of a picture, with no use of text."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from transformers import Dinov2Model

from scene_search.geometry.cameras import Array
from scorers.models import model_name
from scorers.models.hub import pretrained
from scorers.models.network import IMAGENET
from scorers.models.shared import Runtime, remembered, unit_rows

DINO = "facebook/dinov2-small"
_EARLY = (0, 2, 5)


class Features(NamedTuple):
    """Of N pictures, on a grid of R by C patches.

    Attributes:
        whole: (N, E) of length one.
        patches: (N, R, C, E) of length one.
        attention: (N, R, C) how much the picture's summary draws on each patch; the mean is 1.
        texture: (N, T) the mean and spread of a few early layers over the picture.
    """

    whole: Array
    patches: Array
    attention: Array
    texture: Array


class Dino:
    def __init__(self, name: str, runtime: Runtime) -> None:
        self._model = pretrained(Dinov2Model, name, "model=FOLDER", runtime.device)
        self._runtime, self._size = runtime, torch.Size()
        runtime.reduce(self._model)
        self.settings = {"model": model_name(name), "precision": runtime.precision}

    @remembered
    @torch.inference_mode()
    def embed(self, images: Array, patches: int = 256) -> Features:
        """For images (N, H, W, 3), scaled to about so many patches."""
        model, shape = self._model, np.array(images.shape[1:3])
        grid = np.round(shape * np.sqrt(patches / shape.prod())).clip(2, patches // 2).astype(int)
        size, last = tuple((grid * model.config.patch_size).tolist()), model.encoder.layer[-1]
        tokens, attention, texture, heads = [], [], [], model.config.num_attention_heads
        for batch in self._runtime.pixels(images, size, IMAGENET):
            hidden, moments = self._tokens(batch), []
            for number, layer in enumerate(model.encoder.layer[:-1]):
                hidden = layer(hidden)
                if number in _EARLY:
                    mean = (early := hidden[:, 1:].float()).mean(dim=1)
                    moments += [mean, ((early - mean[:, None]).abs().mean(dim=1) + 1e-4).log()]
            texture.append(torch.cat(moments, dim=1).cpu().numpy())
            normal = last.norm1(hidden)
            query = last.attention.q_proj(normal[:, :1]).unflatten(-1, (heads, -1))
            keys = last.attention.k_proj(normal[:, 1:]).unflatten(-1, (heads, -1))
            weights = ((query * keys).float().sum(dim=-1) / keys.shape[-1] ** 0.5).softmax(dim=1)
            attention.append(weights.mean(dim=-1).cpu().numpy() * weights.shape[1])
            tokens.append(unit_rows(model.layernorm(last(hidden))))
        joined, layout = np.concatenate(tokens), (len(images), *grid)
        return Features(
            joined[:, 0],
            joined[:, 1:].reshape(*layout, -1),
            np.concatenate(attention).reshape(layout),
            np.concatenate(texture),
        )

    def _tokens(self, pixels: torch.Tensor) -> torch.Tensor:
        """The library's embeddings, without resampling the positions again for every batch."""
        embeddings, size = self._model.embeddings, pixels.shape[2:]
        patches = embeddings.patch_embeddings(pixels)
        tokens = torch.cat([embeddings.cls_token.expand(len(pixels), -1, -1), patches], dim=1)
        if size != self._size:
            self._size, self._places = size, embeddings.interpolate_pos_encoding(tokens, *size)
        return tokens + self._places
