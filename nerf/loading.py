"""From a path to something that can be searched."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from nerf import storage
from nerf.capture import Capture, is_capture, read_capture
from nerf.scene import Scene
from nerf.splats import SUFFIXES, load_splats
from nerf.training import train
from scene_search.cameras import Cameras
from scene_search.errors import InputError
from scene_search.files import cache_folder, uninterrupted
from scene_search.recipes import fingerprint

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

    Ctrl-C keeps the training so far, and the next call goes on from there.
    """
    posed = capture if isinstance(capture, Capture) else read_capture(capture, progress=progress)
    return storage.read(trained_file(posed, progress), None, None)


def trained_file(posed: Capture, progress: bool | None) -> Path:
    files = [(p.path, p.mask, p.exclusion) for p in posed.photos]
    content = [[file.resolve() for file in each if file] for each in files]
    content += [[photo.transparent for photo in posed.photos], posed.held_out.tolist()]
    arrays = *posed.cameras.arrays().values(), *vars(posed.worlds).values()
    key = fingerprint([storage.FORMAT_VERSION, content, [array.tobytes() for array in arrays]])
    path = cache_folder() / "scenes" / f"{key}.scene"
    scene = storage.read(path, None, None) if path.exists() else None
    if scene is None or scene.info["interrupted"]:
        scene = train(posed, resume=scene, progress=progress)
        with uninterrupted():
            scene.save(path, overwrite=True)
        if scene.info["interrupted"]:
            raise KeyboardInterrupt
    return path
