"""Opening a splat file of any format, with the cameras that came with it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nerf.splats.cameras import cameras_beside, read_splat_cameras
from nerf.splats.dot_splat import read_splat
from nerf.splats.gaussians import Gaussians
from nerf.splats.ply import read_ply
from nerf.splats.scene import Splats
from nerf.splats.spz import read_spz
from scene_search.geometry.cameras import Cameras
from scene_search.support.errors import InputError, blame

_READERS: dict[str, Callable[[Path], Gaussians]] = {
    ".ply": read_ply,
    ".splat": read_splat,
    ".spz": read_spz,
}
SUFFIXES = tuple(_READERS)


def read_gaussians(path: Path) -> Gaussians:
    """Read the file at `path`, in the format that its suffix names. That is one of SUFFIXES."""
    with blame(str(path)), np.errstate(all="ignore"):
        return _READERS[path.suffix.lower()](path)


def load_splats(path: Path, cameras: str | Path | Cameras | None, up: ArrayLike | None) -> Splats:
    """Open a splat file as a scene.

    Args:
        path: the file.
        cameras: those of the photos, or a file of them. If None, any that lie beside the file.
        up: (3,) the world's up. If None, `Splats` works it out.
    """
    gaussians = read_gaussians(path)
    maybe_turned = False
    if cameras is None:
        cameras = cameras_beside(path)
        maybe_turned = path.suffix.lower() == ".spz"
    elif isinstance(cameras, str | Path):
        cameras = read_splat_cameras(Path(cameras).expanduser())
    try:
        with np.errstate(all="ignore"):
            scene = Splats(gaussians, cameras, up, maybe_turned=maybe_turned)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    scene.name = path.name
    return scene
