"""Finding a user's own object by name."""

import importlib
from operator import attrgetter
from typing import Any

from scene_search.support.errors import InputError


def load_attribute(spec: str) -> Any:
    """Import and return the object that `spec` names as `module:attribute`, or raise InputError."""
    module, _, attribute = spec.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")):
        raise InputError(f"{spec!r} is neither a built-in name nor a module:attribute")
    try:
        loaded = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"cannot load {spec}: {error}") from error
    try:
        return attrgetter(attribute)(loaded)
    except AttributeError as error:
        raise InputError(f"cannot load {spec}: {error}") from error
