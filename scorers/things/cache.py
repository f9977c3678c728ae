"""Arrays that are slow to make, kept in the cache."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from scene_search.geometry.cameras import Array
from scene_search.io.files import atomic


def cached(folder: Path, key: str, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """What `make` gave for this key of a cache entry before, or gives now."""
    path = folder / f"{key}.safetensors"
    with contextlib.suppress(OSError, SafetensorError):
        return load_file(path)
    arrays = make()
    with contextlib.suppress(OSError), atomic(path) as temporary:  # a full disk only costs time
        temporary.write_bytes(save(arrays))
    return arrays
