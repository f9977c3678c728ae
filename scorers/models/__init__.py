"""Pretrained networks, each loaded once and shared by the scorers that use it."""

from pathlib import Path


def model_name(name: str) -> str:
    """A hub name as it is. Of a folder, only its own name, since results get shared."""
    folder = Path(name).expanduser()
    return folder.resolve().name if folder.is_dir() else name
