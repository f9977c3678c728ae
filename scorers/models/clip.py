"""CLIP (Radford et al., 2021) and its like, from open_clip: pictures and texts in one space."""

from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError
from scorers.models import hub, model_name
from scorers.models.shared import Runtime, shared, unit_rows
from scorers.models.threads import LastBatch, LockedTokenizer

_LOCAL = "local-dir:"  # open_clip's prefix for a model in a folder


def load_clip(model: str, weights: str | Path | None, runtime: Runtime) -> Clip:
    """Return the shared copy of an open_clip model, having checked a user's settings.

    Args:
        model: an open_clip architecture, `hf-hub:ORG/NAME` or `local-dir:FOLDER`.
        weights: an architecture's pretrained tag, or a file. `openai` by default.
        runtime: where it runs, and the precision of its image network.
    """
    return shared(Clip, model, _checked_weights(model, weights), runtime)


class Clip:
    """An open_clip model, which embeds images and texts. `load_clip` gives the shared one.

    Args:
        name: an open_clip architecture, `hf-hub:ORG/NAME` or `local-dir:FOLDER`.
        weights: a pretrained tag or a file, or None if `name` brings its own.
        runtime: where it runs, and the precision of its image network.

    Attributes:
        settings: what a result records of it.
    """

    def __init__(self, name: str, weights: str | None, runtime: Runtime) -> None:
        label = f"{name} ({weights or 'its own weights'})"
        model, tokenizer = hub.load(label, "weights=FILE", lambda: _build(name, weights, runtime))
        runtime.reduce(model.visual)
        preprocessing = open_clip.get_model_preprocess_cfg(model)
        self._model = model
        self._tokenizer = LockedTokenizer(tokenizer)
        self._runtime = runtime
        self._shape = tuple(np.broadcast_to(preprocessing["size"], 2).tolist())
        self._statistics = (preprocessing["mean"], preprocessing["std"])
        self._last_batch = LastBatch[Array]()
        _, prefix, location = name.rpartition(_LOCAL)
        self.settings = {
            "model": prefix + model_name(location),
            "weights": Path(weights or "").name,
            "precision": runtime.precision,
        }

    @torch.inference_mode()
    def embed_texts(self, texts: list[str]) -> Array:
        """Return the embeddings (N, E) of `texts`, of length one.

        Raises:
            InputError: if the model would cut a text short.
        """
        tokens = self._tokenizer(texts)
        # Tokenizers truncate silently. A text has hit the limit if one more word changes nothing.
        lengthened = self._tokenizer([f"{text} and" for text in texts])
        for text, own, longer in zip(texts, tokens, lengthened, strict=True):
            if torch.equal(own, longer):
                raise InputError(
                    f"the prompt that starts {text[:40]!r} is too long: "
                    f"this model reads {len(own)} tokens"
                )
        return unit_rows(self._model.encode_text(tokens.to(self._runtime.device)))

    def embed_images(self, images: Array) -> Array:
        """Return the embeddings (N, E) of `images` (N, H, W, 3), of length one.

        Each image is squashed to the model's size, never cropped.
        """
        return self._last_batch.get(self._embed_images, images)

    @torch.inference_mode()
    def _embed_images(self, images: Array) -> Array:
        batches = self._runtime.batches(images, self._shape, self._statistics)
        return np.concatenate([unit_rows(self._model.encode_image(batch)) for batch in batches])


def _checked_weights(model: str, weights: str | Path | None) -> str | None:
    """Return the file or pretrained tag to load, or None if `model` brings its own weights."""
    if ":" in model:  # a hub repository or a folder
        if weights is not None:
            raise InputError(f"{model} brings its own weights; leave out weights={str(weights)!r}")
        return None
    architecture = open_clip.get_model_config(model)
    if architecture is None:
        raise InputError(f"open_clip has no model {model!r}; see open_clip.list_models()")
    tag = str(weights or "openai")
    file = Path(tag).expanduser()
    if file.is_file():
        return str(file)
    pretrained = open_clip.get_pretrained_cfg(model, tag)
    if not pretrained:
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(model)) or "none"
        raise InputError(f"{tag!r} is neither a file nor one of {model}'s pretrained tags: {tags}")
    trained_with_quick_gelu = pretrained.get("quick_gelu", False)
    if trained_with_quick_gelu != architecture.get("quick_gelu", False):
        plain = model.removesuffix("-quickgelu")
        fitting = f"{plain}-quickgelu" if trained_with_quick_gelu else plain
        raise InputError(f"the {tag} weights give wrong scores in {model}; use model={fitting!r}")
    return tag


def _build(name: str, weights: str | None, runtime: Runtime) -> tuple[Any, Any]:
    """Return the frozen model, and its tokenizer."""
    pretrained = open_clip.get_pretrained_cfg(name, weights) if weights else {}
    repository = pretrained.get("hf_hub", "").rstrip("/")
    if repository in hub.PINNED:
        (file,) = hub.PINNED[repository].files
        weights = str(Path(hub.source(repository), file))
    model = open_clip.create_model(name, weights, require_pretrained=True)
    return hub.frozen(model, runtime.device), open_clip.get_tokenizer(name)
