"""SigLIP (Zhai et al., 2023): how likely it is that a text describes a picture."""

import numpy as np
import torch
from transformers import PreTrainedTokenizerFast, SiglipModel
from transformers.image_utils import IMAGENET_STANDARD_MEAN, IMAGENET_STANDARD_STD

from scene_search.geometry.cameras import Array
from scene_search.support.identity import digest
from scorers.models import hub
from scorers.models.shared import Runtime, unit_rows

_STATISTICS = (IMAGENET_STANDARD_MEAN, IMAGENET_STANDARD_STD)


class Siglip:
    """A SigLIP model, which embeds images and texts and gives the odds that they match.

    Args:
        name: its hub name or folder.
        runtime: where it runs, and at what precision.

    Attributes:
        side: the side of the square that it squashes each image to, in pixels.
        identity: a digest of its weights and precision, for cache keys.
    """

    def __init__(self, name: str, runtime: Runtime) -> None:
        model, self._tokenizer = hub.load_model_and_tokenizer(
            SiglipModel, PreTrainedTokenizerFast, name, "verifier=FOLDER", runtime.device
        )
        self.side = model.config.vision_config.image_size
        self.identity = digest(model.text_model.head.weight.cpu().numpy(), runtime.precision)
        if runtime.precision == "int8":  # exact GELU is quicker than tanh's, and within rounding
            for layer in model.vision_model.encoder.layers:
                layer.mlp.activation_fn = torch.nn.GELU()
        runtime.reduce(model.vision_model)
        runtime.reduce(model.text_model)
        self._model = model
        self._runtime = runtime
        self._scale = model.logit_scale.exp().item()
        self._bias = model.logit_bias.item()

    @torch.inference_mode()
    def embed_texts(self, texts: list[str]) -> Array:
        """Return the embeddings (N, E) of `texts`, of length one. Long texts are cut short."""
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._tokenizer(
            texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )
        output = self._model.get_text_features(tokens["input_ids"].to(self._runtime.device))
        return unit_rows(output.pooler_output)

    @torch.inference_mode()
    def embed_images(self, images: Array) -> Array:
        """Return the embeddings (N, E) of `images` (N, H, W, 3), of length one."""
        batches = self._runtime.batches(images, (self.side, self.side), _STATISTICS)
        outputs = (self._model.get_image_features(batch) for batch in batches)
        return np.concatenate([unit_rows(output.pooler_output) for output in outputs])

    def logits(self, images: Array, texts: Array) -> Array:
        """Return the log odds (N, T) that each text describes each image.

        Args:
            images: (N, E) from `embed_images`.
            texts: (T, E) from `embed_texts`.
        """
        return images @ texts.T * self._scale + self._bias
