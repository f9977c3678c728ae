"""Measuring a scene against photos that it was not trained on."""

import math
from collections.abc import Callable

import numpy as np

from nerf.capture.capture import Capture, flatten
from nerf.fast.field import FastField
from nerf.fitting.budget import decibels
from nerf.scene import Scene
from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.views import Views
from scene_search.support.progress import check_cancelled

# A torch model on a CPU is tested on about this many pixels. Chosen by hand; more is slower.
_SLOW_TEST_PIXELS = 200_000


def affordable_stride(scene: Scene, photos: Capture) -> int:
    """Return the `stride` for `psnr` at which `scene` can be tested on `photos` in good time."""
    if isinstance(scene.field, FastField) or scene.field.device.type != "cpu":
        return 1
    return math.ceil((photos.pixel_count / _SLOW_TEST_PIXELS) ** 0.5)


def psnr(
    render: Callable[[Cameras], Views], photos: Capture, background: Array, stride: int = 1
) -> float | None:
    """Return the mean of the photos' PSNRs in decibels, or None if masks leave no pixel.

    Args:
        render: predicts a photo from its camera, as `Scene.render` or `Scene.still` does.
        photos: the truth. Masked pixels are left out.
        background: (3,) the colour behind transparent pixels.
        stride: use only every such pixel each way.
    """
    scores = []
    for i, camera in enumerate(photos.cameras):
        check_cancelled()
        truth, counted = flatten(photos.read(i)[::stride, ::stride], background)
        if not counted.any():
            continue
        height, width = counted.shape
        strided = camera.replace(  # its pixels' centres are those of the pixels that are used
            size=(width, height),
            focal=camera.focal / stride,
            principal=(camera.principal - 0.5) / stride + 0.5,
        )
        squares = np.square(render(strided).color[0] - truth)
        scores.append(decibels(float(squares.mean(where=counted[..., None]))))
    return float(np.mean(scores)) if scores else None
