"""What the JSON that this project writes has in common."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

FORMAT_VERSION = 1  # of results, logs, tours and benches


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
