"""The torch models on this machine's accelerator, beside its CPU.

Usage: python benchmarks/accelerator.py fields DATA OUT [SECONDS]
       python benchmarks/accelerator.py scorers DATA

`fields` trains each model on each capture, and writes a held-out view of it into OUT.
`scorers` times each pretrained network, and compares its output with the CPU's in float32.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import nerf
from scorers.imaging.pictures import resized
from scorers.models.clip import load_clip
from scorers.models.dino import DINO, Dino
from scorers.models.owl import Owl
from scorers.models.shared import Runtime
from scorers.models.siglip import Siglip

DOWNSCALES = {"fox": 4, "bonsai": 1}
VIEW = (224, 224)
NETWORKS = {
    "CLIP": (
        lambda runtime: load_clip("ViT-B-32-quickgelu", None, runtime),
        lambda model, views: model.embed_images(views),
    ),
    "DINOv2": (
        lambda runtime: Dino(DINO, runtime),
        lambda model, views: model.embed(views).patches,
    ),
    "OWL-ViT": (
        lambda runtime: Owl("google/owlvit-base-patch32", runtime),
        lambda model, views: np.array([boxes.embeddings for boxes in model.detect(views)]),
    ),
    "SigLIP": (
        lambda runtime: Siglip("google/siglip-base-patch16-224", runtime),
        lambda model, views: model.embed_images(views),
    ),
}  # how to load each, and how to get its embeddings of length one


def timed(function, *arguments):
    start = time.perf_counter()
    returned = function(*arguments)
    return returned, time.perf_counter() - start


def field_figures(capture, model, seconds, picture):
    torch.accelerator.reset_peak_memory_stats()
    downscale = DOWNSCALES[capture.name]
    scene = nerf.train(capture, model=model, seconds=seconds, downscale=downscale, holdout=8)
    cameras = scene.cameras[:8].resized(VIEW)
    scene.render(cameras[0])
    _, render_seconds = timed(scene.render, cameras)
    held_out = nerf.read_capture(capture).split(8)[1].downscaled(downscale).cameras[1]
    Image.fromarray(scene.render(held_out).to_uint8()[0]).save(picture)
    return {
        "psnr": scene.info["psnr"],
        "rays": scene.info["rays"],
        "view_ms": 1000 * render_seconds / len(cameras),
        "accelerator_gb": torch.accelerator.max_memory_allocated() / 1e9,
    }


def fields(data, out, seconds=30):
    for name in DOWNSCALES:
        for model in ("ngp", "classic", "fast"):
            picture = Path(out, f"{name}_{model}.png")
            figures = field_figures(Path(data, name), model, float(seconds), picture)
            print(name, model, json.dumps(figures), flush=True)


def scorers(data):
    capture = nerf.read_capture(Path(data, "bonsai"))
    views = np.array([resized(capture.read(i)[..., :3] / 255, *VIEW) for i in range(32)], "f")
    for name, (load, embed) in NETWORKS.items():
        exact = None
        for runtime in Runtime.of("cpu", "float32"), Runtime.of(None, "float32"), Runtime.of(None):
            model = load(runtime)
            embed(model, 1 - views)  # warms up, on other pictures since the last ones are cached
            embeddings, seconds = timed(embed, model, views)
            exact = embeddings if exact is None else exact
            figures = {
                "view_ms": 1000 * seconds / len(views),
                "mean_cosine": float((embeddings * exact).sum(axis=-1).mean()),
            }
            print(name, runtime.device, runtime.precision, json.dumps(figures), flush=True)


if __name__ == "__main__":
    {"fields": fields, "scorers": scorers}[sys.argv[1]](*sys.argv[2:])
