"""The open-vocabulary object scorer."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from scene_search.geometry.cameras import Array, Cameras
from scene_search.io.transforms import read_still
from scene_search.protocols.scene import OpenScene
from scene_search.protocols.scorer import Criterion, PreparedScorer
from scene_search.protocols.survey import Survey
from scene_search.protocols.verdict import Verdict
from scene_search.protocols.views import Views
from scene_search.support.errors import InputError
from scorers.imaging.pictures import Picture, read_picture
from scorers.models import model_name
from scorers.things.framing import Framing
from scorers.things.located import Located, Thing
from scorers.things.spheres import outline

if TYPE_CHECKING:  # these load torch, which waits until a model is wanted
    from scorers.models.owl import Owl
    from scorers.models.shared import Precision
    from scorers.things.query import Judgement, Query

# These were chosen by hand, on the captures in docs/performance.md.
_LEAST_CANDIDATES = 8  # that are verified
_SPARE_CANDIDATES = 3  # beyond the instances that may be reported
_UNVERIFIED_CANDIDATES = 4  # further ones that are located, since their order changes on the way
_CLOSE_UPS_BY_PICTURE = 8  # of each candidate, at the least. A description needs one.
_COVERAGE_POWER = 2  # of two good framings, the one that the photos saw better wins
_LEAST_QUALITY = 1e-6  # at which a view counts as one of a thing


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
        detector: the hub name or a folder of OWL-ViT.
        verifier: that of SigLIP, which checks a description.
        matcher: that of DINOv2, which checks a picture.
        device: a torch device; the machine's accelerator if it has one.
        precision: `float32`, `bfloat16`, `int8`, or `auto` for the quickest on this hardware.
    """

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
        _check_request(text, picture, confidence, most)
        self.text = text
        self.confidence = confidence
        self.most = most
        self.like, self._liked_place = _read_like(like)
        if self.like is not None and isinstance(like, str | Path):
            height, width = self.like.shape
            self.default_size = width, height
        stated = {"fill": fill, "place": place}
        self._ordered: dict[str, Any] = {k: v for k, v in stated.items() if v is not None}
        self._framing = Framing(**self._ordered)
        self._picture = None if picture is None else read_picture(picture)
        file_name = Path(picture).name if isinstance(picture, str | Path) else None
        self.label = text or file_name or "a picture"

        from scorers.models.shared import Runtime

        self._runtime = Runtime.of(device, precision)
        self._detector = str(detector)
        self._checker = str(verifier if text else matcher)

    @property
    def name(self) -> str:
        return f"object:{self.label}"

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "models": [model_name(self._detector), model_name(self._checker)],
            "precision": self._runtime.precision,
            **vars(self._framing),
            "like": None if self.like is None else self.like.poses[0].tolist(),
            "confidence": self.confidence,
            "most": self.most,
        }

    @property
    def least_close_ups(self) -> int:
        """The fewest close-ups with which it can tell the thing from others."""
        return self._candidate_count * (1 if self.text else _CLOSE_UPS_BY_PICTURE)

    @property
    def ample_close_ups(self) -> int:
        """As many close-ups as let it look again at the likeliest candidates."""
        return 2 * self.least_close_ups

    def explain(self, views: Views) -> Verdict:
        raise InputError(f"{self.name} must see the scene first: use search, or prepare(survey)")

    def prepare(self, survey: Survey) -> PreparedScorer:
        self.check_allowance(survey)
        located = self.locate(survey)
        return self.as_prepared(
            explain=partial(_explain, survey.scene, located),
            marks=located.marks,
            settings=self.settings | vars(located.framing),
            leads=located.things,
            looks=located.looks,
            goal=located.show_each,
        )

    def check_allowance(self, survey: Survey) -> None:
        """Raise InputError if a `survey` allows too few close-ups to tell the thing from others."""
        if survey.allowance < self.least_close_ups:
            raise InputError(
                f"{self.name} needs {self.least_close_ups} close-ups, and a search gives up to "
                f"half its budget to those: it has {survey.allowance}. Raise the budget"
            )

    def locate(self, survey: Survey, *, crowd: bool = False) -> Located:
        """Find the thing's instances.

        Args:
            survey: the scene, and how many close-ups may be checked, however few.
            crowd: expect many instances, so that a further one need be no surer than the first.
        """
        from scorers.models.owl import Owl
        from scorers.models.shared import shared
        from scorers.things.close_ups import CloseUps
        from scorers.things.index import index_of
        from scorers.things.instances import instances
        from scorers.things.locating import locate

        if survey.scene.visibility is None:
            raise InputError(f"{self.name} needs a scene with cameras and depth")
        owl = shared(Owl, self._detector, self._runtime)
        query = self._query(owl)
        index = index_of(survey, owl)
        count = self._candidate_count
        candidates = locate(survey, index, query.propose(index), count + _UNVERIFIED_CANDIDATES)
        close_ups = CloseUps(survey, index)
        judged = query.verify(candidates[:count], close_ups, crowd=crowd)
        chosen = instances(judged, self.confidence, crowd=crowd)

        if self.like is None:
            framing = self._framing
            things = [_thing(survey, each, index.cameras, framing) for each in chosen[: self.most]]
        else:
            framing, things = self._liked_thing(survey, chosen, self.like)
        return Located(self.label, tuple(things), framing, tuple(self._ordered), close_ups.looks)

    @property
    def _candidate_count(self) -> int:
        return max(_LEAST_CANDIDATES, self.most + _SPARE_CANDIDATES)

    def _query(self, owl: Owl) -> Query:
        from scorers.models.dino import Dino
        from scorers.models.shared import shared
        from scorers.models.siglip import Siglip
        from scorers.things.picture_query import PictureQuery
        from scorers.things.text_query import TextQuery

        if self._picture is not None:
            image, alpha = self._picture
            return PictureQuery(image, alpha, owl, shared(Dino, self._checker, self._runtime))
        return TextQuery(self.label, owl, shared(Siglip, self._checker, self._runtime))

    def _liked_thing(
        self, survey: Survey, chosen: list[Judgement], like: Cameras
    ) -> tuple[Framing, list[Thing]]:
        """The one instance that `like` shows, if any, with the framing that it has there."""
        framings = [(Framing.of_view(like, each.candidate), each) for each in chosen]
        shown = [(framing, each) for framing, each in framings if framing]
        if not shown:
            return self._framing, []
        framing, nearest = min(shown, key=lambda pair: np.hypot(*pair[0].place - self._liked_place))
        framing = replace(framing, **self._ordered)
        thing = _thing(survey, nearest._replace(evidence=np.ones(1)), like, framing)
        # `like` itself is the one view that is known to have been good.
        return framing, [replace(thing, cameras=Cameras.concatenate([thing.cameras, like]))]


def _check_request(text: str | None, picture: Picture | None, confidence: float, most: int) -> None:
    if text is not None and picture is not None:
        raise InputError("give either a description or a picture, not both")
    if picture is None and not (text and text.strip()):
        raise InputError(f'give a description, such as "a mug", or a picture; the text is {text!r}')
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, not {confidence}")
    if most < 1:
        raise InputError(f"most must be at least 1, not {most}")


def _read_like(like: Cameras | str | Path | None) -> tuple[Cameras | None, Array]:
    """The camera of `like`, and the place (2,) in its frame where the thing is expected."""
    place = np.full(2, 0.5)
    if isinstance(like, str | Path):
        like, centre = read_still(Path(like).expanduser())
        if centre is not None:
            place = np.nan_to_num(outline(like, centre, 1).place[0], nan=0.5)
    if like is not None and len(like) != 1:
        raise InputError(f"like must be one camera, not {len(like)}")
    return like, place


def _thing(survey: Survey, judgement: Judgement, photos: Cameras, framing: Framing) -> Thing:
    """A verified candidate, with cameras where those of `photos` that showed it were taken."""
    candidate, odds, evidence = judgement
    best = np.argsort(-evidence, kind="stable")[: np.count_nonzero(evidence)]
    return Thing(
        centre=candidate.centre,
        radius=candidate.radius,
        confidence=float(special.expit(odds)),
        cameras=framing.cameras(survey, photos[best], candidate),
        viewpoints=photos.positions,
        evidence=evidence,
    )


def _explain(scene: OpenScene, located: Located, views: Views) -> Verdict:
    """Score each view for the thing that it shows best, times the confidence in that thing."""
    if not located.things:
        return Verdict(np.zeros(len(views)))
    quality = located.framed(views)
    quality *= [thing.familiarity(views.cameras) for thing in located.things]
    quality *= scene.coverage(views.cameras) ** _COVERAGE_POWER
    best = quality.argmax(axis=0).tolist()
    subjects = {view: k for view, k in enumerate(best) if quality[k, view] > _LEAST_QUALITY}
    confidences = np.array([located.things[k].confidence for k in best])
    return Verdict(quality.max(axis=0) * confidences, subjects=subjects)
