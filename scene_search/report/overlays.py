"""Drawing a scorer's masks and boxes on a view."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from scene_search.protocols.scorer import Mark

_COLOURS = ("#ffd21f", "#22d3ee", "#f472b6", "#a3e635")


def overlay(still: Image.Image, marks: Sequence[Mark]) -> Image.Image:
    """A copy of a still, with a colour for each label."""
    image = still.copy()
    draw, unit = ImageDraw.Draw(image), max(max(image.size) // 320, 1)
    labels = list(dict.fromkeys(mark.label for mark in marks))
    for mark in sorted(marks, key=lambda mark: mark.mask is None):
        number = labels.index(mark.label)
        colour, corner = _COLOURS[number % len(_COLOURS)], (0, 12 * unit * number)
        if mark.mask is not None:
            tint = Image.fromarray((np.clip(mark.mask, 0, 1) * 120).astype(np.uint8))
            image.paste(colour, mask=tint.resize(image.size, Image.Resampling.BILINEAR))
        if mark.box is not None:
            box = (np.clip(mark.box, 0, 1) * np.tile(image.size, 2)).tolist()
            draw.rectangle(box, outline=colour, width=unit + 1)
            corner = box[0], box[1]
        spot, label = (corner[0] + 3 * unit, corner[1] + 2 * unit), mark.label[:60]
        draw.text(spot, label, colour, font_size=10 * unit, stroke_width=unit, stroke_fill="black")
    return image
