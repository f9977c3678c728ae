"""Taking values from a user's JSON, with errors that name the field. A null counts as absent."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scene_search.support.errors import InputError

_KINDS = {list: "a list", dict: "an object", str: "text", int: "a whole number"}


def numbers(
    holder: dict[str, Any], name: str, *shapes: tuple[int, ...], default: Any = None
) -> NDArray[np.float64]:
    """Return a field as an array of finite floats, or raise InputError.

    Args:
        holder: the JSON object.
        name: the field's key.
        shapes: the shapes that it may have. An error mentions the first.
        default: stands in for an absent field. If None, the field is required.
    """
    value = _value_of(holder, name, default)
    try:
        array = np.array(value, float)
    except TypeError, ValueError, OverflowError:
        array = None
    if array is None or array.shape not in shapes or not np.isfinite(array).all():
        sides = "x".join(map(str, shapes[0]))
        expected = f"{sides} finite numbers" if sides else "a finite number"
        raise InputError(f'"{name}" must be {expected}, not {reprlib.repr(value)}')
    return array


def number(holder: dict[str, Any], name: str, default: float | None = None) -> float:
    """Return a field as one finite float, or raise InputError.

    Args:
        holder: the JSON object.
        name: the field's key.
        default: stands in for an absent field. If None, the field is required.
    """
    return float(numbers(holder, name, (), default=default))


def typed(holder: dict[str, Any], name: str, kind: type, default: Any = None) -> Any:
    """Return a field that has a given type, or raise InputError.

    Args:
        holder: the JSON object.
        name: the field's key.
        kind: list, dict, str or int.
        default: stands in for an absent field. If None, the field is required.
    """
    value = _value_of(holder, name, default)
    if not isinstance(value, kind):
        raise InputError(f'"{name}" must be {_KINDS[kind]}, not {reprlib.repr(value)}')
    return value


def objects(values: Any, name: str) -> list[dict[str, Any]]:
    """Return a file's list of cameras, or raise InputError unless it is one or more objects.

    Args:
        values: what the file holds there.
        name: what the error calls the list.
    """
    if not (values and isinstance(values, list) and all(isinstance(v, dict) for v in values)):
        raise InputError(f"it has no {name} list with an object for each camera")
    return values


def _value_of(holder: dict[str, Any], name: str, default: Any) -> Any:
    if holder.get(name) is not None:
        return holder[name]
    if default is None:
        raise InputError(f'"{name}" is missing')
    return default
