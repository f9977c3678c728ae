"""OWL-ViT (Minderer et al., 2022): boxes in a picture, each with an embedding to match a text."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from transformers import AutoTokenizer, OwlViTForObjectDetection
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from scene_search.geometry.cameras import Array
from scene_search.support.identity import digest
from scorers.models.hub import with_tokenizer
from scorers.models.shared import Runtime, unit_rows


class Boxes(NamedTuple):
    """The B boxes of one picture. None of this depends on a prompt.

    Attributes:
        corners: (B, 4) left, top, right and bottom, as shares of the picture.
        embeddings: (B, E) of length one.
        calibration: (B, 2) the shift and scale from a similarity to a logit.
    """

    corners: Array
    embeddings: Array
    calibration: Array

    def logits(self, queries: Array) -> Array:
        """(B, Q) log odds that each box shows each of `queries` (Q, E)."""
        return (self.embeddings @ queries.T + self.calibration[:, :1]) * self.calibration[:, 1:]


class Owl:
    def __init__(self, name: str, runtime: Runtime) -> None:
        self._model, self._tokenizer = with_tokenizer(
            OwlViTForObjectDetection, AutoTokenizer, name, "detector=FOLDER", runtime.device
        )
        self._vision = self._model.owlvit.vision_model
        self.identity = digest(
            self._model.class_head.dense0.weight.cpu().numpy(), runtime.precision
        )
        # Wholly in bfloat16, it ranks small things lower, and they are missed.
        self._runtime = runtime.reduce_products(self._vision)
        self._patch, self.side = self._vision.config.patch_size, self._vision.config.image_size

    @torch.inference_mode()
    def embed_texts(self, texts: list[str]) -> Array:
        """(N, E). The model reads only the start of a long text."""
        most = self._model.config.text_config.max_position_embeddings
        tokens = self._tokenizer(
            texts, padding=True, truncation=True, max_length=most, return_tensors="pt"
        ).to(self._runtime.device)
        owl = self._model.owlvit
        return unit_rows(owl.text_projection(owl.text_model(**tokens).pooler_output))

    @torch.inference_mode()
    def detect(self, images: Array, side: int | None = None) -> list[Boxes]:
        """The boxes in images (N, H, W, 3), scaled to `side` pixels on their longer side.

        The model was trained on pictures padded to a square. Leaving out the padding's patches
        keeps shapes true, and saves their share of the work.
        """
        model, vision, full = self._model, self._vision, self.side // self._patch
        shape = np.array(images.shape[1:3]) / max(images.shape[1:3]) * (side or self.side)
        rows, columns = np.maximum(np.round(shape / self._patch), 1).astype(int).tolist()
        kept = torch.arange(full**2).view(full, full)[:rows, :columns].flatten()
        places, size = (
            vision.embeddings.position_embedding.weight,
            (rows * self._patch, columns * self._patch),
        )
        first = vision.embeddings.class_embedding + places[0]
        found = list[Boxes]()
        for pixels in self._runtime.pixels(images, size, (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD)):
            patches = vision.embeddings.patch_embedding(pixels).flatten(2).mT + places[1 + kept]
            tokens = torch.cat([first.expand(len(pixels), 1, -1), patches], dim=1)
            tokens = vision.encoder(inputs_embeds=vision.pre_layernorm(tokens)).last_hidden_state
            tokens = vision.post_layernorm(tokens).float()
            features, head = model.layer_norm(tokens[:, 1:] * tokens[:, :1]), model.class_head
            centre, sides = (model.box_head(features) + model.box_bias[kept]).sigmoid().chunk(2, -1)
            corners = torch.cat([centre - sides / 2, centre + sides / 2], dim=-1).cpu().numpy()
            corners = (corners * np.array([full / columns, full / rows] * 2, "f")).clip(0, 1)
            shift, scale = head.logit_shift(features), head.elu(head.logit_scale(features)) + 1
            calibration = torch.cat([shift, scale], dim=-1).cpu().numpy()
            found += map(Boxes, corners, unit_rows(head.dense0(features)), calibration)
        return found
