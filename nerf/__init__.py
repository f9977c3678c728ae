"""Radiance fields: read a capture, train a scene, render it."""

from nerf.capture import Capture, read_capture
from nerf.scene import Scene
from nerf.storage import load
from nerf.training import train

__all__ = ["Capture", "Scene", "load", "read_capture", "train"]
