"""Where we keep code that a library could replace, how do the two compare?

Usage: python libraries.py DATA [CHECK ...]

The checks are int8, int8_avx2, owl and dino; by default, all of them. Times are processor time on
one thread, with the candidates taking turns. torchao and onnx_ir are not dependencies: install
them to include the quantisers that need them.
"""

import os

os.environ |= {"NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import copy
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr
from torch import nn
from torchvision.ops import box_convert, box_iou
from transformers import Dinov2Model, OwlViTForObjectDetection
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

import nerf
from nerf.capture.capture import flatten
from scorers.imaging.pictures import resized
from scorers.models import hub, int8
from scorers.models.clip import Clip
from scorers.models.dino import DINO, TEXTURE_LAYERS, Dino, Features, texture
from scorers.models.network import IMAGENET
from scorers.models.owl import Owl
from scorers.models.shared import Runtime, unit_rows
from scorers.visual.heads import predict

OWL = "google/owlvit-base-patch32"
FLOAT32 = Runtime.of("cpu", "float32")
# Each library's switch for running as it would on a processor with AVX2 and nothing newer.
AVX2_ONLY = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
}
SEARCH_VIEWS = 200  # a default budget, over which the time to get ready is spread
data = Path(sys.argv[1])


@cache
def held_out(name, count, side=224):
    """Return up to `count` of a capture's held-out photos, `side` pixels on the short side."""
    test = nerf.read_capture(data / name).split(8)[1]
    test = test.downscaled(test.cameras.size[0].min() / side)
    chosen = np.unique(np.linspace(0, len(test) - 1, count).astype(int))
    return [flatten(test.read(i), np.ones(3))[0] for i in chosen]


def photos(count, width, height):
    """Return (count, height, width, 3): the photos that criteria.py's `speed` uses."""
    each = [color for name in ("fox", "bonsai", "fern", "lego") for color in held_out(name, 13)]
    return np.array([resized(color, width, height) for color in each[:count]])


def take_turns(candidates, inputs):
    """Run each candidate on each of `inputs`, after a first call that is not timed.

    Returns:
        Each candidate's seconds for each input, and its outputs.
    """
    seconds = {name: [] for name in candidates}
    outputs = {name: [] for name in candidates}
    for run in candidates.values():
        run(inputs[-1][:1])
    for each in inputs:
        for name, run in candidates.items():
            began = time.process_time()
            outputs[name].append(run(each))
            seconds[name].append(time.process_time() - began)
    return seconds, outputs


def ratio(seconds, reference):
    """Return the median ratio of times that were taken side by side."""
    return np.median(np.divide(seconds, reference))


# int8


class SeparateProjections(nn.Module):
    """open_clip's self-attention with plain Linear layers, which the libraries' quantisers need."""

    def __init__(self, attention):
        super().__init__()
        outputs, inputs = attention.in_proj_weight.shape
        self.heads = attention.num_heads
        self.in_proj = nn.Linear(inputs, outputs)
        self.in_proj.weight = attention.in_proj_weight
        self.in_proj.bias = attention.in_proj_bias
        self.out_proj = attention.out_proj

    def forward(self, tokens, **_):
        projected = self.in_proj(tokens).unflatten(-1, (3, self.heads, -1))
        attended = nn.functional.scaled_dot_product_attention(*projected.permute(2, 0, 3, 1, 4))
        return self.out_proj(attended.transpose(1, 2).flatten(2))


class DinoTokens(nn.Module):
    """DINOv2, giving as plain tensors the tokens that `Quality` reads."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixels):
        output = self.model(pixels, output_hidden_states=True)
        return output.last_hidden_state, *(output.hidden_states[i] for i in TEXTURE_LAYERS)


def with_ours(network, pixels):
    int8.quantise(network)
    return network


def with_torchao(network, pixels):
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

    # Without VNNI, full bytes overflow.
    config = Int8DynamicActivationInt8WeightConfig(reduce_range=limited_to_avx2())
    quantize_(network, config)
    return network


def with_quantize_dynamic(network, pixels):
    """torch.ao.quantization is deprecated, and is here only as a yardstick."""
    from torch.ao.quantization import per_channel_dynamic_qconfig, quantize_dynamic

    return quantize_dynamic(network, {nn.Linear: per_channel_dynamic_qconfig}, inplace=True)


def with_int_mm(network, pixels):
    """Our quantiser, with `torch._int_mm` for its product. That is as private as ours."""

    class Product(int8._Product):
        def __init__(self, weight):
            super().__init__(weight)
            self._codes = (weight / self._scales[:, None]).round().to(torch.int8).T
            self._offsets = 128 * self._codes.sum(dim=0, dtype=torch.int32)

        def _multiply(self, codes):
            return torch._int_mm(codes, self._codes).sub_(self._offsets) * self._scales

    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.forward = partial(Product(layer.weight.data), bias=layer.bias)
    return network


def with_onnx(quantise, network, pixels):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        exact = Path(folder) / "exact.onnx"
        reduced = Path(folder) / "reduced.onnx"
        axes = {"pixels": {0: "count"}}
        torch.onnx.export(
            network, pixels, exact, input_names=["pixels"], dynamic_axes=axes, dynamo=False
        )
        quantise(exact, reduced)
        session = onnxruntime.InferenceSession(reduced, options)

    def run(batch):
        outputs = session.run(None, {"pixels": batch.contiguous().numpy()})
        tensors = [torch.from_numpy(output) for output in outputs]
        return tensors if len(tensors) > 1 else tensors[0]

    return run


def with_onnx_singly(network, pixels):
    """`onnx_dynamic` on one image at a time, so that no score depends on the rest of its batch."""
    run = with_onnx(onnx_dynamic, network, pixels)

    def run_singly(batch):
        outputs = [run(image) for image in batch.split(1)]
        if isinstance(outputs[0], list):
            return [torch.cat(parts) for parts in zip(*outputs, strict=True)]
        return torch.cat(outputs)

    return run_singly


def onnx_dynamic(exact, reduced):
    """Quantise with one scale for a whole batch of inputs."""
    from onnxruntime.quantization import quantize_dynamic

    options = {"per_channel": True, "reduce_range": True, "op_types_to_quantize": ["MatMul"]}
    quantize_dynamic(exact, reduced, **options)


def onnx_blocks(exact, reduced):
    """Quantise with a scale for each block of 128 inputs."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(
        str(exact), bits=8, block_size=128, is_symmetric=True, accuracy_level=4
    )
    quantiser.process()
    quantiser.model.save_model_to_file(str(reduced))


def limited_to_avx2():
    return AVX2_ONLY.items() <= os.environ.items()


def compare_quantisers(label, network, for_libraries, batches, score):
    """Print each quantiser's time, and its agreement with float32 on `score(output)`."""
    quantisers = {"torchao": with_torchao, "quantize_dynamic": with_quantize_dynamic}
    quantisers["ours on torch._int_mm"] = with_int_mm
    if not limited_to_avx2():  # it has no such switch
        quantisers["ONNX Runtime, dynamic"] = partial(with_onnx, onnx_dynamic)
        quantisers["ONNX Runtime, singly"] = with_onnx_singly
        quantisers["ONNX Runtime, blocks"] = partial(with_onnx, onnx_blocks)
    candidates = {"float32": network}
    preparing = {"float32": 0}
    for name, quantise in {"ours": with_ours, **quantisers}.items():
        fresh = copy.deepcopy(network if name == "ours" else for_libraries)
        began = time.process_time()
        try:
            candidates[name] = quantise(fresh, batches[0][:2])
        except ModuleNotFoundError as error:
            print(f"{label}, {name}: not measured, since {error.name} is not installed")
            continue
        candidates[name](batches[0][:1])
        preparing[name] = time.process_time() - began
    seconds, outputs = take_turns(candidates, batches)
    scores = {name: np.concatenate([*map(score, each)]) for name, each in outputs.items()}
    per_view = {name: min(each) / len(batches[0]) for name, each in seconds.items()}
    per_search = {name: preparing[name] + SEARCH_VIEWS * per_view[name] for name in candidates}
    for name, run in candidates.items():
        alone = np.concatenate([score(run(image)) for image in batches[0][:3].split(1)])
        drift = np.abs(alone - scores[name][:3]).max() / scores["float32"].std()
        print(
            f"{label}, {name}: {1000 * per_view[name]:.1f} ms, "
            f"{ratio(seconds[name], seconds['ours']):.2f} of ours; "
            f"ready in {preparing[name]:.1f} s, so {per_search[name] / per_search['ours']:.2f} "
            f"over {SEARCH_VIEWS} views; "
            f"Spearman {spearmanr(scores[name], scores['float32'])[0]:.3f}; "
            f"its batch moves a score by {drift:.2f} deviations",
            flush=True,
        )


@torch.no_grad()
def check_int8():
    images = photos(32, 224, 224)

    def in_eights(statistics):
        return torch.cat([*FLOAT32.batches(images, (224, 224), statistics)]).split(8)

    clip = Clip("ViT-B-32-quickgelu", "openai", FLOAT32)
    text = clip.embed_texts(["a fox"])[0]
    visual = clip._model.visual
    separated = copy.deepcopy(visual)
    for block in separated.transformer.resblocks:
        block.attn = SeparateProjections(block.attn).eval()

    def similarity(embeddings):
        return unit_rows(embeddings) @ text

    compare_quantisers("CLIP", visual, separated, in_eights(clip._statistics), similarity)

    def quality(output):
        last, *early = output
        tokens = unit_rows(last)
        return predict("quality", Features(tokens[:, 0], tokens[:, None, 1:], None, texture(early)))

    dino = DinoTokens(Dino(DINO, FLOAT32)._model).eval()
    compare_quantisers("DINOv2", dino, dino, in_eights(IMAGENET), quality)


def check_int8_avx2():
    """The switches are read when the libraries load, so this takes a process of its own.

    They flatter torchao and `torch._int_mm`, which still see this processor's AVX-512 VNNI. Without
    that, `torch._int_mm` leaves oneDNN for a plain loop, and the last line times that loop.
    """
    command = [sys.executable, __file__, data, "int8"]
    subprocess.run(command, env=os.environ | AVX2_ONLY, check=True)
    weight = torch.ones(3072, 768, dtype=torch.int8).T
    exact = weight.float()

    def plain_loop(tokens):
        with torch.backends.mkldnn.flags(enabled=False):
            return torch._int_mm(tokens, weight)

    candidates = {"loop": plain_loop, "float32": lambda tokens: tokens.float() @ exact}
    seconds, _ = take_turns(candidates, torch.ones(3, 400, 768, dtype=torch.int8))
    slowness = ratio(seconds["loop"], seconds["float32"])
    print(f"torch._int_mm without oneDNN: {slowness:.0f} times float32's time, on one layer")


# OWL-ViT


@torch.no_grad()
def check_owl():
    """Compare three ways to run a 3:2 photo, by time and by agreement with the padded square."""
    owl = Owl(OWL, FLOAT32)
    model = hub.load_model(OwlViTForObjectDetection, OWL, "", FLOAT32.device)
    prompts = ["a bonsai tree", "a bicycle", "a table", "a wheel", "a box", "a piano"]
    queries = owl.embed_texts(prompts)
    height, width = 512, 768

    def ours(image):
        (boxes,) = owl.detect(image)
        return torch.tensor(boxes.corners), torch.tensor(boxes.logits(queries))

    def library(image, padded):
        rows = width if padded else height
        image = np.pad(image, [(0, 0), (0, rows - height), (0, 0), (0, 0)], constant_values=0.5)
        (pixels,) = FLOAT32.batches(image, (rows, width), (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD))
        feature_map, _ = model.image_embedder(pixels, interpolate_pos_encoding=not padded)
        features = feature_map.flatten(1, 2)
        boxes = model.box_predictor(features, feature_map, interpolate_pos_encoding=not padded)
        logits, _ = model.class_predictor(features, torch.tensor(queries))
        to_picture = torch.tensor([1, rows / height, 1, rows / height])
        corners = (box_convert(boxes[0], "cxcywh", "xyxy") * to_picture).clamp(0, 1)
        in_picture = height * width // model.config.vision_config.patch_size**2
        return corners[:in_picture], logits[0, :in_picture]

    candidates = {
        "ours": ours,
        "padded to a square": partial(library, padded=True),
        "interpolate_pos_encoding": partial(library, padded=False),
    }
    images = [resized(color, width, height)[None] for color in held_out("bonsai", 6, height)]
    seconds, outputs = take_turns(candidates, images)
    best = {
        name: torch.cat([corners[logits.argmax(dim=0)] for corners, logits in each])
        for name, each in outputs.items()
    }
    logits = {name: torch.cat([part for _, part in each]) for name, each in outputs.items()}
    for name in candidates:
        overlaps = box_iou(best[name], best["padded to a square"]).diagonal()
        difference = (logits[name] - logits["padded to a square"]).abs().mean()
        print(
            f"OWL-ViT, {name}: {1000 * min(seconds[name]):.0f} ms, "
            f"{ratio(seconds[name], seconds['ours']):.2f} of ours; from the padded square, logits "
            f"differ by {difference:.2f}, and the best boxes have IoU {overlaps.mean():.2f}"
        )


# DINOv2


@torch.no_grad()
def check_dino():
    """Compare our one row of attention with the library's `output_attentions`, and with none."""
    batches = np.split(photos(24, 224, 224), 6)
    for precision in "auto", "int8":
        if precision == "int8" and not int8.available():
            continue
        runtime = Runtime.of("cpu", precision)
        dino = Dino(DINO, runtime)
        unfused = hub.load_model(Dinov2Model, DINO, "", runtime.device)
        unfused.set_attn_implementation("eager")
        runtime.reduce(unfused)
        candidates = {
            "ours": dino.embed,
            "no attention or texture": partial(dino_forward, dino._model, runtime),
            "output_attentions": partial(dino_forward, unfused, runtime, output_attentions=True),
        }
        seconds, _ = take_turns(candidates, batches)
        for name, each in seconds.items():
            print(
                f"DINOv2, {runtime.precision}, {name}: {1000 * min(each) / len(batches[0]):.1f} "
                f"ms, {ratio(each, seconds['ours']):.2f} of ours"
            )


def dino_forward(model, runtime, images, **options):
    (pixels,) = runtime.batches(images, (224, 224), IMAGENET)
    return unit_rows(model(pixels, **options).last_hidden_state)


CHECKS = {"int8": check_int8, "int8_avx2": check_int8_avx2, "owl": check_owl, "dino": check_dino}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for check in sys.argv[2:] or CHECKS:
        print(f"# {check}", flush=True)
        CHECKS[check]()
