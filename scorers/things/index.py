"""The boxes in a scene's photos. They do not depend on the query, so they are found once."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from scene_search.geometry.cameras import Array, Cameras
from scene_search.io.cache import entry
from scene_search.protocols.scene import OpenScene
from scene_search.protocols.survey import Survey
from scene_search.support.identity import code_of, digest
from scene_search.support.progress import tracked
from scorers.imaging.cropping import crop, upright
from scorers.models.owl import Boxes, Owl
from scorers.things.cache import cached

_MOST_PHOTOS = 192  # chosen by hand: a room is then indexed in about a minute on one core


@dataclass(frozen=True, eq=False)
class Index:
    """What the detector saw in N chosen photos.

    Attributes:
        photos: their numbers in the scene.
        cameras: the upright pinholes through which it saw them.
        boxes: those of each.
    """

    photos: list[int]
    cameras: Cameras
    boxes: list[Boxes]


def index_of(survey: Survey, owl: Owl) -> Index:
    """Return the index of a `survey`'s scene, by the detector `owl`.

    It is kept with the open scene, and on disk for the next process.
    """
    scene = survey.scene
    content = digest(owl.identity, scene.photos_id, scene.photo_cameras.arrays(), survey.space.up)
    return scene.memo.get(("index", content), partial(_read_or_detect, survey, owl))


def _read_or_detect(survey: Survey, owl: Owl) -> Index:
    scene = survey.scene
    photos_id = scene.photos_id
    photos = scene.covering_photos(_MOST_PHOTOS)
    cameras = Cameras.concatenate(
        [upright(scene.photo_cameras[photo], survey.space.up, owl.side) for photo in photos]
    )
    boxes = []
    key = digest(code_of("scorers"), owl.identity, photos_id, cameras.arrays())
    pairs = zip(photos, cameras, strict=True)
    with entry("features", key) as folder:
        for photo, camera in tracked(
            pairs, "Indexing photos", len(photos), survey.progress, delay=1
        ):
            content = digest(photo, camera.arrays(), photos_id or scene.photo(photo).color)
            arrays = cached(folder, content, partial(_detect, scene, owl, photo, camera))
            boxes.append(Boxes(**{name: a.astype(np.float32) for name, a in arrays.items()}))
    return Index(photos, cameras, boxes)


def _detect(scene: OpenScene, owl: Owl, photo: int, camera: Cameras) -> dict[str, Array]:
    """One photo's boxes as they are stored, with the embeddings in half precision."""
    (boxes,) = owl.detect(crop(scene.photo(photo), camera)[None])
    return boxes._replace(embeddings=boxes.embeddings.astype(np.float16))._asdict()
