"""OWL-ViT (Minderer et al., 2022): boxes in a picture, each with an embedding to match a text."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AutoTokenizer, OwlViTForObjectDetection
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from scene_search.geometry.cameras import Array
from scene_search.support.identity import digest
from scorers.models import hub
from scorers.models.shared import Runtime, unit_rows

_STATISTICS = (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD)


class Boxes(NamedTuple):
    """The B boxes of one picture, one for each patch. None of this depends on a prompt.

    Attributes:
        corners: (B, 4) left, top, right and bottom, as shares of the picture.
        embeddings: (B, E) of length one.
        calibration: (B, 2) the shift and scale from a similarity to a logit.
    """

    corners: Array
    embeddings: Array
    calibration: Array

    def logits(self, queries: Array) -> Array:
        """Return the log odds (B, Q) that each box shows each of `queries` (Q, E)."""
        shift = self.calibration[:, :1]
        scale = self.calibration[:, 1:]
        return (self.embeddings @ queries.T + shift) * scale


class Owl:
    """An OWL-ViT detector, which finds boxes in pictures and embeds texts to match them.

    The model was trained on pictures in the top left of a padded square. This runs the library's
    forward pass on the picture's own patches, each with the position it has in that square. That
    keeps shapes true, and saves the padding's share of the work.

    Args:
        name: its hub name or folder.
        runtime: where it runs, and the precision of its image network.

    Attributes:
        side: the side of that square, in pixels.
        identity: a digest of its weights and precision, for cache keys.
    """

    def __init__(self, name: str, runtime: Runtime) -> None:
        self._model, self._tokenizer = hub.load_model_and_tokenizer(
            OwlViTForObjectDetection, AutoTokenizer, name, "detector=FOLDER", runtime.device
        )
        some_weights = self._model.class_head.dense0.weight.cpu().numpy()
        self.identity = digest(some_weights, runtime.precision)
        vision = self._model.owlvit.vision_model
        self.side = vision.config.image_size
        self._patch_size = vision.config.patch_size
        self._patches_a_side = self.side // self._patch_size
        # The library's own method stretches the square's positions over the picture.
        vision.embeddings.interpolate_pos_encoding = self._cropped_positions
        # Wholly in bfloat16, it ranks small things lower, and they are missed.
        self._runtime = runtime.reduce_linear_layers(vision)

    @torch.inference_mode()
    def embed_texts(self, texts: list[str]) -> Array:
        """Return the embeddings (N, E) of `texts`, of length one. Long texts are cut short."""
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._tokenizer(
            texts, padding=True, truncation=True, max_length=length, return_tensors="pt"
        )
        output = self._model.owlvit.get_text_features(**tokens.to(self._runtime.device))
        return unit_rows(output.pooler_output)

    @torch.inference_mode()
    def detect(self, images: Array, side: int | None = None) -> list[Boxes]:
        """Return the boxes in each of some pictures.

        Args:
            images: (N, H, W, 3) from 0 to 1.
            side: the pixels to scale their longer side to. At most `self.side`, the default.
        """
        scaled = np.array(images.shape[1:3]) / max(images.shape[1:3]) * (side or self.side)
        rows, columns = np.maximum(np.round(scaled / self._patch_size), 1).astype(int).tolist()
        shape = (rows * self._patch_size, columns * self._patch_size)
        found: list[Boxes] = []
        for pixels in self._runtime.batches(images, shape, _STATISTICS):
            feature_map, _ = self._model.image_embedder(pixels, interpolate_pos_encoding=True)
            features = feature_map.flatten(1, 2)
            corners = self._corners(features, rows, columns)
            _, embeddings = self._model.class_predictor(features)
            found += map(
                Boxes, corners, unit_rows(embeddings), self._calibration(features), strict=True
            )
        return found

    def _top_left(self, table: Tensor, rows: int, columns: int) -> Tensor:
        """Return the part (rows * columns, K) of a table over the square that a picture covers."""
        square = table.unflatten(0, (self._patches_a_side, self._patches_a_side))
        return square[:rows, :columns].flatten(0, 1)

    def _cropped_positions(self, tokens: Tensor, height: int, width: int) -> Tensor:
        """Return the position embeddings (1 + B, K) of the class token and a picture's patches."""
        table = self._model.owlvit.vision_model.embeddings.position_embedding.weight
        patches = self._top_left(table[1:], height // self._patch_size, width // self._patch_size)
        return torch.cat([table[:1], patches])

    def _corners(self, features: Tensor, rows: int, columns: int) -> Array:
        """Return `Boxes.corners` (N, B, 4), from the patches' features (N, B, K)."""
        bias = self._top_left(self._model.box_bias, rows, columns)
        centres, sizes = (self._model.box_head(features) + bias).sigmoid().chunk(2, dim=-1)
        in_square = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1).cpu().numpy()
        to_picture = self._patches_a_side / np.array([columns, rows, columns, rows])
        return (in_square * to_picture.astype(np.float32)).clip(0, 1)

    def _calibration(self, features: Tensor) -> Array:
        """Return `Boxes.calibration` (N, B, 2), which the library only applies to given queries."""
        head = self._model.class_head
        shift = head.logit_shift(features)
        scale = head.elu(head.logit_scale(features)) + 1
        return torch.cat([shift, scale], dim=-1).cpu().numpy()
