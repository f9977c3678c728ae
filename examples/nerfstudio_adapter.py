"""Search a model trained in nerfstudio. Run it in nerfstudio's environment, with this package too.

Usage: python nerfstudio_adapter.py outputs/NAME/nerfacto/RUN/config.yml
"""

import sys
from pathlib import Path

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras as TheirCameras
from nerfstudio.utils.eval_utils import eval_setup

from scene_search import Cameras, Views, search


class Nerfstudio:
    """A trained pipeline as a scene, in nerfstudio's model space."""

    up = np.array([0.0, 0, 1])

    def __init__(self, pipeline):
        self.model, c = pipeline.model.eval(), pipeline.datamanager.train_dataset.cameras.to("cpu")
        lens = (
            torch.cat(pair, 1).numpy() for pair in ((c.fx, c.fy), (c.width, c.height), (c.cx, c.cy))
        )
        self.cameras = Cameras(c.camera_to_worlds.numpy(), *lens)

    def render(self, cameras):
        outputs = [self.model.get_outputs_for_camera(self.convert(camera)) for camera in cameras]
        color, distance, opacity = (
            np.array([each[name].cpu().numpy() for each in outputs])
            for name in ("rgb", "depth", "accumulation")
        )
        depth = distance[..., 0] / np.linalg.norm(
            cameras.rays(), axis=-1
        )  # theirs is along the ray
        return Views(cameras, color, depth, opacity[..., 0])

    @staticmethod
    def convert(camera):
        lens = *camera.focal[0].tolist(), *camera.principal[0].tolist(), *camera.size[0].tolist()
        return TheirCameras(torch.tensor(camera.poses[:, :3], dtype=torch.float32), *lens)


if __name__ == "__main__":
    scene = Nerfstudio(eval_setup(Path(sys.argv[1]))[1])
    print(search(scene, np.std, budget=40, starts=8, size=(48, 32)).summary())
