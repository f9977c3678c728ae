"""Criteria: views in, one number each out, higher is better."""

from scene_search.scoring import Function, Sum
from scorers.names import by_name
from scorers.objects.scorer import Object, find
from scorers.text import Text

__all__ = ["Function", "Object", "Sum", "Text", "by_name", "find"]
