"""A splat file as a scene."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nerf.splats.cameras import cameras_beside, opacity_seen, read_splat_cameras, turned_for_spz
from nerf.splats.gaussians import Gaussians
from nerf.splats.packed import read_splat, read_spz
from nerf.splats.ply import read_ply
from nerf.splats.raster import Rasteriser
from nerf.splats.viewpoints import find_up, viewpoints
from scene_search.geometry.cameras import Array, Cameras, check_size, unit
from scene_search.geometry.up import estimate_up
from scene_search.geometry.worlds import Worlds
from scene_search.protocols.views import Views
from scene_search.support.errors import InputError, blame

_READERS: dict[str, Callable[[Path], Gaussians]] = {
    ".ply": read_ply,
    ".splat": read_splat,
    ".spz": read_spz,
}
SUFFIXES = tuple(_READERS)


class Splats:
    """A renderer of Gaussians, in their own world.

    Args:
        cameras: those of the photos. By default, views from around the Gaussians or among them.
        up: by default as the cameras are held, as the file states, or as the Gaussians suggest.
        maybe_turned: the cameras are those of the PLY that an SPZ was made from.

    Attributes:
        background: (3,) the colour behind them.
        worlds: where other tools put this world. The file's is taken to be nerfstudio's.
        notes: what was assumed in opening them, for results to repeat.
        name: that of the file that they were loaded from.
    """

    name: str | None = None
    worlds = Worlds()

    def __init__(
        self,
        gaussians: Gaussians,
        cameras: Cameras | None = None,
        up: ArrayLike | None = None,
        *,
        maybe_turned: bool = False,
    ) -> None:
        sound = gaussians.sound()
        if sound.mean() < 0.99:  # trainers do leave a few
            raise InputError(f"{(~sound).sum():,} of its {len(sound):,} Gaussians are not finite")
        if not len(chosen := np.flatnonzero(sound & (gaussians.opacities > 1 / 255))):
            raise InputError("all its Gaussians are transparent")
        self._rasteriser, self.background = Rasteriser(gaussians, chosen), np.ones(3)
        if up is not None and not (np.shape(up) == (3,) and 0 < np.linalg.norm(up) < np.inf):
            raise InputError(f"up must be a direction, such as (0, -1, 0), not {up}")
        self.notes, stated = list[str](), gaussians.up if up is None else unit(up)
        if cameras is not None:
            cameras = self._checked(cameras, stated, maybe_turned)
        if cameras is not None and up is None:
            self.up: Array = estimate_up(cameras)
        elif stated is not None:
            self.up = stated
        else:
            self.up = find_up(self._rasteriser)
            shown = ", ".join(f"{value:g}" for value in self.up.round(2) + 0)
            self.notes.append(f"Up was guessed to be ({shown}). If that is wrong, state it.")
        self.cameras = viewpoints(self._rasteriser, self.up) if cameras is None else cameras

    def _checked(self, cameras: Cameras, up: Array | None, maybe_turned: bool) -> Cameras | None:
        """The cameras in this world; None if they see none of it."""
        cameras = cameras.replace(distortion=0, fisheye=False)
        if maybe_turned and (turned := turned_for_spz(self._rasteriser, cameras, up)):
            self._warn("The SPZ has other axes than its cameras, so they were turned to match.")
            cameras = turned
        if opacity_seen(self._rasteriser, cameras) < 0.01:
            self._warn("The cameras see none of the splats, so they were ignored.")
            return None
        return cameras

    def _warn(self, note: str) -> None:
        self.notes.append(note)
        warnings.warn(note, stacklevel=4)

    @cached_property
    def id(self) -> str:
        """Names the Gaussians."""
        return self._rasteriser.digest()

    def __repr__(self) -> str:
        return f"<{len(self._rasteriser.rows):,} splats, seen from {self.cameras}>"

    def render(self, cameras: Cameras) -> Views:
        check_size(*cameras.shape[::-1])
        if not cameras.pinhole:
            raise InputError("splats are rendered without lens distortion; remove k1 and the like")
        return Views(cameras, *self._rasteriser.render(cameras, self.background))


def read_gaussians(path: Path) -> Gaussians:
    with blame(str(path)), np.errstate(all="ignore"):
        return _READERS[path.suffix.lower()](path)


def load_splats(path: Path, cameras: str | Path | Cameras | None, up: ArrayLike | None) -> Splats:
    gaussians = read_gaussians(path)
    if isinstance(cameras, str | Path):
        cameras = read_splat_cameras(Path(cameras).expanduser())
    beside = None if cameras is not None else cameras_beside(path)
    maybe_turned = beside is not None and path.suffix.lower() == ".spz"
    try:
        with np.errstate(all="ignore"):
            scene = Splats(gaussians, beside or cameras, up, maybe_turned=maybe_turned)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    scene.name = path.name
    return scene
