"""Taking values from a user's JSON, with errors that name the field."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scene_search.support.errors import InputError

_KINDS = {list: "a list", dict: "an object", str: "text", int: "a whole number"}


def numbers(
    holder: dict[str, Any], name: str, *shapes: tuple[int, ...], default: Any = None
) -> NDArray[np.float64]:
    """A field as an array of finite floats, with one of `shapes`."""
    value = _present(holder, name, default)
    try:
        array = np.array(value, float)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    if array.shape not in shapes or not np.isfinite(array).all():
        sides = "x".join(map(str, shapes[0]))
        wanted = f"{sides} finite numbers" if sides else "a finite number"
        raise InputError(f'"{name}" must be {wanted}, not {reprlib.repr(value)}')
    return array


def number(holder: dict[str, Any], name: str, default: float | None = None) -> float:
    """A field as one finite float."""
    return float(numbers(holder, name, (), default=default))


def typed(holder: dict[str, Any], name: str, kind: type, default: Any = None) -> Any:
    """A field that is a list, a dict, a str or an int."""
    if not isinstance(value := _present(holder, name, default), kind):
        raise InputError(f'"{name}" must be {_KINDS[kind]}, not {reprlib.repr(value)}')
    return value


def objects(values: Any, name: str) -> list[dict[str, Any]]:
    """`values`, if they are a list with an object for each camera."""
    if not (values and isinstance(values, list) and all(isinstance(v, dict) for v in values)):
        raise InputError(f"it has no {name} list with an object for each camera")
    return values


def _present(holder: dict[str, Any], name: str, default: Any) -> Any:
    """A null counts as absent."""
    value = default if holder.get(name) is None else holder[name]
    if value is None:
        raise InputError(f'"{name}" is missing')
    return value
