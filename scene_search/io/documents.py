"""Reading JSON files, and making data fit to be written as one."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from scene_search.support.errors import InputError, blame

FORMAT_VERSION = 1  # of results, logs, tours and benches

_MAX_FILE_BYTES = 200_000_000  # chosen by hand
# A JSON string, which is kept, or a comment, which instant-ngp allows.
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def read_json(path: Path) -> Any:
    """Read the JSON file at `path`, which may have comments, or raise InputError."""
    with blame(str(path)):
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"larger than the limit of {_MAX_FILE_BYTES // 10**6} MB")
        text = path.read_text(encoding="utf-8-sig")
        return json.loads(_COMMENT.sub(r"\1", text))


def json_data(value: Any) -> Any:
    """Return `value` as strict JSON holds it: plain numbers, with None for NaN and infinity.

    A Path keeps only its name, since results get shared and folders name people.
    """
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_data(item) for item in value]
    if isinstance(value, Path):
        return value.name
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
