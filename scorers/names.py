"""Scorers by name, as the command line gives them."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from scene_search.protocols.scorer import Criterion, as_criterion
from scene_search.support.errors import InputError
from scene_search.support.plugins import load_attribute
from scorers.blend import Blend
from scorers.geometry import Distance, Hidden, Visible
from scorers.matching.criteria import Match, MatchDepth
from scorers.require import Require
from scorers.text import Text
from scorers.things.presence import Count, Exclude, Include
from scorers.things.scorer import Object
from scorers.visual.criteria import Composition, Quality, Saliency

# By what follows the colon: an optional network's file, a prompt, a file, or a point.
_VISUAL = {kind.__name__.lower(): kind for kind in (Saliency, Quality, Composition)}
_PROMPTED = {kind.__name__.lower(): kind for kind in (Text, Object, Include, Exclude, Count)}
_FILES = {"match": Match, "depth": MatchDepth}
_POINTS = {"visible": Visible, "hidden": Hidden}
_NAMES = (*_VISUAL, *_PROMPTED, *_FILES, "distance", *_POINTS)

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_POINT = ", ?".join([_NUMBER] * 3)
_WEIGHT = re.compile(rf"\s*({_NUMBER})\s*\*\s*")
_BOUND = re.compile(rf"\s*([<>])=\s*({_NUMBER})\s*$")


def by_name(spec: str, *, device: str | None = None) -> Criterion:
    """Make the scorer that some text names.

    Args:
        spec: a name with its argument, such as `text:a mug`, or `module:attribute`. The attribute
            is a scorer, a function of one image, or a class that takes no arguments.
        device: where any model runs.
    """
    name, colon, argument = spec.partition(":")
    if name in _VISUAL:
        return _VISUAL[name](argument or None, device=device)
    if name in _PROMPTED:
        return _PROMPTED[name](argument, device=device)
    if name in _FILES:
        _check_argument(spec, ".+", "FILE")
        return _FILES[name](argument)
    if name == "distance":
        _check_argument(spec, _NUMBER, "NUMBER")
        return Distance(float(argument))
    if name in _POINTS:
        _check_argument(spec, _POINT, "X,Y,Z")
        return _POINTS[name]([float(value) for value in argument.split(",")])
    if not colon:
        raise InputError(f"unknown scorer {spec!r}; use {', '.join(_NAMES)} or module:attribute")
    attribute = load_attribute(spec)
    if not callable(attribute):
        raise InputError(f"{spec} must be a function or a scorer, not {type(attribute).__name__}")
    return as_criterion(attribute() if isinstance(attribute, type) else attribute)


def combine(
    wanted: Sequence[str],
    unwanted: Sequence[str] = (),
    required: Sequence[str] = (),
    *,
    device: str | None = None,
) -> Criterion:
    """Make one scorer from several specs, as `by_name` takes them.

    Args:
        wanted: to maximise. `2*quality` weighs one, and several make a Blend.
        unwanted: to minimise, likewise.
        required: hard constraints. `quality>=0.6` bounds one.
        device: where any models run.
    """
    parts = [_weighted(spec, 1, device) for spec in wanted]
    parts += [_weighted(spec, -1, device) for spec in unwanted]
    if not parts:
        raise InputError("give a scorer to maximise or to minimise")
    total = Blend(*parts) if len(parts) > 1 else parts[0]
    for spec in required:
        total += _requirement(spec, device)
    return total


def without_folders(spec: str) -> str:
    """Return a `spec` with any file reduced to its name, since results get shared."""
    start, colon, argument = spec.partition(":")
    name = start.rpartition("*")[2].strip()
    if name in _VISUAL or name in _FILES:
        argument = PureWindowsPath(argument).name  # which knows both kinds of slash
    return start + colon + argument


def _check_argument(spec: str, pattern: str, form: str) -> None:
    name, _, argument = spec.partition(":")
    if not re.fullmatch(pattern, argument, re.DOTALL):
        raise InputError(f"cannot read the scorer {spec!r}; write {name}:{form}")


def _weighted(spec: str, sign: int, device: str | None) -> Criterion:
    weight: float = sign
    if stated := _WEIGHT.match(spec):
        weight *= float(stated[1])
        spec = spec[stated.end() :]
    scorer = by_name(spec, device=device)
    return scorer if weight == 1 else weight * scorer


def _requirement(spec: str, device: str | None) -> Require:
    bounds = {}
    while bound := _BOUND.search(spec):
        bounds[bound[1]] = float(bound[2])
        spec = spec[: bound.start()]
    return Require(by_name(spec, device=device), bounds.get(">"), bounds.get("<"))
