"""SigLIP (Zhai et al., 2023): how likely it is that a text describes a picture."""

from __future__ import annotations

import numpy as np
import torch
from transformers import PreTrainedTokenizerFast, SiglipModel

from scene_search.geometry.cameras import Array
from scene_search.support.identity import digest
from scorers.models.hub import with_tokenizer
from scorers.models.shared import Runtime, unit_rows


class Siglip:
    def __init__(self, name: str, runtime: Runtime) -> None:
        model, self._tokenizer = with_tokenizer(
            SiglipModel, PreTrainedTokenizerFast, name, "verifier=FOLDER", runtime.device
        )
        self._model = model
        self._runtime, self.side = runtime, model.config.vision_config.image_size
        self._scale, self._bias = model.logit_scale.exp().item(), model.logit_bias.item()
        self.identity = digest(model.text_model.head.weight.cpu().numpy(), runtime.precision)
        if runtime.precision == "int8":  # exact GELU is quicker than tanh's, and within rounding
            for layer in model.vision_model.encoder.layers:
                layer.mlp.activation_fn = torch.nn.GELU()
        runtime.reduce(model.vision_model)
        runtime.reduce(model.text_model)

    @torch.inference_mode()
    def embed_texts(self, texts: list[str]) -> Array:
        """(N, E). The model reads only the start of a long text."""
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._tokenizer(
            texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )["input_ids"]
        return unit_rows(self._model.text_model(tokens.to(self._runtime.device)).pooler_output)

    @torch.inference_mode()
    def embed_images(self, images: Array) -> Array:
        """(N, E) for images (N, H, W, 3)."""
        batches = self._runtime.pixels(images, (self.side, self.side), [[0.5] * 3] * 2)
        return np.concatenate(
            [unit_rows(self._model.vision_model(b).pooler_output) for b in batches]
        )

    def logits(self, images: Array, texts: Array) -> Array:
        """(N, T) log odds, from embeddings."""
        return images @ texts.T * self._scale + self._bias
