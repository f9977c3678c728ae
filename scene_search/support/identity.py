"""Digests, which tell whether stored work was made from the same data and code.

Data is named by `digest`, and so is this project's own code, through `code_of`. A user's code can
depend on anything at all, so it is never hashed: `replay` repeats a little of what it did.
"""

import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_LENGTH = 32  # of a digest, in hexadecimal digits


def digest(*parts: Any) -> str:
    """Return a hash of plain data, in hexadecimal. Cache keys and logs rely on its value.

    Args:
        parts: None, numbers, text, bytes, arrays, paths, and lists and dicts of those. A Path
            stands for that file as it is now: its place, size and time of change.
    """
    total = hashlib.sha256()
    for piece in _pieces(parts):
        total.update(piece)
    return total.hexdigest()[:_LENGTH]


def _pieces(part: Any) -> Iterator[bytes | memoryview]:
    """Yield the bytes to hash, with the shapes and lengths that keep different data apart."""
    match part:
        case None | bool() | int() | float() | str() | bytes():
            yield f"{part!r},".encode()
        case np.generic():
            yield from _pieces(part.item())
        case np.ndarray():
            yield f"{part.dtype}{part.shape}".encode()
            yield part.ravel().data
        case Path():
            status = part.stat()
            yield from _pieces(["file", str(part.resolve()), status.st_size, status.st_mtime_ns])
        case dict():
            yield from _pieces(["dict", *sorted(part.items())])
        case list() | tuple():
            yield f"[{len(part)}".encode()
            for item in part:
                yield from _pieces(item)
        case _:
            raise TypeError(f"only plain data has a digest, not {type(part).__name__}")


@cache
def code_of(*packages: str) -> str:
    """Return a digest of the source of the named `packages`, which must have been imported."""
    sources = []
    for package in packages:
        folder = Path(sys.modules[package].__path__[0])
        sources += [file.read_bytes() for file in sorted(folder.rglob("*.py"))]
    return digest(sources)


def is_other_scene(kept: object, now: str | None) -> bool:
    """Return whether a stored scene id is known to be that of another scene.

    Args:
        kept: the id that a file holds. One that is not a digest proves nothing.
        now: the id of the scene at hand. None proves nothing.
    """
    is_digest = isinstance(kept, str) and len(kept) == _LENGTH
    return is_digest and now is not None and now != kept
