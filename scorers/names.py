"""Scorers by name, as the command line gives them."""

from scene_search.errors import InputError
from scene_search.plugins import load_attribute
from scene_search.scoring import Criterion, as_scorer
from scorers.text import Text


def by_name(spec: str, *, device: str | None = None) -> Criterion:
    """The scorer for `text:PROMPT`, or a user's `module:attribute`.

    The attribute is a scorer, a function of one image, or a class that takes no arguments.
    """
    name, colon, argument = spec.partition(":")
    if name == "text":
        return Text(argument, device=device)
    if not colon:
        raise InputError(f"unknown scorer {spec!r}; use text:PROMPT or module:attribute")
    found = load_attribute(spec)
    if not callable(found):
        raise InputError(f"{spec} is not a function or a scorer")
    return as_scorer(found() if isinstance(found, type) else found)
