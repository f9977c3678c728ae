"""From a path to something that can be searched."""

from __future__ import annotations

import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from nerf import storage
from nerf.capture import Capture, is_capture
from nerf.keeping import SaveError
from nerf.reading import read_capture
from nerf.scene import Scene
from nerf.splats import SUFFIXES, load_splats
from nerf.training import Interrupted, train, training_of
from scene_search.geometry.cameras import Cameras
from scene_search.io.cache import entry
from scene_search.support.errors import InputError

if TYPE_CHECKING:
    from torch import nn


def load(
    path: str | Path,
    *,
    device: str | None = None,
    model: nn.Module | None = None,
    cameras: str | Path | Cameras | None = None,
    up: ArrayLike | None = None,
) -> Any:
    """Open a scene file as a Scene, or a `.ply`, `.splat` or `.spz` file as Splats.

    Args:
        device: where a torch model renders. Everything else renders on the CPU.
        model: a new instance of your own module, if the scene was trained with one.
        cameras: for splats, the photos' cameras, or a `cameras.json` or `transforms.json`.
        up: for splats, a direction.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() in SUFFIXES:
        return load_splats(path, cameras, up)
    if cameras is not None or up is not None:
        raise InputError("only splats take cameras and up; a trained scene has its own")
    if is_capture(path):
        raise InputError(f"{path} is not a scene file; if it is a capture, use nerf.trained")
    return storage.read(path, device, model)


def trained(capture: str | Path | Capture, *, progress: bool | None = None) -> Scene:
    """A capture's scene, at the default settings. It is trained once, and kept in the cache.

    If it is stopped or killed, the next call goes on from there.
    """
    return trained_with_file(capture, progress)[0]


def trained_with_file(
    capture: str | Path | Capture, progress: bool | None
) -> tuple[Scene, Path | None]:
    """`trained`, and the file that holds it, unless none could be written."""
    posed = capture if isinstance(capture, Capture) else read_capture(capture, progress=progress)
    with entry("scenes", training_of(posed), posed.sources()) as folder:
        path = folder / "trained.scene"
        with suppress(InputError):  # if it is absent or damaged, it is made again
            if not storage.read_info(path)["interrupted"]:
                return storage.read(path, None, None), path
        try:
            return train(posed, out=path, overwrite=True, progress=progress), path
        except SaveError as error:
            warnings.warn(f"the trained scene is not kept: {error}", stacklevel=3)
            if error.scene.info["interrupted"]:
                raise Interrupted(error.scene) from error
            return error.scene, None
