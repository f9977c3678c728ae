"""Calling a user's function as a scorer: what to give it, and how to read what it returns."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.protocols.views import Views


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return a `function`'s parameters, even if it imports their types only for a type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def takes_batch(function: Callable[[Any], Any]) -> bool:
    """Tell whether a `function` wants Views, and not one image at a time.

    One whose first parameter is named `views` or annotated `Views` does, and one that names it
    `image` or `img` does not. Otherwise functions get each image, and objects the batch.
    """
    try:
        first = next(iter(parameters_of(getattr(function, "forward", function)).values()))
    except ValueError, StopIteration:  # some built-in functions have no signature
        pass
    else:
        if first.name == "views" or "Views" in str(first.annotation):
            return True
        if first.name in ("image", "img"):
            return False
    return not (inspect.isroutine(function) or isinstance(function, partial))


def qualified_name(function: Callable[[Any], Any]) -> str:
    """Return `module:name` for a `function`, or for the class of a callable object."""
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"


def call_on_images(function: Callable[[Array], Any], views: Views) -> list[Any]:
    """Call a `function` on a copy of each image of `views`, which it is free to draw on."""
    return [_plain(function(image.copy())) for image in views.color]


def as_scores(values: Any, name: str, count: int) -> Array:
    """Check what a scorer returned, and make it an array (N,) of floats.

    Args:
        values: numbers, an array or a tensor.
        name: the scorer's, for the error.
        count: how many views it was given.
    """
    scores = np.asarray(_plain(values), float)
    if scores.size != count:
        raise ValueError(
            f"scorer {name} gave shape {scores.shape} for {count} views; "
            "it must give one number for each"
        )
    return scores.reshape(count)


def _plain(value: Any) -> Any:
    """Arrays and tensors, on any device, as Python numbers."""
    if value is None:
        raise ValueError("a scorer returned None; it must return a number, or NaN for a failure")
    return value.tolist() if hasattr(value, "tolist") else value
