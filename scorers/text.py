"""How well a view matches a description."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.protocols.scorer import Criterion, PreparedScorer
from scene_search.protocols.survey import Survey
from scene_search.protocols.verdict import Verdict
from scene_search.protocols.views import Views
from scene_search.support.errors import InputError
from scorers.things.located import Located
from scorers.things.scorer import Object

if TYPE_CHECKING:
    from scorers.models.shared import Precision

# These were chosen by hand, on the captures in docs/performance.md.
_BONUS = 0.15  # about the whole range of a prompt's similarities across a scene
_FRAMING_GAIN = 1.5  # the bonus levels off, so similarity chooses among views that show the thing
_LEAST_FRAMING = 0.01  # at which a view counts as one of the thing

_PLAIN = "so views were scored by their similarity alone."


class Text(Criterion):
    """The cosine similarity of the whole frame to a prompt, under an open_clip model.

    That alone prefers whatever is large and vaguely alike. So a search first looks for the thing
    named, as `Object` does. If it is there, views that frame it get a bonus of up to 0.15.

    Args:
        prompt: the description.
        negatives: things not wanted; the best match among them is subtracted.
        locate: whether to look for the thing.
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

    def __call__(self, views: Views) -> Array:
        matches = (self._clip.embed_images(views.color) @ self._texts.T).astype(float)
        return matches[:, 0] - (matches[:, 1:].max(axis=1) if self.negatives else 0)

    def prepare(self, survey: Survey) -> PreparedScorer:
        if not self._object or survey.raw:
            return self.as_prepared()
        if survey.scene.visibility is None:
            note = f"{self.name} cannot locate a thing without cameras and depth, {_PLAIN}"
            return self.as_prepared(notes=[note])
        located = self._object.locate(survey)
        notes = [] if located.things else [f"{self.name} located no such thing, {_PLAIN}"]
        enough = self._object.ample_close_ups
        if survey.allowance < enough:
            notes.append(
                f"{self.name} could check only {survey.allowance} close-ups, and may have missed "
                f"the thing; a budget of {2 * enough} for each prompt allows enough."
            )
        return self.as_prepared(
            explain=partial(self._explain_with, located) if located.things else self.explain,
            marks=located.marks,
            leads=located.things,
            looks=located.looks,
            notes=notes,
        )

    def _explain_with(self, located: Located, views: Views) -> Verdict:
        similarity = self(views)
        by_thing = located.framed(views)
        framing = np.minimum(_FRAMING_GAIN * by_thing.max(axis=0), 1)
        best = by_thing.argmax(axis=0).tolist()
        subjects = {view: k for view, k in enumerate(best) if framing[view] > _LEAST_FRAMING}
        parts = {"similarity": similarity, "framing": framing}
        return Verdict(similarity + _BONUS * framing, parts, subjects)
