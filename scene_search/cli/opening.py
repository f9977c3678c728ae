"""What several commands do with their arguments."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import nerf
from nerf.capture import is_capture
from scene_search import Cameras, OpenScene
from scene_search.support.errors import blame


def check_exists(path: Path) -> None:
    """Raise InputError, with the system's reason, if there is nothing at `path`."""
    with blame(str(path)):
        path.stat()


def without_none(options: dict[str, Any]) -> dict[str, Any]:
    """Return those of `options` that were given, so that the rest get the API's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def posed(path: Path) -> nerf.Capture:
    """Read the capture at `path`, and say how many photos were posed if it had no poses."""
    capture = nerf.read_capture(path)
    if capture.offered:
        print(f"Posed {len(capture)} of {capture.offered} photos.", file=sys.stderr)
    return capture


def load_scene(path: Path, device: str | None, up: list[int] | None = None) -> OpenScene:
    """Open a command's SCENE argument.

    Args:
        path: a scene file, splats, or a capture, which is trained if the cache does not have it.
        device: where a torch model renders.
        up: for splats.
    """
    if is_capture(path) and not up:
        return OpenScene(nerf.trained(posed(path)))
    return OpenScene(nerf.load(path, device=device, up=up))


def reframed(cameras: Cameras, size: tuple[int, int] | None) -> Cameras:
    """Return `cameras` at another `size`, if one is given, with the same vertical field of view."""
    if size is None:
        return cameras
    scale = size[1] / cameras.size[:, 1:]
    principal = (cameras.principal - cameras.size / 2) * scale + np.divide(size, 2)
    return cameras.replace(size=size, focal=cameras.focal * scale, principal=principal)
