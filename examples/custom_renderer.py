"""A renderer of your own: any object with `render`. With `cameras` too, it is a scene."""

import numpy as np

from scene_search import Cameras, Views, search


class Lamp:
    """A patch of light on the floor, z = 0."""

    cameras = Cameras.look_at(
        [(4, 0, 2), (0, 4, 3), (-4, 0, 1), (0, -4, 2)], (0, 0, 0), size=(32, 32)
    )

    def render(self, cameras):
        rays, origins = cameras.rays(), cameras.positions[:, None, None]  # (N, H, W, 3)
        depth = origins[..., 2] / np.maximum(-rays[..., 2], 1e-9)
        light = np.exp(-np.square(origins + depth[..., None] * rays - (1, 1, 0)).sum(axis=-1))
        return Views(cameras, light[..., None] * (1, 0.9, 0.6), depth)


if __name__ == "__main__":
    result = search(Lamp(), np.mean)
    print(result.summary(), "Stand at", result.cameras.positions[0].round(2))
