"""A splat file as a scene."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nerf.capture.capture import check_count
from nerf.splats.gaussians import Gaussians
from nerf.splats.packed import read_splat, read_spz
from nerf.splats.ply import read_ply
from nerf.splats.raster import Rasteriser
from nerf.splats.viewpoints import find_up, viewpoints
from scene_search.cameras import Array, Cameras, spread_out, unit
from scene_search.errors import InputError, blame
from scene_search.recipes import fingerprint
from scene_search.transforms import MAX_FILE_BYTES, read_cameras, rigid
from scene_search.up import estimate_up
from scene_search.views import Views, check_size
from scene_search.worlds import moved

_READERS: dict[str, Callable[[Path], Gaussians]] = {
    ".ply": read_ply,
    ".splat": read_splat,
    ".spz": read_spz,
}
SUFFIXES = tuple(_READERS)
_LONGEST = 1600  # Inria's trainer shrinks photos to this


class Splats:
    """A renderer of Gaussians, in their own world.

    Args:
        cameras: those of the photos. By default, views from around the Gaussians or among them.
        up: by default as the cameras are held, as the file states, or as the Gaussians suggest.

    Attributes:
        background: (3,) the colour behind them.
        name, id: of the file that they were loaded from.
    """

    name: str | None = None
    id: str | None = None

    def __init__(
        self, gaussians: Gaussians, cameras: Cameras | None = None, up: ArrayLike | None = None
    ) -> None:
        sound = gaussians.sound()
        if sound.mean() < 0.99:  # trainers do leave a few
            raise InputError(f"{(~sound).sum():,} of its {len(sound):,} Gaussians are not finite")
        if not len(chosen := np.flatnonzero(sound & (gaussians.opacities > 1 / 255))):
            raise InputError("all its Gaussians are transparent")
        self._rasteriser, self.background = Rasteriser(gaussians, chosen), np.ones(3)
        if cameras is not None:
            cameras = cameras.replace(distortion=0, fisheye=False)
            few = cameras[spread_out(cameras, 8)].resized((16, 16))
            if self._rasteriser.render(few, self.background)[2].mean() < 0.01:
                message = (
                    "the cameras see none of the splats, so their world differs; ignoring them"
                )
                warnings.warn(message, stacklevel=2)
                cameras = None
        if up is None:
            up = gaussians.up if cameras is None else estimate_up(cameras)
        elif np.shape(up) != (3,) or not 0 < np.linalg.norm(np.asarray(up, float)) < np.inf:
            raise InputError(f"up must be a direction, such as (0, -1, 0), not {up}")
        self.up: Array = (
            find_up(self._rasteriser, np.array(gaussians.customary_up)) if up is None else unit(up)
        )
        self.cameras = viewpoints(self._rasteriser, self.up) if cameras is None else cameras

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
        cameras = _read_cameras(Path(cameras).expanduser())
    beside = None if cameras is not None else _cameras_beside(path)
    with blame(str(path)), np.errstate(all="ignore"):
        if beside is not None and path.suffix.lower() == ".spz":
            # They are the PLY's cameras, and most writers of SPZ turn that world over.
            upright = estimate_up(beside) @ Splats(gaussians, None, up).up > 0
            beside = beside if upright else moved(beside, np.diag([1.0, -1, -1, 1]))
        scene = Splats(gaussians, cameras if beside is None else beside, up)
    scene.name, scene.id = (
        path.name,
        fingerprint([len(gaussians), gaussians.colors[::97].tobytes()]),
    )
    return scene


def _cameras_beside(path: Path) -> Cameras | None:
    folder = path.absolute().parent
    trainer = folder.parent.parent if folder.parent.name == "point_cloud" else folder
    for file in (place / "cameras.json" for place in dict.fromkeys([folder, trainer])):
        try:
            if file.is_file():
                return _read_cameras(file)
        except InputError as error:
            warnings.warn(f"ignoring {error}", stacklevel=2)
    return None


def _read_cameras(path: Path) -> Cameras:
    """Inria's `cameras.json`, or a `transforms.json`."""
    with blame(str(path)):
        small = path.stat().st_size <= MAX_FILE_BYTES
        text = path.read_text(encoding="utf-8-sig").lstrip() if small else ""
        if text.startswith("["):
            check_count(len(entries := json.loads(text)))
            keys = "rotation", "position", "fx", "fy", "width", "height"
            if not entries or not all(key in entry for entry in entries for key in keys):
                raise InputError(f"it must list cameras, each with {', '.join(keys)}")
            turns, places, *lens = (np.array([e[key] for e in entries], float) for key in keys)
            poses = [
                rigid(np.column_stack([r * (1, -1, -1), p]))
                for r, p in zip(turns, places, strict=True)
            ]
            cameras = Cameras(poses, np.transpose(lens[:2]), np.transpose(lens[2:]))
            return cameras.resized(np.round(cameras.size * min(_LONGEST / cameras.size.max(), 1)))
    return read_cameras(path)
