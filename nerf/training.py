"""From a capture to a scene."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nerf.capture import Capture
from nerf.capture.capture import flatten
from nerf.fast.field import FastField
from nerf.fitting.budget import Budget, decibels
from nerf.fitting.rays import Rays
from nerf.keeping import Keeper
from nerf.reading import read_capture
from nerf.scene import Field, Scene
from nerf.stills.photos import Photos
from scene_search.geometry.cameras import Array, Cameras
from scene_search.protocols.views import Views
from scene_search.support.errors import InputError
from scene_search.support.identity import code_of, digest
from scene_search.support.threads import parallel

if TYPE_CHECKING:
    from torch import nn

_SLOW_TEST_PIXELS = 200_000  # a torch model on a CPU is tested on about this many
_NOTHING = {"seconds": 0, "rays": 0}  # the training that a new field has had
_MASKED = (
    "the scene to continue has learnt things that are now masked or retouched in the photos, so "
    "training starts again, for as long as both runs together"
)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. The scene so far is in `scene`, and in the file `path`, if any."""

    def __init__(self, scene: Scene, path: Path | None = None) -> None:
        super().__init__("training was stopped; this exception's `scene` has what it reached")
        self.scene, self.path = scene, path


def train(
    capture: str | Path | Capture,
    *,
    model: str | nn.Module | None = None,
    seconds: float | None = None,
    rays: int | None = None,
    downscale: float | None = None,
    holdout: int | None = None,
    resume: Scene | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Scene:
    """Train a scene. Ctrl-C raises `Interrupted`, a KeyboardInterrupt with the scene so far.

    Args:
        model: `fast` (the default), `ngp`, `classic`, or a torch module: see docs/models.md.
        seconds: of optimisation, apart from reading photos and compiling. By default it grows
            with the number of pixels, up to 270.
        rays: stop after this many rays, so that the amount of training is the same on any machine.
        downscale: relative to the largest photos present; chosen from their size by default.
        holdout: keep every such photo out of training, to measure `info["psnr"]`. A capture's
            own test split is used instead if it has one. By default every photo is trained on.
        resume: continue from this scene of the same capture, which is left unchanged.
        out: the file to save it in. The work is then kept as it goes, and if it is stopped or
            killed, the same call finishes it. Raises `SaveError` if the file cannot be written.
        overwrite: replace that file.
        device: a torch device for torch models. `fast` trains on the CPU.
        progress: show a bar on standard error; by default, when that is a terminal.
    """
    if not all(limit is None or 0 < limit < math.inf for limit in (seconds, rays)) or seed < 0:
        raise InputError("seconds and rays must be positive and finite, and seed not negative")
    with nullcontext() if out is None else Keeper.of(Path(out).expanduser(), overwrite) as keeper:
        if not isinstance(capture, Capture):
            capture = read_capture(capture, progress=progress)
        run = _Training(capture, model, seconds, rays, downscale, holdout, resume, device, seed)
        scene = run.fit(keeper, progress)
        path = keeper.finish(scene) if keeper else None
    if scene.info["interrupted"]:
        raise Interrupted(scene, path)
    return scene


class _Training:
    """One call of `train`, with its arguments checked and their defaults filled in."""

    def __init__(
        self,
        capture: Capture,
        model: str | nn.Module | None,
        seconds: float | None,
        rays: int | None,
        downscale: float | None,
        holdout: int | None,
        resume: Scene | None,
        device: str | None,
        seed: int,
    ) -> None:
        earlier = resume.info if resume else {}
        holdout = earlier.get("holdout", 0) if holdout is None else holdout
        self._full_size, test = capture.split(holdout)
        if not len(self._full_size) or not np.ptp(self._full_size.cameras.positions, axis=0).any():
            raise InputError("training needs photos taken from at least two different places")
        if downscale is None:
            downscale = earlier.get("downscale") or self._full_size.default_downscale()
        self._training = self._full_size.downscaled(downscale)
        self._test = test.downscaled(downscale)
        if resume:
            _check_resumable(resume, self._training.cameras, model)
        kind = resume.field.kind if resume else model or "fast"
        if kind == "fast" and device not in (None, "cpu"):
            raise InputError(
                f"the fast model trains on the CPU; for {device}, choose the ngp model"
            )
        if seconds is None and rays is None:
            pixels = self._training.cameras.size.prod(axis=1).sum()
            seconds = min(max(math.sqrt(pixels) / 30, 10), 270)
        self._kind, self._resume, self._device, self._seed = kind, resume, device, seed
        self._seconds, self._rays, self._capture = seconds, rays, capture
        self._facts: dict[str, Any] = {
            "photos": len(self._training),
            "held_out": len(test),
            "holdout": holdout,
            "downscale": downscale,
            "offered": capture.offered,
            "worlds": capture.worlds.to_dict(),
        }

    def fit(self, keeper: Keeper | None, progress: bool | None) -> Scene:
        """Train and test, going on from whatever the keeper has of this same training."""
        work = self._digest() if keeper else None
        unfinished = keeper.unfinished(work, self._device) if keeper else None
        source = unfinished or self._resume
        field = source.field.copy(self._device) if source else self._new_field()
        pool = Rays(self._training, source.frame if source else None)
        photos, test = Photos.pack(self._full_size), self._test
        parallel(lambda i: test.read(i).size, range(len(test)))  # a bad file must show now

        seconds, rays = self._seconds, self._rays
        earlier = self._resume.info if self._resume else _NOTHING
        if self._resume and photos.hide_more_than(self._resume.stored_photos):
            warnings.warn(_MASKED, stacklevel=3)
            field = field if unfinished else field.untrained(self._device, self._seed)
            seconds, rays = (
                seconds and seconds + earlier["seconds"],
                rays and rays + earlier["rays"],
            )
            earlier = _NOTHING
        budget = Budget(seconds, rays, earlier["rays"], progress)
        if unfinished:
            budget.seconds, budget.rays = (unfinished.info[k] - earlier[k] for k in _NOTHING)

        def so_far(interrupted: bool) -> Scene:
            info = {"model": field.kind} | self._facts
            info |= {
                "seconds": earlier["seconds"] + budget.seconds,
                "rays": earlier["rays"] + budget.rays,
                "interrupted": interrupted,
                "subject_distance": float(np.median(pool.distances) * pool.frame.scale),
                "psnr": None,
            }
            info |= {"unfinished": work} if interrupted and work else {}
            return Scene(self._training.cameras, pool.background, info, field, pool.frame, photos)

        if keeper:
            budget.checkpoint = lambda: keeper.checkpoint(so_far(True))
        try:
            field.fit(pool, budget, self._seed + budget.earlier_rays + budget.rays)
            scene = so_far(budget.interrupted)
            if len(test) and not budget.interrupted:
                if budget.checkpoint:  # testing can take a while
                    budget.checkpoint()
                scene.info.update(self._tested(scene))
        except KeyboardInterrupt:
            if not budget.rays:
                raise
            scene = so_far(True)
        return scene

    def _digest(self) -> str | None:
        """None for a user's own module, whose code nothing here can vouch for."""
        if not isinstance(self._kind, str) or self._kind == "custom":
            return None
        limits, resumed = (self._seconds, self._rays), self._resume and self._resume.id
        settings = self._kind, self._seed, self._facts["holdout"], float(self._facts["downscale"])
        return digest(training_of(self._capture), limits, resumed, settings)

    def _new_field(self) -> Field:
        if self._kind == "fast":
            return FastField()
        if isinstance(self._kind, str) and self._kind not in ("ngp", "classic"):
            raise InputError(f"unknown model {self._kind!r}; choose fast, ngp or classic")
        from nerf.neural.field import NeuralField

        return NeuralField(self._kind, self._device, self._seed)

    def _tested(self, scene: Scene) -> dict[str, Any]:
        stride, pixels = 1, self._test.cameras.size.prod(axis=1).sum()
        if str(getattr(scene.field, "device", "")) == "cpu":
            stride = math.ceil((pixels / _SLOW_TEST_PIXELS) ** 0.5)
        figure = psnr(scene.render, self._test, scene.background, stride)
        return {"psnr": figure, "psnr_stride": stride}


def training_of(capture: Capture) -> str:
    """A digest of a capture, and of the code that would train on it."""
    return digest(capture.digest(), code_of("nerf", "scene_search"))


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


def _check_resumable(scene: Scene, cameras: Cameras, model: object) -> None:
    if model not in (None, scene.field.kind):
        raise InputError(f"the scene to continue has a {scene.field.kind} model; leave model out")
    if len(cameras) != len(scene.cameras) or not np.allclose(cameras.poses, scene.cameras.poses):
        raise InputError("the scene to continue was trained on another capture, or another holdout")
