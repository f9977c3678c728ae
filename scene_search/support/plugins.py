"""Finding a user's own object by name."""

import importlib
from functools import reduce
from typing import Any

from scene_search.support.errors import InputError


def load_attribute(spec: str) -> Any:
    """The object that `module:attribute` names."""
    module, _, attribute = spec.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")):
        raise InputError(f"{spec!r} is neither a built-in name nor a module:attribute")
    try:
        loaded = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"cannot load {spec}: {error}") from error
    try:
        return reduce(getattr, attribute.split("."), loaded)
    except AttributeError as error:
        raise InputError(f"cannot load {spec}: {error}") from error
