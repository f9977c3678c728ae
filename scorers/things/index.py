"""The boxes in a scene's photos. They do not depend on the query, so they are found once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.io.cache import entry
from scene_search.protocols.survey import Survey
from scene_search.support.identity import code_of, digest
from scene_search.support.progress import tracked
from scorers.imaging.cropping import crop, upright
from scorers.models.owl import Boxes, Owl
from scorers.things.cache import cached

PHOTOS = 192


@dataclass(frozen=True, eq=False)
class Index:
    """For each of N chosen photos: its number, the camera that the detector saw, and its boxes."""

    photos: list[int]
    cameras: Cameras
    boxes: list[Boxes]

    @classmethod
    def of(cls, survey: Survey, owl: Owl) -> Index:
        photos, given = survey.covering_photos(PHOTOS), survey.photo_cameras
        cameras = [upright(given[i], survey.space.up, owl.side) for i in photos]
        identity, boxes = getattr(survey.scene, "photos_id", None), []

        def detect(number: int, camera: Cameras) -> dict[str, Array]:
            (found,) = owl.detect(crop(survey.photo(number), camera)[None])
            return found._replace(embeddings=found.embeddings.astype(np.float16))._asdict()

        joined, pairs = Cameras.concatenate(cameras), zip(photos, cameras, strict=True)
        key = digest(code_of("scorers"), owl.identity, identity, joined.arrays())
        with entry("features", key) as folder:
            for number, camera in tracked(
                pairs, "Indexing photos", len(photos), survey.progress, delay=1
            ):
                content = digest(number, camera.arrays(), identity or survey.photo(number).color)
                arrays = cached(folder, content, partial(detect, number, camera))
                boxes.append(Boxes(**{name: a.astype(np.float32) for name, a in arrays.items()}))
        return cls(photos, joined, boxes)
