"""open_clip models, loaded once and shared."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError
from scorers.models import model_name
from scorers.models.hub import PINNED, load, source
from scorers.models.shared import Runtime, remembered, shared, unit_rows


def load_clip(model: str, weights: str | Path | None, runtime: Runtime) -> Clip:
    """The shared model with these settings."""
    return shared(Clip, model, _checked_weights(model, weights), runtime)


def _checked_weights(model: str, weights: str | Path | None) -> str | None:
    if ":" in model:  # a hub repository or a folder, which holds its own weights
        if weights is not None:
            raise InputError(f"{model} brings its own weights; leave `weights` out")
        return None
    if (architecture := open_clip.get_model_config(model)) is None:
        raise InputError(f"open_clip has no model {model!r}; see open_clip.list_models()")
    tag = str(weights or "openai")
    if (file := Path(tag).expanduser()).is_file():
        return str(file)
    if not (pretrained := open_clip.get_pretrained_cfg(model, tag)):
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(model)) or "none"
        raise InputError(f"{tag!r} is neither a file nor one of {model}'s pretrained tags: {tags}")
    if pretrained.get("quick_gelu", False) != architecture.get("quick_gelu", False):
        right = model.removesuffix("-quickgelu") + "-quickgelu" * pretrained.get("quick_gelu", 0)
        raise InputError(f"the {tag} weights give wrong scores in {model}; use model={right!r}")
    return tag


def _build(name: str, weights: str | None, runtime: Runtime) -> tuple[Any, Any]:
    """The frozen model, and its tokenizer."""
    tag = open_clip.get_pretrained_cfg(name, weights) if weights else {}
    if (repository := tag.get("hf_hub", "").rstrip("/")) in PINNED:
        weights = str(Path(source(repository), *PINNED[repository][1]))
    model = open_clip.create_model(name, weights, require_pretrained=True)
    return model.eval().requires_grad_(False).to(runtime.device), open_clip.get_tokenizer(name)


class Clip:
    """Unit-length embeddings of images and texts."""

    def __init__(self, name: str, weights: str | None, runtime: Runtime) -> None:
        label = f"{name} ({weights or 'its own weights'})"
        model, self._tokenizer = load(label, "weights=FILE", lambda: _build(name, weights, runtime))
        self._model, self._runtime = model, runtime
        runtime.reduce(self._model.visual)
        wanted = open_clip.get_model_preprocess_cfg(model)
        self._size = tuple(np.broadcast_to(wanted["size"], 2).tolist())
        self._statistics = wanted["mean"], wanted["std"]
        _, colon, place = name.rpartition("local-dir:")
        self.settings = {"model": colon + model_name(place), "weights": Path(weights or "").name}
        self.settings["precision"] = runtime.precision

    @torch.inference_mode()
    def embed_texts(self, texts: list[str]) -> Array:
        """(N, E). Raises InputError for a text that the model would cut short."""
        tokens = self._tokenizer(texts)
        if (tokens == self._tokenizer([f"{text} and" for text in texts])).all(dim=1).any():
            raise InputError(f"a prompt is too long: this model reads {tokens.shape[1]} tokens")
        return unit_rows(self._model.encode_text(tokens.to(self._runtime.device)))

    @remembered
    @torch.inference_mode()
    def embed_images(self, images: Array) -> Array:
        """(N, E) for images (N, H, W, 3), each squashed to the model's size, never cropped."""
        batches = self._runtime.pixels(images, self._size, self._statistics)
        return np.concatenate([unit_rows(self._model.encode_image(b)) for b in batches])
