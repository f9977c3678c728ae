"""The published models, and any other torch module, under one volume renderer and trainer."""

from nerf.neural.classic import Classic
from nerf.neural.ngp import NGP

__all__ = ["NGP", "Classic"]
