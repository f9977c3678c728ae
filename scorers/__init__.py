"""Criteria: views in, one number each out, higher is better."""

from scene_search.scoring import Function, Sum
from scorers.combining import Blend, Require
from scorers.geometry import Distance, Hidden, Visible
from scorers.match import Match, MatchDepth
from scorers.names import by_name, combine
from scorers.network import Network
from scorers.objects.presence import Count, Exclude, Include
from scorers.objects.scorer import Object, find
from scorers.text import Text
from scorers.visual import Composition, Quality, Saliency

__all__ = [
    "Blend",
    "Composition",
    "Count",
    "Distance",
    "Exclude",
    "Function",
    "Hidden",
    "Include",
    "Match",
    "MatchDepth",
    "Network",
    "Object",
    "Quality",
    "Require",
    "Saliency",
    "Sum",
    "Text",
    "Visible",
    "by_name",
    "combine",
    "find",
]
