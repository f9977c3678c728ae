"""How well a view matches a description."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from scene_search.protocols.scorer import Criterion, Mark, Verdict
from scene_search.protocols.survey import Survey
from scene_search.protocols.views import Views
from scene_search.support.errors import InputError
from scorers.things.framing import clarity
from scorers.things.scorer import Object

if TYPE_CHECKING:
    from scorers.models.shared import Precision

_BONUS = 0.15  # about the whole range of a prompt's similarities across a scene


class Text(Criterion):
    """The cosine similarity of the whole frame to a prompt, under an open_clip model.

    That alone prefers whatever is large and vaguely alike. So a search first looks for the thing
    named, as `Object` does. If it is there, views that frame it get a bonus of up to 0.15.

    Args:
        locate: whether to look for it.
        negatives: things not wanted; the best match among them is subtracted.
        model: an open_clip architecture, `hf-hub:ORG/NAME` or `local-dir:FOLDER`.
        weights: the architecture's pretrained tag, or a file. `openai` by default.
        device: a torch device; the machine's accelerator if it has one.
        precision: `float32`, `bfloat16`, `int8`, or `auto` for the quickest on this hardware.
    """

    def __init__(
        self,
        prompt: str,
        negatives: str | Sequence[str] = (),
        *,
        locate: bool = True,
        model: str = "ViT-B-32-quickgelu",
        weights: str | Path | None = None,
        device: str | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.prompt = prompt
        self.negatives = [negatives] if isinstance(negatives, str) else list(negatives)
        if not all(text.strip() for text in (prompt, *self.negatives)):
            raise InputError('a prompt is empty; describe what to look for, as in "text:a red mug"')
        from scorers.models.clip import load_clip  # torch loads only once a model is wanted
        from scorers.models.shared import Runtime

        self._clip = load_clip(model, weights, Runtime.of(device, precision))
        self._object = Object(prompt, device=device, precision=precision) if locate else None
        self._texts = self._clip.embed_texts([prompt, *self.negatives])

    @property
    def name(self) -> str:
        return f"text:{self.prompt}" + "".join(f", not {text}" for text in self.negatives)

    @property
    def settings(self) -> dict[str, str]:
        return self._clip.settings

    def prepare(self, survey: Survey) -> Text:
        if not self._object or survey.raw:
            return self
        ready, plain = copy.copy(self), "so views were scored by their similarity alone."
        if not survey.coverage:
            ready.notes = [f"{self.name} cannot locate a thing without cameras and depth, {plain}"]
            return ready
        ready._object = located = self._object.locate(survey)
        ready.leads, ready.looks = located.leads, located.looks
        notes = [] if located.leads else [f"{self.name} located no such thing, {plain}"]
        if survey.allowance < 2 * located.needs:
            notes.append(
                f"{self.name} could check only {survey.allowance} close-ups, and may have missed "
                f"the thing; a budget of {4 * located.needs} for each prompt allows enough."
            )
        ready.notes = notes
        return ready

    def marks(self, view: Views) -> list[Mark]:
        return self._object.marks(view) if self._object and self.leads else []

    def explain(self, views: Views) -> Verdict:
        matches = (self._clip.embed_images(views.color) @ self._texts.T).astype(float)
        similarity = matches[:, 0] - (matches[:, 1:].max(axis=1) if self.negatives else 0)
        if not (self._object and self.leads):
            return Verdict(similarity)
        # The bonus levels off, so that similarity chooses among the views that show the thing.
        fit = self._object.shot.fit
        each = np.array(
            [fit(views.cameras, x) * clarity(views, x.centre, x.radius) for x in self.leads]
        )
        framing = np.minimum(1.5 * each.max(axis=0), 1)
        subjects = {
            i: self.leads[k] for i, k in enumerate(each.argmax(axis=0)) if framing[i] > 0.01
        }
        parts = {"similarity": similarity, "framing": framing}
        return Verdict(similarity + _BONUS * framing, parts, subjects)
