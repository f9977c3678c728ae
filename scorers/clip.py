"""open_clip models, loaded once and shared."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import open_clip
import torch
from torch.nn import functional

from scene_search.cameras import Array
from scene_search.devices import fast_dtype, torch_device
from scene_search.errors import InputError

_BATCH = 16
_loaded: WeakValueDictionary[tuple[Any, ...], Clip] = WeakValueDictionary()


def load_clip(model: str, weights: str | Path | None, device: str | None, precision: str) -> Clip:
    """The model with these settings, shared with any scorer that already holds it."""
    where = torch_device(device)
    dtypes = {"auto": fast_dtype(where), "float32": torch.float32, "bfloat16": torch.bfloat16}
    if precision not in dtypes:
        raise InputError(f"precision must be one of {', '.join(dtypes)}, not {precision!r}")
    key = model, _checked_weights(model, weights), where, dtypes[precision]
    clip = _loaded[key] = _loaded.get(key) or Clip(*key)
    return clip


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


class Clip:
    """Unit-length embeddings of images and texts."""

    def __init__(self, name: str, weights: str | None, device: torch.device, dtype: Any) -> None:
        try:
            with torch.random.fork_rng(devices=[]):  # building a model draws random numbers
                model = open_clip.create_model(name, weights, require_pretrained=True)
            self._tokenizer = open_clip.get_tokenizer(name)
        except Exception as error:  # the hub, its HTTP client and torch each have their own
            raise InputError(
                f"could not load {name} ({weights or 'its own weights'}): "
                f"{str(error).partition(chr(10))[0]}. The first use downloads it from the Hugging "
                "Face hub: check the connection and any proxy, unset HF_HUB_OFFLINE, or copy the "
                "weights here and pass them as Text(..., weights=FILE)"
            ) from error
        self._model = model.eval().requires_grad_(False).to(device)
        self._model.visual.to(dtype)
        self._device, self._dtype = device, dtype
        wanted = open_clip.get_model_preprocess_cfg(model)
        self._size = tuple(np.broadcast_to(wanted["size"], 2).tolist())
        self._mean, self._std = torch.tensor([wanted["mean"], wanted["std"]]).to(device)[
            ..., None, None
        ]
        precision = str(dtype).removeprefix("torch.")
        self.settings = {"model": name, "weights": Path(weights or "").name, "precision": precision}

    @torch.inference_mode()
    def embed_texts(self, texts: list[str]) -> Array:
        """(N, E). Raises InputError for a text that the model would cut short."""
        tokens = self._tokenizer(texts)
        if (tokens == self._tokenizer([f"{text} and" for text in texts])).all(dim=1).any():
            raise InputError(f"a prompt is too long: this model reads {tokens.shape[1]} tokens")
        return _unit(self._model.encode_text(tokens.to(self._device)))

    @torch.inference_mode()
    def embed_images(self, images: Array) -> Array:
        """(N, E) for images (N, H, W, 3), each squashed to the model's size, never cropped."""
        embeddings = []
        for batch in np.array_split(images, max(1, -(-len(images) // _BATCH))):
            pixels = torch.from_numpy(batch.copy()).to(self._device).permute(0, 3, 1, 2)
            if pixels.shape[2:] != self._size:
                pixels = functional.interpolate(pixels, self._size, mode="bicubic", antialias=True)
            pixels = (pixels.clamp(0, 1) - self._mean) / self._std
            embeddings.append(_unit(self._model.encode_image(pixels.to(self._dtype))))
        return np.concatenate(embeddings)


def _unit(embeddings: torch.Tensor) -> Array:
    return functional.normalize(embeddings.float(), dim=-1).cpu().numpy().astype(float)
