"""Close-ups of candidates, cut from the photos that show them best."""

from functools import lru_cache

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.protocols.survey import Survey
from scene_search.protocols.views import solid_depth
from scene_search.support.progress import check_cancelled
from scorers.imaging.cropping import crop, facing
from scorers.imaging.pictures import resized
from scorers.things.index import Index
from scorers.things.locating import Candidate
from scorers.things.spheres import clarity, project_centre

# These were chosen by hand, on the captures in docs/performance.md.
_MOST_WITNESSES = 40  # photos of each candidate. As many are kept decoded.
_UNDETECTED_WORTH = 1e-3  # of the candidate's strength, for a photo in which it had no box
_AMPLE_RADIUS = 60  # pixels in the indexed photo, past which nearer is no better
_CLARITY_SIDE = 10  # pixels, of the render that tells whether a photo's view is obstructed
_OBSTRUCTED_WORTH = 0.02  # added to that clarity, since the depth may be wrong
_SAME_SIDE_LOSS = 0.5  # of a photo's worth, once another from the same side has been taken
_SIDE_SHARPNESS = 4  # that loss halves about 35° round the candidate
_COVER_SIDE = 32  # pixels, of the render that finds what stands in front
_IN_FRONT_RADII = 1.15  # a surface this far before the centre is not the candidate's own
_IN_FRONT_SHARE = 0.7  # and nor is one within this share of the distance
_MOST_COVERED = 0.5  # if more of a close-up seems to be in front, the depth is not believed
_GREY = 0.5


class CloseUps:
    """Cuts close-ups for one query, and counts them against the survey's allowance.

    Args:
        survey: the scene, and the allowance.
        index: the photos to cut them from. Photos are numbered by their place in it.

    Attributes:
        looks: how many images have been shown to a model, or compared with an example.
    """

    def __init__(self, survey: Survey, index: Index) -> None:
        self.looks = 0
        self._survey = survey
        self._index = index
        self._photo = lru_cache(_MOST_WITNESSES)(survey.scene.photo)

    @property
    def left(self) -> int:
        """How many more looks are allowed."""
        return self._survey.allowance - self.looks

    def witnesses(self, candidate: Candidate) -> Array:
        """Return the photos that show a `candidate`, best first.

        Whole, near and unobstructed count for more, and so does a side not yet seen.
        """
        worth = self._worth(candidate)
        photos = np.argsort(-worth, kind="stable")[: min(np.count_nonzero(worth), _MOST_WITNESSES)]
        if not len(photos):
            return photos
        positions = self._index.cameras.positions[photos]
        up = self._survey.space.up
        probes = facing(positions, candidate.centre, candidate.radius, up, _CLARITY_SIDE)
        clear = clarity(self._survey.scene.render(probes), candidate)
        worth = worth[photos] * (_OBSTRUCTED_WORTH + clear) ** 0.5

        sides = unit(positions - candidate.centre)
        order = list[int]()
        for _ in photos:
            order.append(int(worth.argmax()))
            likeness = np.exp(_SIDE_SHARPNESS * (sides @ sides[order[-1]] - 1))
            worth *= 1 - _SAME_SIDE_LOSS * likeness
            worth[order] = -1
        return photos[order]

    def level(
        self, candidate: Candidate, photo: int, size: tuple[int, int], margin: float
    ) -> Array:
        """Cut a level picture (H, W, 3) that is centred on a candidate.

        Args:
            candidate: what it shows.
            photo: where it is cut from.
            size: its (width, height).
            margin: its longer side, in diameters of the candidate.
        """
        position = self._index.cameras.positions[[photo]]
        radius = candidate.radius * margin
        camera = facing(position, candidate.centre, radius, self._survey.space.up, max(size))
        return self._cut(photo, camera.replace(size=size, principal=np.divide(size, 2)))

    def square(self, candidate: Candidate, photo: int, side: int, margin: float) -> Array:
        """Cut a picture (side, side, 3) that is filled by as much of a candidate as a photo holds.

        Whatever stands in front would draw a model's attention, so it is greyed out.

        Args:
            candidate: what it shows.
            photo: where it is cut from.
            side: its pixels.
            margin: the most that it spans, in diameters of the candidate.
        """
        camera = self._index.cameras[photo]
        (pixel,), (depth,) = project_centre(camera, candidate.centre)
        reach = camera.focal[0] * candidate.radius * margin / depth
        low = np.maximum(pixel - reach, 0)
        high = np.minimum(pixel + reach, camera.size[0])
        scale = side / (high - low).max()
        principal = (camera.principal - (low + high) / 2) * scale + side / 2
        window = camera.replace(size=(side, side), focal=camera.focal * scale, principal=principal)
        image = self._cut(photo, window)

        probe = self._survey.scene.render(window.resized((_COVER_SIDE, _COVER_SIDE)))
        front = max(depth - _IN_FRONT_RADII * candidate.radius, _IN_FRONT_SHARE * depth)
        in_front = solid_depth(probe)[0] < front
        if in_front.mean() >= _MOST_COVERED:
            return image
        cover = resized(in_front, side, side)[..., None]
        return (1 - cover) * image + _GREY * cover

    def _worth(self, candidate: Candidate) -> Array:
        """(N,) each photo's evidence for a candidate, by how much of it is in frame, how large."""
        cameras = self._index.cameras
        pixels, depth = project_centre(cameras, candidate.centre)
        radius = cameras.focal * candidate.radius / depth[:, None]
        held = np.minimum(pixels + radius, cameras.size) - np.maximum(pixels - radius, 0)
        in_frame = np.nan_to_num((held / (2 * radius)).clip(0).prod(axis=1))
        worth = (candidate.evidence + _UNDETECTED_WORTH * candidate.strength) * in_frame
        return worth * np.minimum(np.abs(radius[:, 0]), _AMPLE_RADIUS) ** 0.5

    def _cut(self, photo: int, camera: Cameras) -> Array:
        check_cancelled()
        self.looks += 1
        return crop(self._photo(self._index.photos[photo]), camera)
