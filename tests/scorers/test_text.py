import os
import subprocess
import sys

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from scene_search import Cameras, InputError, Views, search
from scene_search.support.devices import fast_dtype
from scorers import Text, by_name
from scorers.models import hub


@pytest.fixture(scope="module", autouse=True)
def red():
    return Text("a red square", locate=False, device="cpu", precision="float32")


def views_of(images):
    images = np.asarray(images)
    return Views(Cameras([np.eye(4)] * len(images), 100, images.shape[2:0:-1]), images)


def square_at_the_edge(color):
    image = np.ones((120, 480, 3), np.float32)
    image[20:100, 5:125] = color
    return image


SQUARES = views_of([square_at_the_edge(c) for c in ((1, 0, 0), (0, 0, 1), (1, 1, 1))])


def test_a_subject_at_the_edge_of_a_wide_frame_counts(red):
    scores = red(SQUARES)
    assert scores[0] > max(scores[1:]) + 0.01


def test_scores_match_plain_open_clip_in_any_batch(red, fair):
    views = views_of(fair.render(fair.cameras[:2].resized((224, 224))).to_uint8())
    weights = f"{hub.source('timm/vit_base_patch32_clip_224.openai')}/open_clip_model.safetensors"
    model, _, prepare = open_clip.create_model_and_transforms("ViT-B-32-quickgelu", weights)
    with torch.no_grad():
        pixels = torch.stack([prepare(Image.fromarray(image)) for image in views.to_uint8()])
        images, texts, _ = model.eval()(pixels, open_clip.tokenize([red.prompt]))
    assert red(views) == pytest.approx((images @ texts.T)[:, 0].numpy(), abs=1e-5)
    assert red(views[[1] * 17]) == pytest.approx(red(views)[1], abs=1e-5)


def test_negatives_subtract_their_best_match(red):
    options = {"device": "cpu", "precision": "float32"}
    others = [Text(prompt, **options)(SQUARES) for prompt in ("a blue square", "a blank page")]
    both = Text(red.prompt, ["a blue square", "a blank page"], **options)
    assert both(SQUARES) == pytest.approx(red(SQUARES) - np.max(others, axis=0), abs=1e-5)


def test_reduced_precision_agrees_and_is_chosen_only_with_hardware_for_it(red, monkeypatch):
    reduced = Text(red.prompt, device="cpu", precision="bfloat16")
    assert reduced(SQUARES[0]) == pytest.approx(red(SQUARES[0]), abs=0.005)
    for flag, dtype in (("avx512_bf16", torch.bfloat16), ("avx2", torch.float32)):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda flag=flag: {flag: True})
        assert fast_dtype(torch.device("cpu")) == dtype


def test_another_model_from_local_weights(tmp_path):
    (tmp_path / "tiny.json").write_text(
        '{"embed_dim": 8, "vision_cfg": {"image_size": 32, "layers": 1, "width": 64, '
        '"patch_size": 16}, "text_cfg": {"width": 8, "heads": 1, "layers": 1}}'
    )
    open_clip.add_model_config(tmp_path / "tiny.json")
    model = open_clip.create_model("tiny").eval()
    save_file(model.state_dict(), tmp_path / "tiny.safetensors")
    scorer = Text("a", model="tiny", weights=tmp_path / "tiny.safetensors", precision="float32")
    mean, deviation = torch.tensor([open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD])
    white = ((1 - mean) / deviation)[None, :, None, None].expand(1, 3, 32, 32)
    image, text, _ = model(white, open_clip.tokenize(["a"]))
    assert scorer(SQUARES[2])[0] == pytest.approx((image @ text.T).item(), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prompt": " "}, "empty"),
        ({"prompt": "fox " * 80}, "too long"),
        ({"model": "ViT-B-32"}, "use model='ViT-B-32-quickgelu'"),
        ({"model": "nonesuch"}, "no model"),
        ({"weights": "missing.pt"}, "neither a file"),
        ({"device": "cuda:99"}, "cannot use device"),
    ],
)
def test_mistakes_are_explained(options, cause):
    with pytest.raises(InputError, match=cause):
        Text(**{"prompt": "a fox", "device": "cpu", "precision": "float32"} | options)


def test_a_failed_download_says_what_to_do(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", "import scorers; scorers.Text('a fox')"]
    run = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert "InputError: could not load" in run.stderr and "weights=FILE" in run.stderr


def test_names_keep_colons_in_prompts_and_load_user_code():
    assert by_name("text:a sign: stop").prompt == "a sign: stop"
    assert by_name("numpy:max")(SQUARES).tolist() == [1, 1, 1]
    with pytest.raises(InputError, match="unknown scorer"):
        by_name("sharpest")


def test_text_keeps_its_objective_on_a_small_budget_and_says_what_it_lacked(square, compass):
    result = search(square, Text("a tree"), budget=24, starts=1, size=(64, 40), top=1)
    assert result.best[0].parts["framing"] > 0.5 and result.evaluations == 24
    assert "could check only 12 close-ups" in result.notes[0]
    flat = search(compass, Text("a tree"), budget=1, starts=1)
    assert "similarity alone" in flat.notes[0]
