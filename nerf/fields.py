"""What a scene needs of its radiance field, and the making of one. Only a torch one loads torch."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, Self

from nerf.fast.field import FastField
from nerf.fitting.budget import Budget
from nerf.fitting.rays import Rays
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.errors import InputError

if TYPE_CHECKING:
    import torch
    from torch import nn


class TorchField(Protocol):
    """A field that is a torch model. `FastField` has the same members but `device` and `radiance`.

    A field's cameras, rays and depths are all in the scene's private frame.

    Attributes:
        kind: the name of its model, as a scene file has it.
        device: where it trains and renders.
    """

    kind: str
    device: torch.device

    def fit(self, rays: Rays, budget: Budget, seed: int) -> None:
        """Train in place on `rays`, drawn by `seed`, until `budget` is spent or interrupted."""

    def render(self, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
        """Return colour (N, H, W, 3) over `background` (3,), z-depth and opacity (N, H, W)."""

    def samples(self, origin: Array, direction: Array) -> list[tuple[Array, Array]]:
        """Return, for each pass, the distances (S,) and weights (S,) of one ray's samples."""

    def state(self) -> tuple[dict[str, int], dict[str, Array]]:
        """Return the settings and arrays to save."""

    def copy(self, device: str | None) -> Self:
        """Return a copy on `device` that can be trained without changing this field."""

    def untrained(self, device: str | None, seed: int) -> Self:
        """Return a new field of the same kind and size on `device`, initialised from `seed`."""

    def radiance(self) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Return a function from points and directions (M, 3) to colour (M, 3) and density (M,)."""


Field = FastField | TorchField


def new_field(model: str | nn.Module, device: str | None, seed: int) -> Field:
    """Return an untrained field.

    Args:
        model: `fast`, `ngp`, `classic`, or a torch module.
        device: where a torch model trains.
        seed: for a torch model's first weights.
    """
    if model == FastField.kind:
        return FastField()
    if isinstance(model, str) and model not in ("ngp", "classic"):
        raise InputError(f"unknown model {model!r}; choose fast, ngp or classic")
    from nerf.neural.field import NeuralField

    return NeuralField(model, device, seed)


def restore_field(
    kind: str,
    settings: dict[str, int],
    arrays: dict[str, Array],
    device: str | None,
    module: nn.Module | None,
) -> Field:
    """Return the field that was saved.

    Args:
        kind: the field's `kind`.
        settings, arrays: its `state`.
        device: where a torch model renders.
        module: a new instance of the user's own module, if the field was trained with one.
    """
    if kind != FastField.kind:
        from nerf.neural.field import NeuralField

        return NeuralField.restore(kind, settings, arrays, device, module)
    field = FastField.restore(arrays)
    if device not in (None, "cpu"):
        from scene_search.support.devices import torch_device

        message = f"a fast scene renders on the CPU, not on {torch_device(device)}"
        warnings.warn(message, stacklevel=2)
    return field
