"""Gaussian splats as a scene: read, rendered on the CPU, and given viewpoints if they have none."""

from nerf.splats.gaussians import Gaussians
from nerf.splats.loading import SUFFIXES, load_splats, read_gaussians
from nerf.splats.scene import Splats

__all__ = ["SUFFIXES", "Gaussians", "Splats", "load_splats", "read_gaussians"]
