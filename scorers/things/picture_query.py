"""A thing given by an example picture. Every part of it must be found again in some photo."""

from dataclasses import dataclass, field

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.support.jit import compiled
from scorers.imaging.pictures import resized
from scorers.models.dino import Dino
from scorers.models.owl import Owl
from scorers.things.close_ups import CloseUps
from scorers.things.example import around, bounding_box, detector_embedding, subject_mask
from scorers.things.index import Index
from scorers.things.locating import Candidate
from scorers.things.query import Judgement

# These were chosen by hand, on Waldo among near twins. docs/performance.md checks other seeds.
_TEMPERATURE = 0.05  # a box this much less like the example than the best one scores 1/e
_MARGIN = 1.1  # of a close-up, in diameters of the thing
_SIDE = 240  # pixels along a close-up, as DINOv2 gets it
_PATCHES = 160
_FINE_SIDE = 80  # and as its colours are compared
_PART_SIDE = 8  # pixels of that, along a part
_PART_REACH = 8  # and how far a part may move each way
_LEAST_PART_SHARE = 0.4  # of a part's pixels, which must be the thing's
_WHOLLY_INSIDE = 0.9  # the share of a pixel that must be the thing's
_EXPOSURES = (0.5, 2)  # the range of gains; a close-up is brought half of the way, in the logarithm
_FIRST_VIEWS = 4  # close-ups of every candidate
_FINALISTS = 4  # candidates that get more
_FURTHER_VIEWS = 22  # at the most
_WORST_PARTS = 3  # whose mean colour error is a candidate's mismatch
_EVEN_MISMATCH = 0.185  # at which a candidate is as likely right as not
_ODDS_PER_MISMATCH = 60
_EVEN_LIKENESS = 0.47  # likewise, for the mean similarity of DINOv2's patches
_ODDS_PER_LIKENESS = 25
_ERROR_FLOOR = 0.02  # a photo's evidence is the least error over its own, each plus this,
_EVIDENCE_POWER = 6  # to this power


@dataclass(eq=False)
class _Suspect:
    """A candidate, and what its close-ups so far have shown."""

    candidate: Candidate
    witnesses: Array
    images: list[Array] = field(default_factory=list)
    errors: list[Array] = field(default_factory=list)  # for each image, (parts,)

    @property
    def least_errors(self) -> Array:
        """(parts,) A part may be hidden or turned away in most photos, but not in all."""
        return np.min(self.errors, axis=0)


class PictureQuery:
    """The Query for a picture of one thing.

    Args:
        image: (H, W, 3) from 0 to 1.
        alpha: (H, W). If it varies, it says where the thing is.
        owl: the detector.
        dino: the model that compares patches.
    """

    def __init__(self, image: Array, alpha: Array, owl: Owl, dino: Dino) -> None:
        self._dino = dino
        mask = subject_mask(image, alpha, dino)
        box = bounding_box(mask)
        self._detector_query = detector_embedding(image, box, owl)

        sides = box[2:] - box[:2]
        extent = sides + (_MARGIN - 1) * sides.max()
        layers = around(np.dstack([image, mask]), box, extent)
        width, height = np.ceil(extent / extent.max() * _SIDE).astype(int).tolist()
        self._size = width, height
        patches = self._patches_of(resized(layers[..., :3], width, height))
        rows, columns = patches.shape[:2]
        inside = resized(layers[..., 3], columns, rows)
        self._patches = patches[inside >= inside.max() / 2]

        fine_size = np.ceil(extent / extent.max() * _FINE_SIDE).astype(int)
        fine = resized(layers, *np.maximum(fine_size, _PART_SIDE))
        self._pixels = np.ascontiguousarray(fine[..., :3])
        self._mask = fine[..., 3] > _WHOLLY_INSIDE

    def propose(self, index: Index) -> list[Array]:
        similarities = [boxes.embeddings @ self._detector_query for boxes in index.boxes]
        best = max(each.max() for each in similarities)
        return [np.exp((each - best) / _TEMPERATURE) for each in similarities]

    def verify(
        self, candidates: list[Candidate], close_ups: CloseUps, *, crowd: bool
    ) -> list[Judgement]:
        suspects = [_Suspect(each, close_ups.witnesses(each)) for each in candidates]
        suspects = [suspect for suspect in suspects if len(suspect.witnesses)]
        for suspect in suspects:
            self._look(suspect, close_ups, _FIRST_VIEWS)
        suspects.sort(key=lambda suspect: suspect.least_errors.mean())
        for rank, suspect in enumerate(suspects[:_FINALISTS]):
            spare = close_ups.left - len(suspects)  # judging takes one look at each
            self._look(suspect, close_ups, min(_FURTHER_VIEWS, spare // (_FINALISTS - rank)))
        close_ups.looks += len(suspects)
        return sorted(map(self._judge, suspects), key=lambda judgement: -judgement.odds)

    def _look(self, suspect: _Suspect, close_ups: CloseUps, count: int) -> None:
        """Compare the example with a suspect in the next `count` of its witnesses."""
        for photo in suspect.witnesses[len(suspect.images) :][:count]:
            image = close_ups.level(suspect.candidate, photo, self._size, _MARGIN)
            suspect.images.append(image)
            suspect.errors.append(self._errors(image))

    def _judge(self, suspect: _Suspect) -> Judgement:
        """It must pass two tests: its best close-up's patches, and its worst parts' colours."""
        errors = np.mean(suspect.errors, axis=1)
        patches = self._patches_of(suspect.images[errors.argmin()])
        likeness = (patches @ self._patches.T).max(axis=(0, 1)).mean()
        mismatch = np.sort(suspect.least_errors)[-_WORST_PARTS:].mean()
        odds = min(
            _ODDS_PER_LIKENESS * (likeness - _EVEN_LIKENESS),
            _ODDS_PER_MISMATCH * (_EVEN_MISMATCH - mismatch),
        )
        evidence = np.zeros_like(suspect.candidate.evidence)
        closeness = (errors.min() + _ERROR_FLOOR) / (errors + _ERROR_FLOOR)
        evidence[suspect.witnesses[: len(errors)]] = closeness**_EVIDENCE_POWER
        return Judgement(suspect.candidate, float(odds), evidence)

    def _patches_of(self, image: Array) -> Array:
        return self._dino.embed(image[None], _PATCHES).patches[0]

    def _errors(self, close_up: Array) -> Array:
        height, width = self._mask.shape
        image = resized(close_up, width, height)
        if self._mask.any():  # allow for another exposure
            gain = self._pixels[self._mask].mean() / (image[self._mask].mean() + 1e-6)
            image *= np.clip(gain, *_EXPOSURES) ** 0.5
        margins = (_PART_REACH, _PART_REACH)
        padded = np.pad(image, (margins, margins, (0, 0)), "edge")
        return _part_errors(self._pixels, self._mask, padded)


@compiled(fastmath=True)
def _part_errors(example: Array, mask: Array, padded: Array) -> Array:
    """The root mean square colour error of each part of an example, where it fits a close-up best.

    This is block matching. The example (H, W, 3) is cut into squares that overlap by half, and
    each is slid over the close-up, which is padded by _PART_REACH. Only pixels in the mask (H, W)
    count. A sum is given up once it passes the best so far. The first error is a zero, so that an
    example too thin to have parts still has one.
    """
    errors = [np.float32(0)]
    for top in range(0, mask.shape[0] - _PART_SIDE + 1, _PART_SIDE // 2):
        for left in range(0, mask.shape[1] - _PART_SIDE + 1, _PART_SIDE // 2):
            ys, xs = np.nonzero(mask[top : top + _PART_SIDE, left : left + _PART_SIDE])
            if len(ys) < _LEAST_PART_SHARE * _PART_SIDE**2:
                continue
            least = np.float32(np.inf)
            for down in range(2 * _PART_REACH + 1):
                for across in range(2 * _PART_REACH + 1):
                    total = np.float32(0)
                    for k in range(len(ys)):
                        y = top + ys[k]
                        x = left + xs[k]
                        for c in range(3):
                            total += (example[y, x, c] - padded[y + down, x + across, c]) ** 2
                        if total > least:
                            break
                    least = min(least, total)
            errors.append(np.float32(np.sqrt(least / (3 * len(ys)))))
    return np.array(errors)
