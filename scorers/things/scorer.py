"""The open-vocabulary object scorer, and `find`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from scene_search.engine.evaluation import Record
from scene_search.engine.log import Log
from scene_search.engine.result import Result
from scene_search.engine.search import search
from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.io.transforms import read_still
from scene_search.protocols.coverage import Coverage
from scene_search.protocols.scorer import Criterion, Mark, Verdict
from scene_search.protocols.survey import Lead, Survey
from scene_search.protocols.views import Renderer, Views
from scene_search.support.errors import InputError
from scorers.imaging.pictures import Picture, read_picture
from scorers.models import model_name
from scorers.things.framing import Shot, boxes_of, clarity, outline

if TYPE_CHECKING:
    from scorers.models.shared import Precision
    from scorers.things.query import Judgement, Query

_CANDIDATES = 8  # that are verified, at the least


class Object(Criterion):
    """Locates a thing in 3D from the photos, then scores views by how well they frame it.

    Args:
        text: a description, such as "a mug".
        picture: or an example of it: a file, a PIL image or an array.
        fill: the thing's diameter, as a share of the frame's shorter side; 0.6 by default.
        place: where its middle sits, as shares of the frame from the top left; by default, central.
        like: one camera, or the path of a still in a result folder. Only the thing that it shows
            is kept, from that side, and framed as there unless `fill` or `place` says otherwise.
        confidence: the least at which a candidate is reported.
        most: how many instances to report.
        detector, verifier, matcher: hub names or folders of OWL-ViT, of SigLIP (for a text) and
            of DINOv2 (for a picture).

    Attributes:
        crowd: expect many instances, so that a further one need be no surer than the first.
    """

    crowd = False
    _coverage: Coverage

    def __init__(
        self,
        text: str | None = None,
        *,
        picture: Picture | None = None,
        fill: float | None = None,
        place: tuple[float, float] | None = None,
        like: Cameras | str | Path | None = None,
        confidence: float = 0.5,
        most: int = 5,
        detector: str | Path = "google/owlvit-base-patch32",
        verifier: str | Path = "google/siglip-base-patch16-224",
        matcher: str | Path = "facebook/dinov2-small",
        device: str | None = None,
        precision: Precision = "auto",
    ) -> None:
        if (picture is None) == (text is None) or (text is not None and not text.strip()):
            raise InputError('give either a description, such as "a mug", or a picture')
        self._liked_place = np.full(2, 0.5)  # where in `like` the thing is expected
        if isinstance(like, str | Path):
            like, centre = read_still(Path(like).expanduser())
            self.size = like.shape[::-1]
            if centre is not None:
                self._liked_place = np.nan_to_num(outline(like, centre, 1)[0][0], nan=0.5)
        if not (0 < confidence < 1 and most >= 1 and (like is None or len(like) == 1)):
            raise InputError(
                "confidence lies between 0 and 1, most is positive, like is one camera"
            )
        from scorers.models.shared import Runtime  # torch loads only once a model is wanted

        given = {"fill": fill, "place": place}
        self._ordered: dict[str, Any] = {k: v for k, v in given.items() if v is not None}
        self.text, self.shot, self.like = text, Shot(**self._ordered), like
        self.confidence, self.most, self._runtime = confidence, most, Runtime.of(device, precision)
        self._picture = None if picture is None else read_picture(picture)
        self._label = text or (
            Path(picture).name if isinstance(picture, str | Path) else "a picture"
        )
        self._models = str(detector), str(verifier if text else matcher)
        self._sides: dict[Lead, tuple[Array, Array]] = {}

    @property
    def name(self) -> str:
        return f"object:{self._label}"

    @property
    def settings(self) -> dict[str, Any]:
        like = None if self.like is None else self.like.poses[0].tolist()
        models = {"models": [*map(model_name, self._models)], "precision": self._runtime.precision}
        return (
            models
            | vars(self.shot)
            | {"like": like, "confidence": self.confidence, "most": self.most}
        )

    def prepare(self, survey: Survey) -> Object:
        if survey.allowance < self.needs:
            raise InputError(
                f"{self.name} needs {self.needs} close-ups, and a search gives up to half "
                f"its budget to those: it has {survey.allowance}. Raise the budget"
            )
        return self.locate(survey)

    def locate(self, survey: Survey) -> Object:
        """`prepare`, with however few close-ups the survey allows."""
        from scorers.models.owl import Owl
        from scorers.models.shared import shared
        from scorers.things.index import Index
        from scorers.things.locate import locate
        from scorers.things.query import Crops

        if survey.coverage is None:
            raise InputError(f"{self.name} needs a scene with cameras and depth")
        owl = shared(Owl, self._models[0], self._runtime)
        query, index = self._query(owl), Index.of(survey, owl)
        count = max(_CANDIDATES, self.most + 3)
        crops = Crops(survey, index)
        judged = query.verify(locate(survey, index, query.propose(index), count + 4)[:count], crops)

        ready = copy.copy(self)
        ready.looks, ready._sides, ready._coverage = crops.made, {}, survey.coverage
        for candidate, odds, evidence in ready._chosen(judged):
            photos = index.cameras
            if self.like is not None:
                photos, evidence = self.like, np.ones(1)
            best = np.argsort(-evidence, kind="stable")[: np.count_nonzero(evidence)]
            sphere = candidate.centre, candidate.radius
            cameras = ready.shot.cameras(survey, photos[best], *sphere)
            if self.like is not None:  # the one view that is known to have been good
                cameras = Cameras.concatenate([cameras, self.like])
            ready._sides[Lead(*sphere, float(special.expit(odds)), cameras)] = (
                photos.positions,
                evidence,
            )
        ready.leads = ready.answers = list(ready._sides)
        return ready

    @property
    def needs(self) -> int:
        """The fewest close-ups with which it can tell the thing from others."""
        return max(_CANDIDATES, self.most + 3) * (1 if self.text else 8)

    @property
    def located(self) -> Sequence[Lead]:
        if self.answers is None:
            raise InputError(
                f"{self.name} must see the scene first: use search, or prepare(survey)"
            )
        return self.answers

    def familiarity(self, cameras: Cameras, lead: Lead) -> Array:
        """(N,) from 0 to 1: how well photos from about each camera's side showed what a lead is."""
        positions, evidence = self._sides[lead]
        cosine = unit(cameras.positions - lead.centre) @ unit(positions - lead.centre).T
        nearness = np.exp((cosine - 1) / np.radians(20) ** 2)
        return (nearness * (evidence / evidence.max()) ** 0.3).max(axis=1)

    def misses(self, best: Sequence[Record]) -> list[str]:
        """A sentence for each thing whose best view lacks the `fill` or `place` that was given."""
        sentences = []
        for number, lead in enumerate(self.located, 1):
            if record := next((each for each in best if each.subject is lead), None):
                sphere = lead.centre, lead.radius
                misses = self.shot.misses(record.camera, *sphere)
                if wrong := [words for name, words in misses.items() if name in self._ordered]:
                    sentences.append(
                        f"Thing {number} has {', and '.join(wrong)}: the search found no nearer "
                        "framing that the photos vouch for."
                    )
        return sentences

    def marks(self, view: Views) -> list[Mark]:
        shown = [lead for lead in self.located if clarity(view, lead.centre, lead.radius) > 0.01]
        return [Mark(self._label, box=boxes_of(view.cameras, lead)[0]) for lead in shown]

    def explain(self, views: Views) -> Verdict:
        quality = np.zeros((len(self.located) + 1, len(views)))
        for row, lead in zip(quality[1:], self.located, strict=True):
            row[:] = self.shot.fit(views.cameras, lead) * clarity(views, lead.centre, lead.radius)
            row *= self.familiarity(views.cameras, lead)
        quality *= self._coverage(views.cameras) ** 2  # of two good shots, the better seen
        best = quality.argmax(axis=0)
        subjects = {i: self.leads[k - 1] for i, k in enumerate(best) if quality[k, i] > 1e-6}
        sure = np.array([0, *(lead.confidence for lead in self.leads)])
        return Verdict(quality.max(axis=0) * sure[best], subjects=subjects)

    def _query(self, owl: Any) -> Query:
        from scorers.models.dino import Dino
        from scorers.models.shared import shared
        from scorers.models.siglip import Siglip
        from scorers.things.picture_query import Shown
        from scorers.things.text_query import Described

        if self._picture is not None:
            return Shown(*self._picture, owl, shared(Dino, self._models[1], self._runtime))
        return Described(str(self.text), owl, shared(Siglip, self._models[1], self._runtime))

    def _chosen(self, judged: list[Judgement]) -> list[Judgement]:
        """The instances among the candidates. With `like`, the one in it, whose shot is adopted."""
        chosen: list[Judgement] = []
        least = special.logit(self.confidence)
        for each in judged:
            # A close-up of half a bicycle is a bicycle too. If the whole is believable, and the
            # detector much prefers it, it is the answer; the more so if several halves were.
            part = each.candidate
            wholes = [
                other._replace(odds=each.odds)
                for other in judged
                if other.odds >= max(least + 1, each.odds - 1.5 * (1 + _parts(other, judged)))
                and other.candidate.overlaps(part)
                and other.candidate.radius > part.radius
                and other.candidate.strength > 1.5 * part.strength
            ]
            each = next(iter(wholes), each)
            # A further instance must be surer than the first need be, and nearly as sure as it is.
            bar = np.clip(judged[0].odds - 1.5, least + 1, least + 3)
            bar = least if self.crowd or not chosen else bar
            # In a crowd, one that the detector rates like a proven one needs little more proof.
            if self.crowd and chosen and _peers(each, chosen[0]):
                bar = least - 7
            if each.odds >= bar and not any(each.candidate.overlaps(c) for c, _, _ in chosen):
                chosen.append(each)
        if self.like is None:
            return chosen[: self.most]
        shots = [Shot.taken_by(self.like, c.centre, c.radius) for c, _, _ in chosen]
        shown = [(shot, each) for shot, each in zip(shots, chosen, strict=True) if shot]
        if not shown:
            return []
        shot, each = min(shown, key=lambda pair: np.hypot(*(pair[0].place - self._liked_place)))
        self.shot = replace(shot, **self._ordered)
        return [each]


def _peers(one: Judgement, proven: Judgement) -> bool:
    a, b = one.candidate, proven.candidate
    return a.strength > 0.65 * b.strength and 0.6 < a.radius / b.radius < 1.6


def _parts(whole: Judgement, judged: list[Judgement]) -> int:
    """How many smaller, likelier candidates lie in one."""
    return sum(
        odds > whole.odds and c.radius < whole.candidate.radius and c.overlaps(whole.candidate)
        for c, odds, _ in judged
    )


def find(
    scene: Renderer,
    text: str | None = None,
    *,
    picture: Picture | None = None,
    size: tuple[int, int] | None = None,
    views: int = 1,
    seed: int = 0,
    log: str | Path | Log | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Result:
    """Find a thing and frame it: `search` with an `Object`, which takes the other `options`.

    Args:
        size: (width, height) of the pictures; by default, that of a still given as `like`.
        views: how many distinct views to return of each instance.
    """
    scorer = Object(text, picture=picture, **options)
    budget = max(4 * scorer.needs, 128) + 48 * (max(views, 1) - 1)
    result = search(
        scene,
        scorer,
        budget=budget,
        seed=seed,
        size=size,
        resolution=64,
        starts=8,
        top=views,
        log=log,
        progress=progress,
    )
    assert isinstance(result.scorer, Object)
    result.notes.extend(result.scorer.misses(result.best))
    return result
