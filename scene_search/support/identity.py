"""Telling whether kept work is the work that is wanted now.

Data is named by `digest`, and so is this project's own code, through `code_of`. A user's code can
depend on anything at all, so it is never hashed: `replay` repeats a little of what it did.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

LENGTH = 32  # of a digest, in hexadecimal digits


def digest(*parts: Any) -> str:
    """A name for plain data: numbers, text, bytes, arrays, and lists and dicts of those.

    A Path stands for that file as it is now: its place, size and time of change.
    """
    total = hashlib.sha256()
    for piece in _pieces(parts):
        total.update(piece)
    return total.hexdigest()[:LENGTH]


def _pieces(part: Any) -> Iterator[bytes | memoryview]:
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
    """A digest of the source of some of this project's packages, which must be imported."""
    folders = [Path(sys.modules[package].__path__[0]) for package in packages]
    return digest([file.read_bytes() for each in folders for file in sorted(each.rglob("*.py"))])


def other_scene(kept: object, now: str | None) -> bool:
    """Whether a stored scene id rules out a scene. One that is no digest says nothing."""
    return isinstance(kept, str) and len(kept) == LENGTH and now not in (None, kept)
