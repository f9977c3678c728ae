"""Stills as images, and a scorer's masks and boxes drawn on them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from scene_search.protocols.record import Record
from scene_search.protocols.verdict import Mark
from scene_search.protocols.views import Views, for_scoring
from scene_search.report.contents import Report

_COLOURS = ("#ffd21f", "#22d3ee", "#f472b6", "#a3e635")
_TINT = 120  # of 255: how opaque a mask is
_UNITS = 320  # along a picture's longer side. Lines and text are sized in these.
_FONT_UNITS = 10
_LINE_UNITS = 12
_LONGEST_LABEL = 60


def as_image(view: Views) -> Image.Image:
    """Return one `view` as a Pillow image."""
    return Image.fromarray(view.to_uint8()[0])


def marked_still(report: Report, record: Record) -> tuple[Image.Image, Sequence[Mark]]:
    """Render the still of one `record` of a `report`, and get the scorer's marks on it."""
    camera = report.space.deliver(record.camera)
    still = report.scene.still(camera)
    scored_camera = for_scoring(camera)
    scored = still if scored_camera == camera else report.scene.still(scored_camera)
    return as_image(still), report.scorer.marks(scored)


def overlay(still: Image.Image, marks: Sequence[Mark]) -> Image.Image:
    """Return a copy of a `still` with `marks` drawn on it, in a colour for each label."""
    image = still.copy()
    draw = ImageDraw.Draw(image)
    unit = max(max(image.size) // _UNITS, 1)
    labels = list(dict.fromkeys(mark.label for mark in marks))
    for mark in sorted(marks, key=lambda mark: mark.mask is None):  # boxes go over masks
        number = labels.index(mark.label)
        colour = _COLOURS[number % len(_COLOURS)]
        corner = 0, _LINE_UNITS * unit * number
        if mark.mask is not None:
            tint = Image.fromarray((np.clip(mark.mask, 0, 1) * _TINT).astype(np.uint8))
            image.paste(colour, mask=tint.resize(image.size, Image.Resampling.BILINEAR))
        if mark.box is not None:
            box = (np.clip(mark.box, 0, 1) * np.tile(image.size, 2)).tolist()
            draw.rectangle(box, outline=colour, width=unit + 1)
            corner = box[0], box[1]
        draw.text(
            (corner[0] + 3 * unit, corner[1] + 2 * unit),
            mark.label[:_LONGEST_LABEL],
            colour,
            font_size=_FONT_UNITS * unit,
            stroke_width=unit,
            stroke_fill="black",
        )
    return image
