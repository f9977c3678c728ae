"""Arrays that are slow to make, kept in the user's cache folder."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from scene_search.cameras import Array
from scene_search.files import atomic


def cached(key: str, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """What `make` gave for this key before, or gives now. A cache that fails only costs time."""
    folder = os.environ.get("SCENE_SEARCH_CACHE") or platformdirs.user_cache_dir("scene-search")
    path = Path(folder).expanduser() / f"{key}.safetensors"
    with contextlib.suppress(OSError, SafetensorError):
        return load_file(path)
    arrays = make()
    with contextlib.suppress(OSError, SafetensorError), atomic(path) as temporary:
        save_file(arrays, temporary)
    return arrays
