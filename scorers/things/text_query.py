"""A thing given in words. OWL-ViT proposes, and SigLIP checks close-ups against other names."""

import re
from functools import partial
from importlib.resources import files
from itertools import pairwise

import numpy as np
from scipy import special

from scene_search.geometry.cameras import Array, unit
from scene_search.io.cache import entry
from scene_search.support.identity import code_of, digest
from scene_search.support.memo import Memo
from scene_search.support.progress import tracked
from scorers.models.owl import Owl
from scorers.models.siglip import Siglip
from scorers.things.cache import cached
from scorers.things.close_ups import CloseUps
from scorers.things.index import Index
from scorers.things.locating import Candidate
from scorers.things.query import Judgement

_COLOURS = ("red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white")
_COLOUR = re.compile(rf"\b({'|'.join(_COLOURS)})\b", re.IGNORECASE)
_PREAMBLE = re.compile(
    r"^(?:an? |the )?(?:close-?up|photo|picture|view|shot|image) of ", re.IGNORECASE
)
_SETTING = re.compile(
    r" (?:of|on|in|at|with|by|near|under|behind|beside|next to|seen) .*", re.IGNORECASE
)
_NO_COLOUR = "".join(f"(?<!{colour})" for colour in _COLOURS)  # "red and white" is one detail
_DETAIL = re.compile(rf",| (?:in(?= an? )|with|wearing) |{_NO_COLOUR} and ", re.IGNORECASE)
_MOST_DETAILS = 6
_TEXT_BATCH = 16

# These were chosen by hand, on the captures in docs/performance.md.
_MARGIN = 1.15  # of a close-up, in diameters of the candidate
_SECOND_LOOKS = 3  # candidates that get more close-ups, or a third of them if that is more
_MOST_CLOSE_UPS = 3  # of one candidate
_HOPELESS_ODDS = -5  # below which a candidate gets no more, unless it is one of a crowd

# The terms of a candidate's log odds. They were set by hand on those captures and never fitted,
# so a confidence orders answers but is not a probability. Logits are SigLIP's.
_BASE_ODDS = 3.2
_PER_LOGIT = 0.35  # of the description itself, whose level varies by scene
_PER_LOG_STRENGTH = 2  # of the detector's score, relative to a typical one
_TYPICAL_STRENGTH = 0.1
_STRENGTHS = (0.01, 0.4)  # the range in which that score tells anything
_PER_LOGIT_BEHIND = 1.5  # the best of the other names
_PER_LOGIT_AHEAD = 0.3
_MOST_AHEAD = 3
_PER_LOGIT_MISSED = 2.5  # by which a near miss fits better, past a margin
_MISSED_MARGIN = 0.5
_ONE_LOOK_LOSS = 1.5

_vocabularies = Memo(most=2)  # embeddings, by model


def near_misses(text: str) -> list[str]:
    """Return a `text` in other colours, and with each detail left out.

    "A blue bicycle" is not here if the bicycle looks more like a red one.
    """
    recoloured = [_COLOUR.sub(c, text, count=1) for c in _COLOURS] if _COLOUR.search(text) else []
    starts = [match.start() for match in _DETAIL.finditer(text)][:_MOST_DETAILS]
    shortened = [text[:start] + text[end:] for start, end in pairwise([*starts, len(text)])]
    return recoloured + shortened


class TextQuery:
    """The Query for a description.

    Args:
        text: such as "a red bicycle".
        owl: the detector.
        siglip: the model that checks close-ups.
    """

    def __init__(self, text: str, owl: Owl, siglip: Siglip) -> None:
        self._siglip = siglip
        text = _PREAMBLE.sub("", text.strip().rstrip(".")) or text
        # The detector knows "a nose" better than "the nose of a fox", so it is asked for both.
        phrases = list(dict.fromkeys([text, _SETTING.sub("", text)]))
        embeddings = [owl.embed_texts([p, f"a photo of {p}"]).mean(axis=0) for p in phrases]
        self._detector_queries = unit(embeddings).astype(np.float32)

        misses = near_misses(text)
        wordings = list(dict.fromkeys([*phrases, *misses]))  # the text itself is first
        self._wordings = _embed(siglip, wordings)
        self._phrase_count = len(phrases)
        self._miss_places = [place for place, words in enumerate(wordings) if words in misses]
        self._other_names = _vocabularies.get(siglip.identity, partial(_vocabulary, siglip))

    def propose(self, index: Index) -> list[Array]:
        logits = [boxes.logits(self._detector_queries).max(axis=1) for boxes in index.boxes]
        return [special.expit(each) for each in logits]

    def verify(
        self, candidates: list[Candidate], close_ups: CloseUps, *, crowd: bool
    ) -> list[Judgement]:
        witnesses = {candidate: close_ups.witnesses(candidate) for candidate in candidates}
        embeddings = {each: list[Array]() for each in candidates if len(witnesses[each])}
        self._look([(each, witnesses[each][0]) for each in embeddings], close_ups, embeddings)

        further = [
            (candidate, photo)
            for candidate in _worth_another_look(self._judged(embeddings), crowd)
            for photo in witnesses[candidate][1:_MOST_CLOSE_UPS]
        ]
        self._look(further, close_ups, embeddings)
        return self._judged(embeddings)

    def _look(
        self,
        wanted: list[tuple[Candidate, int]],
        close_ups: CloseUps,
        embeddings: dict[Candidate, list[Array]],
    ) -> None:
        """Add to `embeddings` those of candidates in photos, as far as the allowance goes."""
        wanted = wanted[: close_ups.left]
        if not wanted:
            return
        side = self._siglip.side
        images = np.array([close_ups.square(each, photo, side, _MARGIN) for each, photo in wanted])
        for (each, _), embedding in zip(wanted, self._siglip.embed_images(images), strict=True):
            embeddings[each].append(embedding)

    def _judged(self, embeddings: dict[Candidate, list[Array]]) -> list[Judgement]:
        judgements = [
            Judgement(candidate, self._odds(candidate, np.array(own)), candidate.evidence)
            for candidate, own in embeddings.items()
            if own
        ]
        return sorted(judgements, key=lambda judgement: -judgement.odds)

    def _odds(self, candidate: Candidate, embeddings: Array) -> float:
        """The log odds, from its close-ups' embeddings. Mostly: does any other name fit better?"""
        fits = self._siglip.logits(embeddings, self._wordings).mean(axis=0)
        fit = fits[: self._phrase_count].max()
        ahead = fit - self._siglip.logits(embeddings, self._other_names).mean(axis=0).max()
        missed = fits[[0, *self._miss_places]].max() - fits[0]
        log_strength = np.log(np.clip(candidate.strength, *_STRENGTHS) / _TYPICAL_STRENGTH)

        odds = _BASE_ODDS + _PER_LOGIT * fit + _PER_LOG_STRENGTH * log_strength
        odds += _PER_LOGIT_BEHIND * min(ahead, 0) + _PER_LOGIT_AHEAD * np.clip(
            ahead, 0, _MOST_AHEAD
        )
        odds -= _PER_LOGIT_MISSED * max(missed - _MISSED_MARGIN, 0)
        if len(embeddings) == 1:
            odds -= _ONE_LOOK_LOSS
        return float(odds)


def _worth_another_look(judged: list[Judgement], crowd: bool) -> list[Candidate]:
    """The likeliest of `judged` and, in a crowd, the hopeless ones that resemble the first.

    One close-up can be misread, as when something eye-catching stands beside the thing.
    """
    likeliest = judged[: max(_SECOND_LOOKS, len(judged) // 3)]
    hopeful = [each.candidate for each in likeliest if each.odds > _HOPELESS_ODDS]
    if not (crowd and hopeful):
        return hopeful
    hopeless = [each.candidate for each in judged if each.odds <= _HOPELESS_ODDS]
    return hopeful + [candidate for candidate in hopeless if candidate.resembles(hopeful[0])]


def _vocabulary(siglip: Siglip) -> Array:
    """(V, E) the embeddings of the other names that a close-up might have."""
    names = re.split(r",\s*|\n", (files(__package__) / "vocabulary.txt").read_text().strip())
    texts = [f"a {name}" for name in names]
    with entry("features", digest(code_of("scorers"), siglip.identity, names)) as folder:
        return cached(folder, "names", lambda: {"names": _embed(siglip, texts)})["names"]


def _embed(siglip: Siglip, texts: list[str]) -> Array:
    captions = [f"a photo of {text}." for text in texts]
    batches = [captions[first : first + _TEXT_BATCH] for first in range(0, len(texts), _TEXT_BATCH)]
    steps = tracked(batches, "Reading names", len(batches), show=False)
    return np.concatenate([siglip.embed_texts(batch) for batch in steps])
