"""What several commands do with their arguments."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import nerf
from nerf.capture import is_capture
from scene_search import Cameras


def posed(path: Path) -> nerf.Capture:
    capture = nerf.read_capture(path)
    if capture.offered:
        print(f"Posed {len(capture)} of {capture.offered} photos.", file=sys.stderr)
    return capture


def open_scene(path: Path, device: str | None, up: list[int] | None = None) -> Any:
    """A scene file, splats, or a capture, which is trained if the cache does not have it."""
    if is_capture(path) and not up:
        return nerf.trained(posed(path))
    return nerf.load(path, device=device, up=up)


def reframed(cameras: Cameras, size: tuple[int, int] | None) -> Cameras:
    """At another size, with the same vertical field of view."""
    if size is None:
        return cameras
    scale = size[1] / cameras.size[:, 1:]
    centre = (cameras.principal - cameras.size / 2) * scale + (size[0] / 2, size[1] / 2)
    return cameras.replace(size=size, focal=cameras.focal * scale, principal=centre)
