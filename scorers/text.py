"""How well a view matches a description."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from scene_search.cameras import Array
from scene_search.errors import InputError
from scene_search.scoring import Criterion
from scene_search.views import Views


class Text(Criterion):
    """The cosine similarity of the whole frame to a prompt, under an open_clip model.

    Args:
        negatives: things not wanted; the best match among them is subtracted.
        model: an open_clip architecture, `hf-hub:ORG/NAME` or `local-dir:FOLDER`.
        weights: the architecture's pretrained tag, or a file. `openai` by default.
        device: a torch device; the machine's accelerator if it has one.
        precision: `auto` is bfloat16 where the hardware has it, and float32 elsewhere.
    """

    def __init__(
        self,
        prompt: str,
        negatives: str | Sequence[str] = (),
        *,
        model: str = "ViT-B-32-quickgelu",
        weights: str | Path | None = None,
        device: str | None = None,
        precision: Literal["auto", "float32", "bfloat16"] = "auto",
    ) -> None:
        self.prompt = prompt
        self.negatives = [negatives] if isinstance(negatives, str) else list(negatives)
        if not all(text.strip() for text in (prompt, *self.negatives)):
            raise InputError('a prompt is empty; describe what to look for, as in "text:a red mug"')
        from scorers.clip import load_clip  # torch loads only once a model is wanted

        self._clip = load_clip(model, weights, device, precision)
        self._texts = self._clip.embed_texts([prompt, *self.negatives])

    @property
    def name(self) -> str:
        return f"text:{self.prompt}" + "".join(f", not {text}" for text in self.negatives)

    @property
    def settings(self) -> dict[str, str]:
        return self._clip.settings

    def __call__(self, views: Views) -> Array:
        similarity = self._clip.embed_images(views.color) @ self._texts.T
        return similarity[:, 0] - (similarity[:, 1:].max(axis=1) if self.negatives else 0)
