"""From a capture to a scene."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nerf.budget import Budget, decibels
from nerf.capture import Capture, read_capture
from nerf.capture.capture import flatten
from nerf.fast.field import FastField
from nerf.photos import Photos
from nerf.rays import Rays
from nerf.scene import Field, Scene
from scene_search._threads import parallel
from scene_search.cameras import Array, Cameras
from scene_search.errors import InputError
from scene_search.views import Views

if TYPE_CHECKING:
    from torch import nn

_SLOW_TEST_PIXELS = 200_000  # a torch model on a CPU is tested on about this many


def train(
    capture: str | Path | Capture,
    *,
    model: str | nn.Module | None = None,
    seconds: float | None = None,
    rays: int | None = None,
    downscale: float | None = None,
    holdout: int | None = None,
    resume: Scene | None = None,
    device: str | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Scene:
    """Train a scene. Ctrl-C ends training early, and the scene so far is returned.

    Args:
        model: `fast` (the default), `ngp`, `classic`, or a torch module: see docs/models.md.
        seconds: of optimisation, apart from reading photos and compiling. By default it grows
            with the number of pixels, up to 270.
        rays: stop after this many rays, so that the amount of training is the same on any machine.
        downscale: relative to the largest photos present; chosen from their size by default.
        holdout: keep every such photo out of training, to measure `info["psnr"]`. A capture's
            own test split is used instead if it has one. By default every photo is trained on.
        resume: continue from this scene of the same capture, which is left unchanged.
        device: a torch device for torch models. `fast` trains on the CPU.
        progress: show a bar on standard error; by default, when that is a terminal.
    """
    if not all(limit is None or 0 < limit < math.inf for limit in (seconds, rays)) or seed < 0:
        raise InputError("seconds and rays must be positive and finite, and seed not negative")
    capture = capture if isinstance(capture, Capture) else read_capture(capture, progress=progress)
    earlier = resume.info if resume else {}
    if holdout is None:
        holdout = earlier.get("holdout", 0)
    full_size, test = capture.split(holdout)
    if not len(full_size) or not np.ptp(full_size.cameras.positions, axis=0).any():
        raise InputError("training needs photos taken from at least two different places")
    if downscale is None:
        downscale = earlier.get("downscale") or full_size.default_downscale()
    training, test = full_size.downscaled(downscale), test.downscaled(downscale)
    if resume:
        _check_resumable(resume, training.cameras, model)
    kind = resume.field.kind if resume else model or "fast"
    if kind == "fast" and device not in (None, "cpu"):
        raise InputError(f"the fast model trains on the CPU; for {device}, choose the ngp model")
    field = resume.field.copy(device) if resume else _new_field(kind, device, seed)

    pool = Rays(training, resume.frame if resume else None)
    photos = resume.stored_photos if resume else Photos.pack(full_size)
    parallel(lambda i: test.read(i).size, range(len(test)))  # a bad file must show now, not later
    if seconds is None and rays is None:
        seconds = min(max(math.sqrt(len(pool.pixels)) / 30, 10), 270)
    budget = Budget(seconds, rays, earlier.get("rays", 0), progress)
    field.fit(pool, budget, seed + budget.earlier_rays)

    info = {
        "model": field.kind,
        "photos": len(training),
        "held_out": len(test),
        "holdout": holdout,
        "downscale": downscale,
        "seconds": earlier.get("seconds", 0) + budget.seconds,
        "rays": budget.earlier_rays + budget.rays,
        "interrupted": budget.interrupted,
        "subject_distance": float(np.median(pool.distances) * pool.frame.scale),
        "psnr": None,
        "offered": capture.offered,
        "worlds": capture.worlds.to_dict(),
    }
    scene = Scene(training.cameras, pool.background, info, field, pool.frame, photos)
    if len(test) and not budget.interrupted:
        stride = 1
        if str(getattr(field, "device", "")) == "cpu":
            stride = math.ceil((test.cameras.size.prod(axis=1).sum() / _SLOW_TEST_PIXELS) ** 0.5)
        try:
            info |= {
                "psnr": psnr(scene.render, test, scene.background, stride),
                "psnr_stride": stride,
            }
        except KeyboardInterrupt:
            info["interrupted"] = True
    return scene


def psnr(
    render: Callable[[Cameras], Views], photos: Capture, background: Array, stride: int = 1
) -> float | None:
    """The mean over `photos` of each one's PSNR, on every `stride`-th pixel each way."""
    scores = []
    for i, camera in enumerate(photos.cameras):
        truth, counted = flatten(photos.read(i)[::stride, ::stride], background)
        sparse = camera.replace(
            size=counted.shape[::-1],
            focal=camera.focal / stride,
            principal=(camera.principal - 0.5) / stride + 0.5,
        )
        if counted.any():
            error = np.square(render(sparse).color[0] - truth).mean(where=counted[..., None])
            scores.append(decibels(float(error)))
    return float(np.mean(scores)) if scores else None


def _new_field(model: str | nn.Module, device: str | None, seed: int) -> Field:
    if model == "fast":
        return FastField()
    if isinstance(model, str) and model not in ("ngp", "classic"):
        raise InputError(f"unknown model {model!r}; choose fast, ngp or classic")
    from nerf.neural.field import NeuralField

    return NeuralField(model, device, seed)


def _check_resumable(scene: Scene, cameras: Cameras, model: object) -> None:
    if model not in (None, scene.field.kind):
        raise InputError(f"the scene to continue has a {scene.field.kind} model; leave model out")
    if len(cameras) != len(scene.cameras) or not np.allclose(cameras.poses, scene.cameras.poses):
        raise InputError("the scene to continue was trained on another capture, or another holdout")
