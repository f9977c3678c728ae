"""The photos' cameras that come with splats: finding, reading and checking them."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np

from nerf.capture.capture import check_count
from nerf.splats.raster import Rasteriser
from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.geometry.up import estimate_up
from scene_search.geometry.worlds import moved
from scene_search.io.transforms import read_cameras, read_json, rigid
from scene_search.support.errors import InputError, blame
from scene_search.support.fields import number, numbers, objects

_LONGEST = 1600  # Inria's trainer shrinks photos to this
_HALF_TURN = np.diag([1.0, -1, -1, 1])  # between a PLY's customary axes and an SPZ's
_BETTER_AIM = 3  # how many times as many Gaussians turned cameras must have in frame


def cameras_beside(path: Path) -> Cameras | None:
    """From a `cameras.json` beside a splat file, or else from where Inria's trainer puts one."""
    folder = path.absolute().parent
    trainer = folder.parent.parent if folder.parent.name == "point_cloud" else folder
    files = (place / "cameras.json" for place in dict.fromkeys([folder, trainer]))
    for file in filter(Path.is_file, files):
        try:
            return read_splat_cameras(file)
        except InputError as error:
            warnings.warn(f"ignoring {error}", stacklevel=2)
    return None


def read_splat_cameras(path: Path) -> Cameras:
    """Inria's `cameras.json`, or a `transforms.json`."""
    if not isinstance(entries := read_json(path), list):
        return read_cameras(path)
    with blame(str(path)):
        check_count(len(entries))
        poses, lenses = [], []
        for entry in objects(entries, "top-level"):
            turn, place = numbers(entry, "rotation", (3, 3)), numbers(entry, "position", (3,))
            poses.append(rigid(np.column_stack([turn * (1, -1, -1), place])))
            lenses.append([number(entry, name) for name in ("fx", "fy", "width", "height")])
        cameras = Cameras(poses, *np.hsplit(np.array(lenses), 2))
        return cameras.resized(np.round(cameras.size * min(_LONGEST / cameras.size.max(), 1)))


def opacity_seen(splats: Rasteriser, cameras: Cameras) -> float:
    """The mean opacity of a few of the cameras' views."""
    few = cameras[spread_out(cameras, 8)].resized((16, 16))
    return float(splats.render(few, np.ones(3))[2].mean())


def turned_for_spz(splats: Rasteriser, cameras: Cameras, up: Array | None) -> Cameras | None:
    """A PLY's cameras turned over, if that is plainly what its SPZ did to the world; else None.

    The usual converters keep the PLY's axes, so a guess at up is never reason enough.

    Args:
        up: if the file or the user states it.
    """
    turned = moved(cameras, _HALF_TURN)
    if up is not None:
        return turned if estimate_up(cameras) @ up < -0.5 < 0.5 < estimate_up(turned) @ up else None
    missing = _BETTER_AIM * _share_in_frame(splats, cameras) < _share_in_frame(splats, turned)
    return turned if missing and opacity_seen(splats, cameras) < 0.5 else None


def _share_in_frame(splats: Rasteriser, cameras: Cameras) -> float:
    points = splats.centre + splats.radius * splats.rows[:: 1 + len(splats.rows) // 2000, :3]
    few = cameras[spread_out(cameras, 32)]
    pixels = few.project(points)[0]
    return float(((pixels > 0) & (pixels < few.size[:, None])).all(axis=-1).mean())
