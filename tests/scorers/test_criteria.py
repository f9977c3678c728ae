import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

import scorers
from scene_search import Cameras, InputError, PoseSpace, Survey, Views, search
from scene_search.protocols.record import cameras_of, ranked
from scene_search.synthetic import portrait
from scorers import Blend, Function, Require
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


def test_geometry_is_exact(fair):
    down = Cameras.look_at((8, 0, 5), (8, 1e-4, 0), size=(30, 30))
    assert scorers.Distance(4)(fair.render(down))[0] == pytest.approx(-0.25, abs=1e-4)
    cameras, survey = fair.cameras.resized((32, 20)), Survey.of(fair)
    views, ground = fair.render(cameras), np.array([1.0, 1.0, 0.0])
    pixels = cameras.project(ground[None])[0][:, 0]
    rays = cameras.replace(size=(1, 1), principal=cameras.principal - pixels + 0.5)
    seen = fair.mask(rays, "ground")[:, 0, 0]
    assert 0 < seen.mean() < 1
    assert np.array_equal(scorers.Visible(ground, 1e-3).prepare(survey)(views), seen)
    assert np.array_equal(scorers.Hidden(ground, 1e-3).prepare(survey)(views), ~seen)


@pytest.mark.parametrize("on_depth", [False, True])
def test_matching_recovers_a_pose(fair, on_depth):
    space = PoseSpace.around(fair.cameras, up=fair.up, resolution=64, roll=(-20, 20))
    truth = space.cameras(space.points(fair.cameras[2]) + (0.01, -0.015, 0.05, 0.005, 0.05, 0.1))
    lens = space.deliver(truth).replace(distortion=(0.2, 0, 0, 0, 0, 0), principal=(75, 50))
    target = fair.render(space.deliver(truth) if on_depth else lens)
    scorer = (
        scorers.MatchDepth(target.depth[0])
        if on_depth
        else scorers.Match(target.color[0], lens=lens)
    )
    found = search(fair, scorer, space=space, budget=120, starts=4, top=1).cameras
    turn = Rotation.from_matrix(found.rotations[0] @ truth.rotations[0].T).magnitude()
    assert np.degrees(turn) < 2 and np.linalg.norm(found.positions - truth.positions) < 0.19


def along(axis, scale=1.0):
    return Function(
        lambda views: scale * views.cameras.positions[:, axis], batched=True, name="xyz"[axis]
    )


def test_a_blend_ignores_its_parts_scales(compass):
    plain, scaled = (
        search(compass, Blend(along(0) - 2 * along(1, s)), budget=30, strategy="grs")
        for s in (1, 1e6)
    )
    assert plain.cameras == scaled.cameras and plain.best[0].score == pytest.approx(
        scaled.best[0].score
    )
    assert plain.best[0].parts["x"] > 0 > plain.best[0].parts["y"]


@pytest.mark.parametrize("flat", [False, True])
def test_a_blend_shows_its_parts_only_the_images_that_are_counted(fair, flat):
    shown = []

    def watched(image):
        shown.append(image)
        return 0 if flat else image.std()

    result = search(fair, Blend(watched, np.mean), budget=40, size=(32, 20))
    starts = sum(record.outcome != "untrusted" for record in result.start)
    assert len(shown) == starts + result.evaluations == starts + 40
    plain = [image.std() for image in fair.render(cameras_of(ranked(result.start))).color]
    assert flat or [r.parts["watched"] for r in ranked(result.start)] == pytest.approx(plain)
    assert ("did not vary" in result.summary()) == flat


def test_no_view_that_breaks_a_constraint_is_returned(compass):
    result = search(compass, along(0) + Require(along(0), at_most=-1), budget=100)
    assert result.cameras.positions[:, 0].max() == pytest.approx(-1.1, abs=0.1)
    assert not search(compass, along(0) + Require(along(0), 99), budget=20).best


def test_specs_combine():
    scorer = scorers.combine(
        ["2*numpy:std"], ["distance:3"], ["visible:1,2,3", "numpy:max>=0.1<=1"]
    )
    assert scorer.name == (
        "blend(2 * std + -1 * distance:3) + require(visible:1,2,3 >= 1) + require(max >= 0.1 <= 1)"
    )
    with pytest.raises(InputError, match="X,Y,Z"):
        scorers.by_name("hidden:1,2")
