"""Pretrained networks, each loaded once and shared by the scorers and threads that use it."""

from pathlib import Path


def model_name(name: str) -> str:
    """Return the name under which a result records a model, from its hub name or its folder.

    A folder gives only its last part, since results get shared and paths are private.
    """
    folder = Path(name).expanduser()
    return folder.resolve().name if folder.is_dir() else name
