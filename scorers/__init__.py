"""Criteria: views in, one number each out, higher is better."""

from scene_search.scoring import Function, Sum
from scorers.names import by_name
from scorers.text import Text

__all__ = ["Function", "Sum", "Text", "by_name"]
