"""Train and time nerfstudio's nerfacto on the CPU. Run by `speed.py`, in nerfstudio's own Python.

Usage: nerfstudio_peer.py FOLDER SECONDS, where FOLDER's transforms.json lists its splits.
The last line printed is a JSON object.
"""

import json
import sys
import time
from pathlib import Path

import torch
import torchmetrics.image.lpip

# nerfacto builds this metric at once, which downloads weights that PSNR does not need.
torchmetrics.image.lpip.LearnedPerceptualImagePatchSimilarity = lambda **_: torch.nn.Identity()


def trained(folder, seconds):
    """The pipeline, and how many steps it took."""
    from nerfstudio.configs.method_configs import method_configs
    from nerfstudio.data.datamanagers.base_datamanager import VanillaDataManagerConfig
    from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
    from nerfstudio.engine.callbacks import TrainingCallbackAttributes, TrainingCallbackLocation
    from nerfstudio.engine.optimizers import Optimizers

    config = method_configs["nerfacto"]
    config.pipeline.model.implementation = "torch"
    config.pipeline.datamanager = VanillaDataManagerConfig(
        dataparser=NerfstudioDataParserConfig(data=folder, downscale_factor=1),
        train_num_rays_per_batch=1024,
    )
    pipeline = config.pipeline.setup(device="cpu", test_mode="test")
    optimizers = Optimizers(config.optimizers, pipeline.get_param_groups())
    callbacks = pipeline.get_training_callbacks(
        TrainingCallbackAttributes(optimizers, None, pipeline, None)
    )
    pipeline.train()
    start, step = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        for callback in callbacks:
            callback.run_callback_at_location(step, TrainingCallbackLocation.BEFORE_TRAIN_ITERATION)
        optimizers.zero_grad_all()
        sum(pipeline.get_train_loss_dict(step)[1].values()).backward()
        optimizers.optimizer_step_all()
        optimizers.scheduler_step_all(step)
        for callback in callbacks:
            callback.run_callback_at_location(step, TrainingCallbackLocation.AFTER_TRAIN_ITERATION)
        step += 1
    return pipeline, step


def main(folder, seconds):
    from nerfstudio.cameras.cameras import Cameras

    pipeline, step = trained(folder, seconds)
    pipeline.eval()
    test = pipeline.datamanager.eval_dataset
    first = test.cameras[0]
    focal = float(first.fx) * 224 / float(first.width)
    small = Cameras(first.camera_to_worlds[None], focal, focal, 112.0, 112.0, 224, 224)
    start = time.perf_counter()
    pipeline.model.get_outputs_for_camera(small)
    view_seconds = time.perf_counter() - start

    # A whole photo takes over a minute, so PSNR is taken on every 4th pixel of every 4th row.
    scores = []
    for i in range(len(test) if step else 0):
        rays = test.cameras.generate_rays(i, keep_shape=True)[2::4, 2::4]
        picture = pipeline.model.get_outputs_for_camera_ray_bundle(rays)["rgb"]
        error = ((picture - test[i]["image"][2::4, 2::4]) ** 2).mean()
        scores.append(float(-10 * torch.log10(error)))
    psnr = sum(scores) / len(scores) if scores else None
    print(json.dumps({"steps": step, "psnr": psnr, "view_seconds": view_seconds}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
