"""Radiance fields and splats: read a capture, train or load a scene, render it."""

from nerf.capture import Capture
from nerf.keeping import SaveError
from nerf.loading import load, trained
from nerf.reading import read_capture
from nerf.scene import Scene
from nerf.splats import Splats
from nerf.training import Interrupted, train

__all__ = [
    "Capture",
    "Interrupted",
    "SaveError",
    "Scene",
    "Splats",
    "load",
    "read_capture",
    "train",
    "trained",
]
