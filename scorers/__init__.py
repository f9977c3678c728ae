"""Criteria: views in, one number each out, higher is better."""

from scene_search.protocols.scorer import Function, Sum
from scorers.blend import Blend
from scorers.geometry import Distance, Hidden, Visible
from scorers.matching.criteria import Match, MatchDepth
from scorers.models.network import Network
from scorers.names import by_name, combine
from scorers.require import Require
from scorers.text import Text
from scorers.things.finding import find
from scorers.things.presence import Count, Exclude, Include
from scorers.things.scorer import Object
from scorers.visual.criteria import Composition, Quality, Saliency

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
