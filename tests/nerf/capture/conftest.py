import json

import numpy as np
import pytest
from PIL import Image

import nerf


@pytest.fixture
def save():
    """Gives a function that writes pixels to an image file, making its folder."""

    def write(path, pixels, **options):
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(np.asarray(pixels)).save(path, **options)

    return write


@pytest.fixture
def grey():
    """Gives a function that makes plain grey pixels."""
    return lambda level=100, size=(8, 4): np.full((size[1], size[0], 3), level, np.uint8)


@pytest.fixture
def describe():
    """Gives a function that writes a folder's `transforms.json`, and reads the capture."""

    def write_and_read(folder, frames, name="transforms.json", **top):
        frames = [{"file_path": f} if isinstance(f, str) else f for f in frames]
        frames = [{"transform_matrix": np.eye(4).tolist()} | frame for frame in frames]
        (folder / name).write_text(json.dumps({"camera_angle_x": 1, "frames": frames} | top))
        return nerf.read_capture(folder)

    return write_and_read
