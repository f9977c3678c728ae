"""Scorers by name, as the command line gives them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from scene_search.protocols.scorer import Criterion, as_scorer
from scene_search.support.errors import InputError
from scene_search.support.plugins import load_attribute
from scorers.combining import Blend, Require
from scorers.geometry import Distance, Hidden, Visible
from scorers.matching.criteria import Match, MatchDepth
from scorers.text import Text
from scorers.things.presence import Count, Exclude, Include
from scorers.things.scorer import Object
from scorers.visual.criteria import Composition, Quality, Saliency

_VISUAL = {kind.__name__.lower(): kind for kind in (Saliency, Quality, Composition)}
_PROMPTED = {kind.__name__.lower(): kind for kind in (Text, Object, Include, Exclude, Count)}
_FILES = {"match": Match, "depth": MatchDepth}
_POINTS = {"visible": Visible, "hidden": Hidden}
NAMES = (*_VISUAL, *_PROMPTED, *_FILES, "distance", *_POINTS)

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def by_name(spec: str, *, device: str | None = None) -> Criterion:
    """The scorer for a name with its argument, such as `text:a mug`, or for `module:attribute`.

    The attribute is a scorer, a function of one image, or a class that takes no arguments.
    """
    name, colon, argument = spec.partition(":")
    if name in _VISUAL:
        return _VISUAL[name](argument or None, device=device)
    if name in _PROMPTED:
        return _PROMPTED[name](argument, device=device)
    if name in _FILES and argument:
        return _FILES[name](argument)
    if name == "distance" and re.fullmatch(_NUMBER, argument):
        return Distance(float(argument))
    if name in _POINTS and re.fullmatch(", ?".join([_NUMBER] * 3), argument):
        return _POINTS[name]([float(value) for value in argument.split(",")])
    if name in NAMES:
        wanted = "FILE" if name in _FILES else "X,Y,Z" if name in _POINTS else "NUMBER"
        raise InputError(f"cannot read the scorer {spec!r}; write {name}:{wanted}")
    if not colon:
        raise InputError(f"unknown scorer {spec!r}; use {', '.join(NAMES)} or module:attribute")
    found = load_attribute(spec)
    if not callable(found):
        raise InputError(f"{spec} is not a function or a scorer")
    return as_scorer(found() if isinstance(found, type) else found)


def without_folders(spec: str) -> str:
    """A spec as a result records it: any file by its name alone, since results get shared."""
    start, colon, argument = spec.partition(":")
    names_file = start.rpartition("*")[2].strip() in (*_VISUAL, *_FILES)
    return start + colon + (PureWindowsPath(argument).name if names_file else argument)


def combine(
    wanted: Sequence[str],
    unwanted: Sequence[str] = (),
    required: Sequence[str] = (),
    *,
    device: str | None = None,
) -> Criterion:
    """One scorer from specs. `2*quality` weighs a part, and `quality>=0.6` bounds a requirement."""
    parts = []
    for sign, spec in [(1, spec) for spec in wanted] + [(-1, spec) for spec in unwanted]:
        weighed = re.match(rf"\s*({_NUMBER})\s*\*\s*", spec)
        part = by_name(spec[weighed.end() if weighed else 0 :], device=device)
        weight = sign * (float(weighed[1]) if weighed else 1)
        parts.append(part if weight == 1 else weight * part)
    if not parts:
        raise InputError("give a scorer to maximise or to minimise")
    total = Blend(*parts) if parts[1:] else parts[0]
    for spec in required:
        bounds = {}
        while bound := re.search(rf"\s*([<>])=\s*({_NUMBER})\s*$", spec):
            bounds[bound[1]], spec = float(bound[2]), spec[: bound.start()]
        total += Require(by_name(spec, device=device), bounds.get(">"), bounds.get("<"))
    return total
