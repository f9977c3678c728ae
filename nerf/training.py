"""From a capture to a scene."""

from __future__ import annotations

import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nerf.cancelling import cancellable_parallel
from nerf.capture import Capture
from nerf.fields import new_field
from nerf.fitting.budget import Budget
from nerf.fitting.rays import Rays
from nerf.keeping import Keeper
from nerf.planning import Plan, check_numbers, plan_training
from nerf.quality import affordable_stride, psnr
from nerf.reading import read_capture
from nerf.scene import Scene
from nerf.stills.photos import Photos
from scene_search.support.progress import Cancelled

if TYPE_CHECKING:
    from torch import nn

_STARTING_AGAIN = (
    "the scene to continue has learnt things that are now masked or retouched in the photos, so "
    "training starts again, for as long as both runs together"
)


class Interrupted(Cancelled):
    """Ctrl-C or `Monitor.cancel` stopped a training. It is a KeyboardInterrupt.

    Attributes:
        scene: the scene so far.
        path: the file that it is saved in, if any.
    """

    def __init__(self, scene: Scene, path: Path | None = None) -> None:
        super().__init__("training was stopped; this exception's `scene` has what it reached")
        self.scene = scene
        self.path = path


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
    """Train a scene. Ctrl-C or `Monitor.cancel` raises `Interrupted`, with the scene so far.

    Args:
        capture: a Capture, or a path that `read_capture` takes.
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
        seed: for the order of the rays, and a torch model's first weights.
        progress: show a bar on standard error; by default, when that is a terminal.
    """
    check_numbers(seconds, rays, seed)
    keeping = nullcontext() if out is None else Keeper.of(Path(out).expanduser(), overwrite)
    with keeping as keeper:
        if not isinstance(capture, Capture):
            capture = read_capture(capture, progress=progress)
        plan = plan_training(
            capture,
            model=model,
            seconds=seconds,
            rays=rays,
            downscale=downscale,
            holdout=holdout,
            resume=resume,
            device=device,
            seed=seed,
        )
        scene = _Run(plan, keeper, progress).fit()
        path = keeper.finish(scene) if keeper else None
    if scene.info["interrupted"]:
        raise Interrupted(scene, path)
    return scene


class _Run:
    """The carrying out of a plan. Making one reads the photos.

    Two kinds of earlier work can be in the field. `plan.resume` is a scene that the plan adds to,
    so its seconds and rays come before the budget. An unfinished scene, which the keeper finds,
    is a stopped run of this same plan, so its share of the budget is already spent.
    """

    def __init__(self, plan: Plan, keeper: Keeper | None, progress: bool | None) -> None:
        self._plan = plan
        self._digest = plan.digest() if keeper else None
        unfinished = keeper.unfinished(self._digest, plan.device) if keeper else None
        start = unfinished or plan.resume
        if start:
            self._field = start.field.copy(plan.device)
        else:
            self._field = new_field(plan.model, plan.device, plan.seed)

        self._rays = Rays(plan.training, start.frame if start else None)
        self._photos = Photos.pack(plan.full_size)
        _check_readable(plan.test)

        self._earlier_seconds = 0
        if not plan.resume:
            self._budget = Budget(plan.seconds, plan.rays, 0, progress)
        elif not self._photos.hide_more_than(plan.resume.stored_photos):
            self._earlier_seconds = plan.resume.info["seconds"]
            self._budget = Budget(plan.seconds, plan.rays, plan.resume.info["rays"], progress)
        else:
            warnings.warn(_STARTING_AGAIN, stacklevel=3)
            if not unfinished:  # which has itself started again
                self._field = self._field.untrained(plan.device, plan.seed)
            self._budget = _budget_for_both(plan, plan.resume, progress)
        if unfinished:
            self._budget.seconds = unfinished.info["seconds"] - self._earlier_seconds
            self._budget.rays = unfinished.info["rays"] - self._budget.earlier_rays
        if keeper:
            self._budget.checkpoint = lambda: keeper.checkpoint(self._scene(interrupted=True))

    def fit(self) -> Scene:
        """Train and test. If that is stopped once it has learnt something, return that much."""
        budget = self._budget
        try:
            self._field.fit(self._rays, budget, self._plan.seed + budget.total_rays)
            scene = self._scene(interrupted=budget.interrupted)
            if len(self._plan.test) and not budget.interrupted:
                self._test(scene)
        except KeyboardInterrupt:
            if not budget.rays:
                raise
            scene = self._scene(interrupted=True)
        return scene

    def _test(self, scene: Scene) -> None:
        """Add the PSNR on the held-out photos to a scene's `info`."""
        if self._budget.checkpoint:  # testing can take a while
            self._budget.checkpoint()
        stride = affordable_stride(scene, self._plan.test)
        scene.info["psnr"] = psnr(scene.render, self._plan.test, scene.background, stride)
        scene.info["psnr_stride"] = stride

    def _scene(self, *, interrupted: bool) -> Scene:
        """Return the scene as it stands, untested. It shares the field that is being trained."""
        frame = self._rays.frame
        info = {
            "model": self._field.kind,
            **self._plan.facts(),
            "seconds": self._earlier_seconds + self._budget.seconds,
            "rays": self._budget.total_rays,
            "interrupted": interrupted,
            "subject_distance": float(np.median(self._rays.distances) * frame.scale),
            "psnr": None,
        }
        if interrupted and self._digest:
            info["unfinished"] = self._digest
        cameras = self._plan.training.cameras
        return Scene(cameras, self._rays.background, info, self._field, frame, self._photos)


def _budget_for_both(plan: Plan, earlier: Scene, progress: bool | None) -> Budget:
    """Return a budget that does an earlier scene's training again, as well as the plan's."""
    seconds = plan.seconds + earlier.info["seconds"] if plan.seconds else None
    rays = plan.rays + earlier.info["rays"] if plan.rays else None
    return Budget(seconds, rays, 0, progress)


def _check_readable(photos: Capture) -> None:
    """Decode every photo, so that a bad file shows before the training and not after it."""
    cancellable_parallel(lambda i: photos.read(i).size, range(len(photos)))
