"""Arrays that are slow to make, kept in the cache."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from scene_search.geometry.cameras import Array
from scene_search.io.files import atomic


def cached(folder: Path, key: str, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """Read some named arrays from the cache, or make them and keep them there.

    Args:
        folder: a cache entry that the caller holds.
        key: names the arrays within it.
        make: is called if they are absent or damaged.
    """
    path = folder / f"{key}.safetensors"
    with contextlib.suppress(OSError, SafetensorError):
        return load_file(path)
    arrays = make()
    with contextlib.suppress(OSError), atomic(path) as temporary:  # a full disk only costs time
        temporary.write_bytes(save(arrays))
    return arrays
