"""What one training is to do: the arguments of `train`, checked and with their defaults."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nerf.capture import Capture
from nerf.scene import Scene
from scene_search.geometry.cameras import Cameras
from scene_search.support.errors import InputError
from scene_search.support.identity import code_of, digest

if TYPE_CHECKING:
    from torch import nn

# By default, the seconds of training are the square root of the pixels over a divisor, within
# limits. Chosen by hand. Longer gives a sharper scene.
_SECONDS_DIVISOR = 30
_LEAST_SECONDS = 10
_MOST_SECONDS = 270


@dataclass(frozen=True)
class Plan:
    """One training. The attributes that are not described here are as for `train`.

    Attributes:
        capture: the whole capture.
        full_size: its training photos, not downscaled.
        training: those photos at the size to train on.
        test: its held-out photos at that size.
    """

    capture: Capture
    full_size: Capture
    training: Capture
    test: Capture
    model: str | nn.Module
    seconds: float | None
    rays: int | None
    downscale: float
    holdout: int
    resume: Scene | None
    device: str | None
    seed: int

    def facts(self) -> dict[str, Any]:
        """Return the part of a scene's `info` that is known before training."""
        return {
            "photos": len(self.training),
            "held_out": len(self.test),
            "holdout": self.holdout,
            "downscale": self.downscale,
            "offered": self.capture.offered,
            "worlds": self.capture.worlds.to_dict(),
        }

    def digest(self) -> str | None:
        """Return a digest of the training; None for a user's module, whose code is not hashed."""
        if not isinstance(self.model, str) or self.model == "custom":
            return None
        limits = self.seconds, self.rays
        resumed = self.resume.id if self.resume else None
        settings = self.model, self.seed, self.holdout, float(self.downscale)
        return digest(training_digest(self.capture), limits, resumed, settings)


def plan_training(
    capture: Capture,
    *,
    model: str | nn.Module | None,
    seconds: float | None,
    rays: int | None,
    downscale: float | None,
    holdout: int | None,
    resume: Scene | None,
    device: str | None,
    seed: int,
) -> Plan:
    """Return the plan for these arguments of `train`. Raises InputError if they cannot be met."""
    earlier = resume.info if resume else {}
    if holdout is None:
        holdout = earlier.get("holdout", 0)
    full_size, test = capture.split(holdout)
    _check_viewpoints(full_size.cameras)
    if downscale is None:
        downscale = earlier.get("downscale") or full_size.default_downscale()
    training = full_size.downscaled(downscale)

    if resume:
        _check_resumable(resume, training.cameras, model)
        model = resume.field.kind
    model = model or "fast"
    if model == "fast" and device not in (None, "cpu"):
        raise InputError(f"the fast model trains on the CPU; for {device}, choose the ngp model")
    if seconds is None and rays is None:
        seconds = math.sqrt(training.pixel_count) / _SECONDS_DIVISOR
        seconds = min(max(seconds, _LEAST_SECONDS), _MOST_SECONDS)
    return Plan(
        capture=capture,
        full_size=full_size,
        training=training,
        test=test.downscaled(downscale),
        model=model,
        seconds=seconds,
        rays=rays,
        downscale=downscale,
        holdout=holdout,
        resume=resume,
        device=device,
        seed=seed,
    )


def check_numbers(seconds: float | None, rays: int | None, seed: int) -> None:
    """Raise InputError if any of these arguments of `train` is out of range."""
    for name, limit in ("seconds", seconds), ("rays", rays):
        if limit is not None and not 0 < limit < math.inf:
            raise InputError(f"{name} must be positive and finite, not {limit}")
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")


def training_digest(capture: Capture) -> str:
    """Return a digest of `capture`, and of the code that would train on it."""
    return digest(capture.digest(), code_of("nerf", "scene_search"))


def _check_viewpoints(cameras: Cameras) -> None:
    places = len(np.unique(cameras.positions, axis=0))
    if places < 2:
        raise InputError(
            f"training needs photos taken from at least two different places, not {places}"
        )


def _check_resumable(scene: Scene, cameras: Cameras, model: object) -> None:
    if model not in (None, scene.field.kind):
        raise InputError(f"the scene to continue has a {scene.field.kind} model; leave model out")
    advice = "it is of another capture, or another holdout"
    if len(cameras) != len(scene.cameras):
        raise InputError(
            f"the scene to continue was trained on {len(scene.cameras)} photos, not "
            f"{len(cameras)}: {advice}"
        )
    if not np.allclose(cameras.poses, scene.cameras.poses):
        raise InputError(f"the scene to continue was trained on other poses: {advice}")
