"""Photos on disk with their poses, and a reader for each format that states poses."""

from nerf.capture.capture import Capture
from nerf.capture.folders import is_capture
from nerf.capture.photo import Photo

__all__ = ["Capture", "Photo", "is_capture"]
