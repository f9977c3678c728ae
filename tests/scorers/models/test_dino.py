import numpy as np
import pytest
import torch
from torch.nn import functional
from transformers import Dinov2Model

from scorers.imaging.pictures import resized
from scorers.models import hub
from scorers.models.dino import DINO, Dino
from scorers.models.network import IMAGENET
from scorers.models.shared import Runtime, shared


@pytest.fixture(scope="module")
def images(fair):
    """Two pictures of 6 by 9 patches."""
    return np.array([resized(color, 126, 84) for color in fair.still(fair.cameras[:2]).color])


def test_features_equal_the_librarys(images):
    features = shared(Dino, DINO, Runtime.of("cpu", "float32")).embed(images, 54)

    model = Dinov2Model.from_pretrained(hub.source(DINO), attn_implementation="eager")
    mean, deviation = IMAGENET
    pixels = torch.tensor((images - mean) / deviation).permute(0, 3, 1, 2).float()
    with torch.no_grad():
        library = model(pixels, output_attentions=True, output_hidden_states=True)

    tokens = functional.normalize(library.last_hidden_state, dim=-1)
    np.testing.assert_allclose(features.whole, tokens[:, 0], atol=1e-4)
    np.testing.assert_allclose(features.patches, tokens[:, 1:].view(2, 6, 9, -1), atol=1e-4)
    to_patches = library.attentions[-1][:, :, 0, 1:]
    attention = (to_patches / to_patches.mean(dim=-1, keepdim=True)).mean(dim=1)
    np.testing.assert_allclose(features.attention, attention.view(2, 6, 9), atol=1e-3)
    means = features.texture.reshape(2, 3, 2, -1)[:, :, 0]
    early = torch.stack([library.hidden_states[layer] for layer in (1, 3, 6)], dim=1)
    np.testing.assert_allclose(means, early[:, :, 1:].mean(dim=2), atol=1e-4)


def test_many_pictures_are_embedded_in_order(images):
    dino = shared(Dino, DINO, Runtime.of("cpu", "float32"))
    order = [0] * 16 + [1]
    for few, many in zip(dino.embed(images, 6), dino.embed(images[order], 6), strict=True):
        np.testing.assert_allclose(many, few[order], atol=1e-3)
