"""A thing given in words. OWL-ViT proposes, and SigLIP checks close-ups against other names."""

from __future__ import annotations

import re
from importlib.resources import files
from itertools import pairwise

import numpy as np
from scipy import special

from scene_search.geometry.cameras import Array, unit
from scene_search.io.cache import entry
from scene_search.support.identity import code_of, digest
from scorers.models.owl import Owl
from scorers.models.siglip import Siglip
from scorers.things.cache import cached
from scorers.things.index import Index
from scorers.things.locate import Candidate
from scorers.things.query import Crops, Judgement

_COLOURS = ("red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white")
_COLOUR = re.compile(rf"\b({'|'.join(_COLOURS)})\b", re.IGNORECASE)
_PREAMBLE = re.compile(
    r"^(?:an? |the )?(?:close-?up|photo|picture|view|shot|image) of ", re.IGNORECASE
)
_SETTING = re.compile(
    r" (?:of|on|in|at|with|by|near|under|behind|beside|next to|seen) .*", re.IGNORECASE
)
_NO_COLOUR = "".join(f"(?<!{colour})" for colour in _COLOURS)
_DETAIL = re.compile(rf",| (?:in(?= an? )|with|wearing) |{_NO_COLOUR} and ", re.I)
_SECOND_LOOKS = 3  # candidates that get two more close-ups


def near_misses(text: str) -> list[str]:
    """The text in other colours, and with each detail left out.

    "A blue bicycle" is not here if the bicycle looks more like a red one.
    """
    recoloured = [_COLOUR.sub(c, text, count=1) for c in _COLOURS] if _COLOUR.search(text) else []
    cuts = [match.start() for match in _DETAIL.finditer(text)][:6]
    return recoloured + [text[:a] + text[b:] for a, b in pairwise([*cuts, len(text)])]


class Described:
    def __init__(self, text: str, owl: Owl, siglip: Siglip) -> None:
        self._siglip = siglip
        text = _PREAMBLE.sub("", text.strip().rstrip(".")) or text
        # The detector knows "a nose" better than "the nose of a fox", so it is asked for both.
        phrases = dict.fromkeys([text, _SETTING.sub("", text)])
        self._detector = unit(
            [owl.embed_texts([p, f"a photo of {p}"]).mean(axis=0) for p in phrases]
        )
        wordings = list(dict.fromkeys([*phrases, *near_misses(text)]))
        self._variants, self._phrases = self._embed(wordings), len(phrases)
        self._missed = [i for i, words in enumerate(wordings) if words in near_misses(text)]
        names = re.split(r",\s*|\n", (files(__package__) / "vocabulary.txt").read_text().strip())
        with entry("features", digest(code_of("scorers"), siglip.identity, names)) as folder:
            texts = [f"a {name}" for name in names]
            rivals = cached(folder, "names", lambda: {"names": self._embed(texts)})
        self._rivals = rivals["names"]

    def propose(self, index: Index) -> list[Array]:
        query = self._detector.astype(np.float32)
        return [special.expit(boxes.logits(query).max(axis=1)) for boxes in index.boxes]

    def verify(self, candidates: list[Candidate], crops: Crops) -> list[Judgement]:
        witnesses = {c: crops.witnesses(c) for c in candidates}
        seen = {c: list[Array]() for c in candidates if len(witnesses[c])}

        def look(wanted: list[tuple[Candidate, int]]) -> None:
            if wanted := wanted[: crops.left]:
                images = np.array(
                    [crops.square(c, photo, self._siglip.side, 1.15) for c, photo in wanted]
                )
                for (c, _), embedding in zip(
                    wanted, self._siglip.embed_images(images), strict=True
                ):
                    seen[c].append(embedding)

        def judged() -> list[Judgement]:
            each = [
                Judgement(c, self._odds(c, np.array(e)), c.evidence) for c, e in seen.items() if e
            ]
            return sorted(each, key=lambda judgement: -judgement.odds)

        look([(c, witnesses[c][0]) for c in seen])
        again = [j.candidate for j in judged()[: max(_SECOND_LOOKS, len(seen) // 3)] if j.odds > -5]
        look([(c, photo) for c in again for photo in witnesses[c][1:3]])
        return judged()

    def _odds(self, candidate: Candidate, close_ups: Array) -> float:
        """Mostly, whether any other name fits better. How well a name fits varies by scene."""
        fits, rivals = (
            self._siglip.logits(close_ups, texts).mean(axis=0)
            for texts in (self._variants, self._rivals)
        )
        fit, missed = fits[: self._phrases].max(), fits[[0, *self._missed]].max() - fits[0]
        odds = 3.2 + 0.35 * fit + 2 * np.log(np.clip(candidate.strength, 0.01, 0.4) / 0.1)
        odds += 1.5 * min(fit - rivals.max(), 0) + 0.3 * np.clip(fit - rivals.max(), 0, 3)
        return float(odds - 2.5 * max(missed - 0.5, 0) - 1.5 * (len(close_ups) == 1))

    def _embed(self, texts: list[str]) -> Array:
        captions = [f"a photo of {text}." for text in texts]
        batches = [captions[first : first + 16] for first in range(0, len(captions), 16)]
        return np.concatenate([self._siglip.embed_texts(batch) for batch in batches])
