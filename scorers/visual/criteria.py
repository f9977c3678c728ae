"""The paper's three criteria. By default they share one pass of DINOv2."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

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

_PATCH_PIXELS = 14**2  # DINOv2's
_MOST_PATCHES = 256  # DINOv2's usual 224 by 224 pixels
_LEVELS = np.arange(1, 6)  # SAMP-Net's ratings

# These were chosen by hand. Raising the first two costs time, and gives finer masks.
_LEAST_PATCHES = 64
_MASK_PIXELS = 128**2  # the subject's edge is placed at about this resolution
_ROUNDING = 0.01  # how far off a network's probabilities may be


class _Visual(Criterion):
    """A scorer that judges pictures with DINOv2, or with a network of the user's.

    Args:
        network: your own, in place of the default: a Network, or else a torch module or an ONNX
            file that takes its input as the paper's model did.
        model: the hub name or a folder of DINOv2-small.
        device: a torch device; the machine's accelerator if it has one.
        precision: `float32`, `bfloat16`, `int8`, or `auto` for the quickest on this hardware.
    """

    _paper_input: ClassVar[dict[str, Any]]  # `Network`'s arguments for the paper's model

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
            network = Network(network, device=device, **self._paper_input)
        self._network = network

    @property
    def name(self) -> str:
        """The criterion in lower case, followed by any network of the user's."""
        kind = type(self).__name__.lower()
        return f"{kind}:{self._network.name}" if self._network else kind

    @property
    def settings(self) -> dict[str, Any]:
        """What a result records of the model."""
        return (self._network or self._dino).settings

    def _features(self, images: Array) -> Features:
        """Return DINOv2's features. A small view is given fewer patches, so that it costs less."""
        height, width = images.shape[1:3]
        patches = np.clip(height * width / _PATCH_PIXELS, _LEAST_PATCHES, _MOST_PATCHES)
        return self._dino.embed(images, int(patches))


class Saliency(_Visual):
    """Scores the share of the frame that a view's subject fills, from 0 to 1."""

    _paper_input = {"size": (256, 256), "normalise": IMAGENET}  # BASNet

    def mask(self, views: Views) -> Array:
        """Return which pixels (N, H, W) of `views` are salient. Empty space never is."""
        if self._network:
            soft_masks = self._network_masks(self._network, views.color)
        else:
            soft_masks = self._default_masks(views.color)
        height, width = views.cameras.shape
        masks = np.array([resized(mask, width, height) > 0.5 for mask in soft_masks])
        return masks if views.opacity is None else masks & (views.opacity > 0.5)

    def explain(self, views: Views) -> Verdict:
        """Return the scores of `views`, with a box around each subject."""
        masks = self.mask(views)
        boxes = {i: extent(mask) for i, mask in enumerate(masks) if mask.any()}
        return Verdict(masks.mean(axis=(1, 2)), boxes=boxes)

    def marks(self, view: Views) -> list[Mark]:
        """Return the salient pixels of one `view`, for overlays."""
        return [Mark("salient", self.mask(view)[0])]

    def _default_masks(self, images: Array) -> list[Array]:
        """Return a mask from 0 to 1 for each image, of at most about `_MASK_PIXELS`."""
        features = self._features(images)
        height, width = images.shape[1:3]
        scale = min(np.sqrt(_MASK_PIXELS / (width * height)), 1)
        size = np.ceil(np.multiply((width, height), scale)).astype(int)
        small = [resized(image, *size) for image in images]
        return list(map(foreground, small, features.patches, features.attention, strict=True))

    def _network_masks(self, network: Network, images: Array) -> list[Array]:
        masks = network(images)
        if masks.ndim == 4 and masks.shape[1] == 1:
            masks = masks[:, 0]
        if masks.ndim != 3:
            raise InputError(f"{self.name} must give masks (N, 1, H, W), not shape {masks.shape}")
        if masks.min() < -_ROUNDING or masks.max() > 1 + _ROUNDING:
            raise InputError(
                f"{self.name} must give masks from 0 to 1, as a sigmoid does, "
                f"not from {masks.min():.3g} to {masks.max():.3g}"
            )
        return list(masks)


class Quality(_Visual):
    """Scores freedom from blur, noise, blocks and smears: 0 for mush, about 1 for a photo."""

    _paper_input = {"normalise": UNCHANGED}  # CONTRIQUE

    def __call__(self, views: Views) -> Array:
        """Return the scores (N,) of `views`."""
        if not self._network:
            return predict("quality", self._features(views.color))
        values = self._network(views.color)
        if values.size != len(views):
            raise InputError(
                f"{self.name} must give one number for each image, not shape {values.shape}"
            )
        return values.ravel().astype(float)


class Composition(_Visual):
    """Scores a level picture of a subject that is whole, large enough and well placed, from 0 to 1.

    With a network of the user's, the score is that network's mean rating, from 1 to 5.
    """

    _paper_input = {"size": (224, 224), "normalise": IMAGENET}  # SAMP-Net

    def explain(self, views: Views) -> Verdict:
        """Return the scores of `views`, with each rule's part and a box around each subject."""
        if not self._network:
            return composition(self._features(views.color))
        probabilities = self._network(views.color).astype(float)
        self._check_probabilities(probabilities)
        return Verdict(probabilities @ _LEVELS)

    def marks(self, view: Views) -> list[Mark]:
        """Return the box around the subject of one `view`, if it has one, for overlays."""
        return [Mark("subject", box=box) for box in self.explain(view).boxes.values()]

    def _check_probabilities(self, probabilities: Array) -> None:
        if probabilities.shape[1:] != _LEVELS.shape:
            raise InputError(
                f"{self.name} must give five probabilities for each image, "
                f"not shape {probabilities.shape}"
            )
        if probabilities.min() < 0:
            raise InputError(
                f"{self.name} must give probabilities of at least 0, as a softmax does, "
                f"not {probabilities.min():.3g}"
            )
        totals = probabilities.sum(axis=1)
        worst = totals[np.abs(totals - 1).argmax()]
        if abs(worst - 1) > _ROUNDING:
            raise InputError(
                f"{self.name} must give probabilities that sum to 1, as a softmax does, "
                f"not to {worst:.3g}"
            )
