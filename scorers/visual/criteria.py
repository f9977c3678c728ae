"""The paper's three criteria. By default they share one pass of DINOv2."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.protocols.scorer import Criterion
from scene_search.protocols.verdict import Mark, Verdict
from scene_search.protocols.views import Views
from scene_search.support.errors import InputError
from scorers.imaging.foreground import extent, foreground
from scorers.imaging.pictures import resized
from scorers.models.network import IMAGENET, UNCHANGED, Network
from scorers.visual.composition import composition
from scorers.visual.heads import predict

if TYPE_CHECKING:
    from torch import nn

    from scorers.models.dino import Features
    from scorers.models.shared import Precision

_MASK_PIXELS = 128**2  # the subject's edge is placed at about this resolution


class _Visual(Criterion):
    """
    Args:
        network: your own, in place of the default: a Network, or else a torch module or an ONNX
            file that takes its input as the paper's model did.
        model: the hub name or a folder of DINOv2-small.
        precision: `float32`, `bfloat16`, `int8`, or `auto` for the quickest on this hardware.
    """

    _original: dict[str, Any]

    def __init__(
        self,
        network: Network | nn.Module | str | Path | None = None,
        *,
        model: str | Path = "facebook/dinov2-small",
        device: str | None = None,
        precision: Precision = "auto",
    ) -> None:
        if network is None:
            from scorers.models.dino import Dino  # torch loads only once a model is wanted
            from scorers.models.shared import Runtime, shared

            self._dino = shared(Dino, str(model), Runtime.of(device, precision))
        elif not isinstance(network, Network):
            network = Network(network, device=device, **self._original)
        self._network = network

    @property
    def name(self) -> str:
        return type(self).__name__.lower() + (f":{self._network.name}" if self._network else "")

    @property
    def settings(self) -> dict[str, Any]:
        return (self._network or self._dino).settings

    def _embed(self, images: Array) -> Features:
        """A small view is given fewer patches, so that it costs less."""
        return self._dino.embed(images, int(np.clip(images[0, ..., 0].size / 14**2, 64, 256)))

    def _refuse(self, given: Array, wanted: str) -> InputError:
        values = f"{given.shape}, from {given.min():.3g} to {given.max():.3g}"
        return InputError(f"{self.name} gave shape {values}; it must give {wanted}")


class Saliency(_Visual):
    """The share of the frame that its subject fills."""

    _original = {"size": (256, 256), "normalise": IMAGENET}  # BASNet

    def mask(self, views: Views) -> Array:
        """(N, H, W) bool: the salient pixels."""
        height, width = views.cameras.shape
        masks = np.array([resized(mask, width, height) > 0.5 for mask in self._soft(views.color)])
        return masks if views.opacity is None else masks & (views.opacity > 0.5)

    def explain(self, views: Views) -> Verdict:
        masks = self.mask(views)
        boxes = {i: extent(mask) for i, mask in enumerate(masks) if mask.any()}
        return Verdict(masks.mean(axis=(1, 2)), boxes=boxes)

    def marks(self, view: Views) -> list[Mark]:
        return [Mark("salient", self.mask(view)[0])]

    def _soft(self, images: Array) -> list[Array]:
        if self._network:
            masks = self._network(images)
            if (
                masks.shape[1:-2] not in ((), (1,))
                or masks.ndim < 3
                or abs(masks - 0.5).max() > 0.51
            ):
                raise self._refuse(masks, "masks (N, 1, H, W) from 0 to 1, as a sigmoid does")
            return list(masks.reshape(-1, *masks.shape[-2:]))
        features, size = self._embed(images), np.array(images.shape[2:0:-1])
        size = np.ceil(size * min(np.sqrt(_MASK_PIXELS / size.prod()), 1)).astype(int)
        each = zip(images, features.patches, features.attention, strict=True)
        return [foreground(resized(image, *size), *grids) for image, *grids in each]


class Quality(_Visual):
    """How free a view is of blur, noise, blocks and smears: 0 for mush, about 1 for a photo."""

    _original = {"normalise": UNCHANGED}  # CONTRIQUE

    def __call__(self, views: Views) -> Array:
        if not self._network:
            return predict("quality", self._embed(views.color))
        if (values := self._network(views.color)).size != len(views):
            raise self._refuse(values, "one number for each image")
        return values.ravel().astype(float)


class Composition(_Visual):
    """From 0 to 1: a level picture of a subject that is whole, large enough and well placed."""

    _original = {"size": (224, 224), "normalise": IMAGENET}  # SAMP-Net

    def explain(self, views: Views) -> Verdict:
        if not self._network:
            return composition(self._embed(views.color))
        levels = self._network(views.color).astype(float)
        if levels.shape[1:] != (5,) or levels.min() < 0 or abs(levels.sum(axis=1) - 1).max() > 0.01:
            raise self._refuse(levels, "five probabilities for each image, as a softmax does")
        return Verdict(levels @ np.arange(1, 6))

    def marks(self, view: Views) -> list[Mark]:
        return [Mark("subject", box=box) for box in self.explain(view).boxes.values()]
