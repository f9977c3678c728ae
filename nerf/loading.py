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
from nerf.planning import training_digest
from nerf.reading import read_capture
from nerf.scene import Scene, read_scene
from nerf.splats import SUFFIXES, load_splats
from nerf.training import Interrupted, train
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
        path: the file.
        device: where a torch model renders. Everything else renders on the CPU.
        model: a new instance of your own module, if the scene was trained with one.
        cameras: for splats, the photos' cameras, or a `cameras.json` or `transforms.json`.
        up: for splats, (3,) the world's up.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() in SUFFIXES:
        return load_splats(path, cameras, up)
    if cameras is not None or up is not None:
        raise InputError("only splats take cameras and up; a trained scene has its own")
    if is_capture(path):
        raise InputError(f"{path} is not a scene file; if it is a capture, use nerf.trained")
    return read_scene(path, device, model)


def trained(capture: str | Path | Capture, *, progress: bool | None = None) -> Scene:
    """Return a capture's scene at the default settings. It is trained once, and kept in the cache.

    If the training is stopped or killed, the next call goes on from there.

    Args:
        capture: a Capture, or a path that `read_capture` takes.
        progress: show bars on standard error; by default, when that is a terminal.
    """
    scene, _ = trained_with_file(capture, progress)
    return scene


def trained_with_file(
    capture: str | Path | Capture, progress: bool | None
) -> tuple[Scene, Path | None]:
    """Return `trained` of the same arguments, and its file, unless none could be written."""
    if not isinstance(capture, Capture):
        capture = read_capture(capture, progress=progress)
    with entry("scenes", training_digest(capture), capture.sources()) as folder:
        path = folder / "trained.scene"
        with suppress(InputError):  # if it is absent or damaged, it is made again
            if not storage.read_info(path)["interrupted"]:
                return read_scene(path), path
        try:
            return train(capture, out=path, overwrite=True, progress=progress), path
        except SaveError as error:
            warnings.warn(f"the trained scene is not kept: {error}", stacklevel=3)
            if error.scene.info["interrupted"]:
                raise Interrupted(error.scene) from error
            return error.scene, None
