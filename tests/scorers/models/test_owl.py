import numpy as np
import pytest
import torch
from torchvision.ops import box_convert
from transformers import AutoTokenizer, OwlViTForObjectDetection
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from scene_search.synthetic import Fair
from scorers.imaging.pictures import resized
from scorers.models import hub
from scorers.models.owl import Owl
from scorers.models.shared import Runtime

NAME = "google/owlvit-base-patch32"
PROMPTS = ["a tree", "a photo of a red barrel"]


@pytest.fixture(scope="module")
def owl():
    return Owl(NAME, Runtime.of("cpu", "float32"))


@pytest.mark.parametrize("height", [768, 480])
def test_boxes_equal_the_librarys_on_a_square_whose_padding_is_masked(owl, fair, height):
    image = resized(fair.still(fair.cameras[0]).color[0], 768, height)
    (boxes,) = owl.detect(image[None])
    count = 24 * height // 32

    model = OwlViTForObjectDetection.from_pretrained(hub.source(NAME))
    if height < 768:
        in_picture = (torch.arange(1 + 24 * 24) <= count)[None, None, None]
        model.owlvit.vision_model.encoder.register_forward_pre_hook(
            lambda _, args, options: (args, options | {"attention_mask": in_picture}),
            with_kwargs=True,
        )
    square = np.pad(image, [(0, 768 - height), (0, 0), (0, 0)])
    pixels = torch.tensor((square - OPENAI_CLIP_MEAN) / OPENAI_CLIP_STD).permute(2, 0, 1).float()
    tokenizer = AutoTokenizer.from_pretrained(hub.source(NAME))
    tokens = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        library = model(pixel_values=pixels[None], **tokens)

    corners = box_convert(library.pred_boxes[0, :count], "cxcywh", "xyxy").numpy()
    corners[:, 1::2] *= 768 / height
    logits = boxes.logits(owl.embed_texts(PROMPTS))
    np.testing.assert_allclose(boxes.corners, corners.clip(0, 1), atol=1e-3)
    np.testing.assert_allclose(boxes.embeddings, library.class_embeds[0, :count], atol=1e-3)
    np.testing.assert_allclose(logits, library.logits[0, :count], atol=1e-2)


@pytest.mark.parametrize(("width", "height"), [(384, 192), (192, 384)])
def test_a_box_is_a_share_of_its_picture_at_a_smaller_side(owl, width, height):
    y, x = np.indices((height, width))
    image = np.ones((height, width, 3), np.float32)
    image[np.hypot(x - 120, y - 100) < 48] = (1, 0, 0)
    (boxes,) = owl.detect(image[None], 384)
    best = boxes.logits(owl.embed_texts(["a red circle"])).argmax()
    assert len(boxes.corners) == 12 * 6
    assert boxes.corners[best] * (width, height, width, height) == pytest.approx(
        (72, 52, 168, 148), abs=10
    )


def test_the_detector_loses_little_in_bfloat16():
    fair = Fair(0, size=(320, 200))
    image = fair.still(fair.cameras[0]).color
    exact, reduced = (
        Owl(NAME, Runtime.of("cpu", precision)).detect(image, 384)[0]
        for precision in ("float32", "bfloat16")
    )
    assert 0 < np.abs(exact.embeddings - reduced.embeddings).mean() < 0.00037
