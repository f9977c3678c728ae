"""A generated scene with an exact renderer: the demo's world, and ground truth for tests."""

from scene_search.synthetic.fair import Fair, portrait
from scene_search.synthetic.square import Thing

__all__ = ["Fair", "Thing", "portrait"]
