import numpy as np
import pytest
import torch
from scipy import ndimage

import scorers
from scene_search import Cameras, InputError, Views
from scene_search.synthetic import portrait
from scorers.imaging.pictures import resized


def views_of(images):
    images = np.asarray(images)
    return Views(Cameras([np.eye(4)] * len(images), 100, images.shape[2:0:-1]), images)


def figure(left=72, height=160):
    """Waldo on a plain ground."""
    small = resized(portrait(), height // 2, height)
    image = np.tile(small[0, 0], (224, 448, 1))
    image[112 - height // 2 : 112 + height // 2, 112 + left :][:, : height // 2] = small
    return image[:, 112:336]


def test_saliency_masks_the_subject_and_not_a_blank_wall():
    image, scorer = figure(), scorers.Saliency()
    truth = np.abs(image - image[0, 0]).max(axis=-1) > 0.15
    mask = scorer.mask(views_of([image]))[0]
    assert (mask & truth).sum() / (mask | truth).sum() > 0.6
    assert scorer(views_of([np.full((224, 224, 3), 0.7)]))[0] < 0.01


def test_quality_falls_with_blur_and_with_noise(fair):
    image = fair.still(fair.cameras[0].resized((320, 200))).color[0]
    grain = np.random.default_rng(0).standard_normal(image.shape)
    blurred = [ndimage.gaussian_filter(image, (s, s, 0)) for s in (0, 1, 3)]
    for ladder in blurred, [(image + s * grain).clip(0, 1) for s in (0, 0.05, 0.2)]:
        assert (np.diff(scorers.Quality()(views_of(ladder))) < 0).all()


def test_composition_dislikes_a_subject_that_is_cut_or_lost():
    whole, *spoiled = scorers.Composition()(views_of([figure(), figure(-40), figure(100, 32)]))
    assert whole > max(spoiled)


def test_scorers_on_one_model_share_one_pass():
    parts, passes = (scorers.Saliency(), scorers.Quality(), scorers.Composition()), []
    hook = parts[0]._dino._model.layernorm.register_forward_hook(lambda *_: passes.append(1))
    verdict = sum(parts).explain(views_of([figure(60)]))
    hook.remove()
    assert len(passes) == 1 and {"saliency", "quality", "composition"} <= verdict.parts.keys()


class Original(torch.nn.Module):
    """Gives a mask, a value and five levels, all known from a grey image."""

    def forward(self, pixels):
        mean = pixels.mean(dim=(1, 2, 3))
        return (
            (50 * pixels[:, :1]).sigmoid(),
            mean[:, None],
            (mean[:, None] * torch.arange(5)).softmax(1),
        )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("as_file", [False, True])
def test_a_users_network_gets_the_right_reduction(tmp_path, as_file):
    source = Original()
    if as_file:
        torch.onnx.export(source, torch.ones(2, 3, 32, 32), tmp_path / "a.onnx", dynamo=False)
        source = tmp_path / "a.onnx"
    images = np.zeros((3, 32, 32, 3), np.float32)
    images[1, :8] = images[2] = 1
    views = views_of(images)
    assert scorers.Saliency(source)(views) == pytest.approx([0, 0.25, 1], abs=0.02)
    assert scorers.Quality(scorers.Network(source, output=1))(views) == pytest.approx([0, 0.25, 1])
    weights = np.exp(np.arange(5))
    levels = scorers.Composition(scorers.Network(source, output=2))(views)
    assert levels[[0, 2]] == pytest.approx([3, 1 + weights @ np.arange(5) / weights.sum()])
    with pytest.raises(InputError, match="five probabilities"):
        scorers.Composition(source)(views)
