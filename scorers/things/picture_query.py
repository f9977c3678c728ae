"""A thing given by an example picture. Every part of it must be found again in some photo."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from scene_search.geometry.cameras import Array, unit
from scene_search.support.jit import compiled
from scorers.imaging.foreground import foreground
from scorers.imaging.pictures import resized
from scorers.models.dino import Dino
from scorers.models.owl import Owl
from scorers.things.index import Index
from scorers.things.locate import Candidate
from scorers.things.query import Crops, Judgement

_MARGIN = 1.1  # of a close-up, around the thing
_SIDE, _PATCHES = 240, 160  # of a close-up, as DINOv2 sees it
_FINE, _CELL, _REACH = 80, 8, 8  # pixels: a close-up's longer side, a part's, and its freedom
_FIRST_VIEWS, _FINALISTS, _VIEWS = 4, 4, 22  # every candidate gets a few, and the best get more
_ALIKE = 0.47  # the mean similarity of patches at which a candidate is as likely right as not
_MISMATCH = 0.185  # and the colour error of the worst parts


class Shown:
    """For a picture (H, W, 3) of one thing. If its `alpha` (H, W) varies, that says where it is."""

    def __init__(self, image: Array, alpha: Array, owl: Owl, dino: Dino) -> None:
        self._dino = dino
        mask = alpha > 0.5 if alpha.min() < 0.5 else _subject(image, dino)
        rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
        box = np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])
        self._detector = _embedding(image, box, owl)

        sides = box[2:] - box[:2]
        extent = sides + (_MARGIN - 1) * sides.max()
        self._size, fine = (np.ceil(extent / extent.max() * n).astype(int) for n in (_SIDE, _FINE))
        layers = _around(np.dstack([image, mask]), box, extent)
        features = dino.embed(resized(layers[..., :3], *self._size)[None], _PATCHES).patches[0]
        share = resized(layers[..., 3], *features.shape[1::-1])
        self._patches = features[share >= share.max() / 2]
        small = resized(layers, *np.maximum(fine, _CELL))
        self._pixels, self._mask = np.ascontiguousarray(small[..., :3]), small[..., 3] > 0.9

    def propose(self, index: Index) -> list[Array]:
        similarities = [boxes.embeddings @ self._detector for boxes in index.boxes]
        best = max(each.max() for each in similarities)
        return [np.exp((each - best) / 0.05) for each in similarities]

    def verify(self, candidates: list[Candidate], crops: Crops) -> list[Judgement]:
        size = tuple(self._size.tolist())
        witnesses = {c: crops.witnesses(c) for c in candidates}
        close_ups = {c: list[Array]() for c in candidates if len(witnesses[c])}
        errors = {c: list[Array]() for c in close_ups}  # for each close-up, (parts,)

        def look(c: Candidate, count: int) -> None:
            for photo in witnesses[c][len(errors[c]) :][:count]:
                close_ups[c].append(crops.cut(c, photo, size, _MARGIN))
                errors[c].append(self._errors(close_ups[c][-1]))

        for c in close_ups:
            look(c, _FIRST_VIEWS)
        finalists = sorted(errors, key=lambda c: np.min(errors[c], axis=0).mean())
        for rank, c in enumerate(finalists[:_FINALISTS]):
            look(c, min(_VIEWS, (crops.left - len(finalists)) // (_FINALISTS - rank)))

        judgements = []
        for c in finalists:
            overall = np.mean(errors[c], axis=1)
            crops.made += 1
            patches = self._dino.embed(close_ups[c][overall.argmin()][None], _PATCHES).patches[0]
            likeness = (patches @ self._patches.T).max(axis=(0, 1)).mean()
            # A part may be hidden or turned away in most photos, but not in all.
            mismatch = np.sort(np.min(errors[c], axis=0))[-3:].mean()
            odds = min(25 * (likeness - _ALIKE), 60 * (_MISMATCH - mismatch))
            evidence = np.zeros_like(c.evidence)
            evidence[witnesses[c][: len(overall)]] = (
                (overall.min() + 0.02) / (overall + 0.02)
            ) ** 6
            judgements.append(Judgement(c, float(odds), evidence))
        return sorted(judgements, key=lambda judgement: -judgement.odds)

    def _errors(self, close_up: Array) -> Array:
        """The root mean square colour error of each part of the example, where it fits best."""
        image = resized(close_up, *self._mask.shape[::-1])
        if self._mask.any():  # allow for another exposure
            image *= (
                np.clip(self._pixels[self._mask].mean() / (image[self._mask].mean() + 1e-6), 0.5, 2)
                ** 0.5
            )
        wider = np.pad(image, ((_REACH,) * 2, (_REACH,) * 2, (0, 0)), "edge")
        return _part_errors(self._pixels, self._mask, wider)


@compiled(fastmath=True)
def _part_errors(example: Array, mask: Array, wider: Array) -> Array:
    errors = [np.float32(0)]
    for top in range(0, mask.shape[0] - _CELL + 1, _CELL // 2):
        for left in range(0, mask.shape[1] - _CELL + 1, _CELL // 2):
            ys, xs = np.nonzero(mask[top : top + _CELL, left : left + _CELL])
            if len(ys) < 0.4 * _CELL**2:
                continue
            least = np.float32(np.inf)
            for down in range(2 * _REACH + 1):
                for across in range(2 * _REACH + 1):
                    total = np.float32(0)
                    for k in range(len(ys)):
                        y, x = top + ys[k], left + xs[k]
                        for c in range(3):
                            total += (example[y, x, c] - wider[y + down, x + across, c]) ** 2
                        if total > least:
                            break
                    least = min(least, total)
            errors.append(np.float32(np.sqrt(least / (3 * len(ys)))))
    return np.array(errors)


def _subject(image: Array, dino: Dino) -> Array:
    """(H, W) bool: the picture's subject; the whole middle, if nothing there stands out."""
    features = dino.embed(image[None], 400)
    mask = foreground(image, features.patches[0], features.attention[0]) > 0.5
    border = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    backdrop = np.median(border, axis=0)
    y, x = (np.indices(mask.shape) + 0.5) / np.reshape(mask.shape, (2, 1, 1)) - 0.5
    if (np.abs(border - backdrop).max(axis=1) < 0.03).mean() > 0.8:  # a plain one
        plain = ndimage.label(np.abs(image - backdrop).max(axis=2) < 0.03)[0]
        touching = np.concatenate([plain[0], plain[-1], plain[:, 0], plain[:, -1]])
        if (cut_out := ~np.isin(plain, touching[touching > 0])).mean() > 0.005:
            return cut_out
    pieces, middle = ndimage.label(mask)[0], np.hypot(y, x) < 0.2
    if mask[middle].mean() < 0.3:  # a thing that runs off the edge looks like background
        return np.hypot(y, x) < 0.42
    return mask & np.isin(pieces, pieces[middle])


def _around(image: Array, box: Array, extent: Array) -> Array:
    """The (width, height) `extent` of an image about a box's middle, continuing its edges."""
    first = np.round((box[:2] + box[2:] - extent) / 2).astype(int)
    x, y = (np.arange(a, a + round(n)) for a, n in zip(first, extent, strict=True))
    return image[np.ix_(y.clip(0, image.shape[0] - 1), x.clip(0, image.shape[1] - 1))]


def _embedding(image: Array, box: Array, owl: Owl) -> Array:
    """(E,) the detector's view of what is in a box, over a few scales."""
    sides = box[2:] - box[:2]
    square = _around(image, box, np.full(2, 1.6 * sides.max()))
    wanted = 0.5 + np.concatenate([-sides, sides]) / (3.2 * sides.max())
    embeddings = []
    for side in (160, 256, 384):
        corners, candidates, _ = owl.detect(square[None], side)[0]
        common = np.minimum(corners[:, 2:], wanted[2:]) - np.maximum(corners[:, :2], wanted[:2])
        both = common.clip(0).prod(axis=1)
        either = (corners[:, 2:] - corners[:, :2]).prod(axis=1) + np.prod(wanted[2:] - wanted[:2])
        overlap = both / (either - both)
        # Most boxes are background, so the one least like the rest is the object's.
        close = candidates[overlap >= 0.6 * overlap.max()]
        embeddings.append(close[(close @ candidates.mean(axis=0)).argmin()])
    return unit(np.mean(embeddings, axis=0)).astype(np.float32)
