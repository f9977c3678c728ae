"""Arrays that are slow to make, kept in the user's cache folder."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from scene_search.cameras import Array
from scene_search.files import atomic, cache_folder


def cached(key: str, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """What `make` gave for this key before, or gives now. A cache that fails only costs time."""
    path = cache_folder() / "features" / f"{key}.safetensors"
    with contextlib.suppress(OSError, SafetensorError):
        return load_file(path)
    arrays = make()
    with contextlib.suppress(OSError, SafetensorError), atomic(path) as temporary:
        save_file(arrays, temporary)
    return arrays
