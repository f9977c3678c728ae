"""The photos' cameras that come with splats: finding, reading and checking them."""

import warnings
from pathlib import Path

import numpy as np

from nerf.capture.capture import check_count
from nerf.splats.raster import Rasteriser
from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.geometry.up import estimate_up
from scene_search.geometry.worlds import transformed
from scene_search.io.documents import read_json
from scene_search.io.transforms import read_cameras, rigid_pose
from scene_search.support.errors import InputError, blame
from scene_search.support.fields import number, numbers, objects

_LONGEST_SIDE = 1600  # Inria's trainer shrinks photos to this
_HALF_TURN = np.diag([1.0, -1, -1, 1])  # between a PLY's customary axes and an SPZ's

# Chosen by hand. Larger samples judge cameras more surely, and take longer.
_RENDERED_CAMERAS = 8
_RENDERED_SIZE = (16, 16)
_PROJECTED_CAMERAS = 32
_PROJECTED_GAUSSIANS = 2000
_BETTER_AIM = 3  # how many times as many Gaussians turned cameras must have in frame
_AGREEING_COSINE = 0.5  # between two ups; below its negative, they contradict each other


def cameras_beside(path: Path) -> Cameras | None:
    """Return the cameras of the splat file at `path`, if a usable `cameras.json` is found.

    It may be in the file's folder, or where Inria's trainer puts it: two folders above
    `point_cloud/iteration_N`. One that cannot be read gives a warning.
    """
    folder = path.absolute().parent
    files = [folder / "cameras.json"]
    if folder.parent.name == "point_cloud":
        files.append(folder.parent.parent / "cameras.json")
    for file in filter(Path.is_file, files):
        try:
            return read_splat_cameras(file)
        except InputError as error:
            warnings.warn(f"ignoring {error}", stacklevel=2)
    return None


def read_splat_cameras(path: Path) -> Cameras:
    """Read Inria's `cameras.json`, or a `transforms.json`, from `path`."""
    entries = read_json(path)
    if not isinstance(entries, list):
        return read_cameras(path)
    with blame(str(path)):
        check_count(len(entries))
        poses = []
        focals = []
        sizes = []
        for entry in objects(entries, "top-level"):
            rotation = numbers(entry, "rotation", (3, 3)) * (1, -1, -1)  # from OpenCV's axes
            position = numbers(entry, "position", (3,))
            poses.append(rigid_pose(np.column_stack([rotation, position])))
            focals.append((number(entry, "fx"), number(entry, "fy")))
            sizes.append((number(entry, "width"), number(entry, "height")))
        cameras = Cameras(poses, np.array(focals), np.array(sizes))
        shrink = min(_LONGEST_SIDE / cameras.size.max(), 1)
        return cameras.resized(np.round(cameras.size * shrink))


def mean_opacity(splats: Rasteriser, cameras: Cameras) -> float:
    """Return the mean opacity of `splats` in small views from a few of the `cameras`."""
    few = cameras[spread_out(cameras, _RENDERED_CAMERAS)].resized(_RENDERED_SIZE)
    _, _, opacity = splats.render(few, np.ones(3))
    return float(opacity.mean())


def turned_for_spz(splats: Rasteriser, cameras: Cameras, up: Array | None) -> Cameras | None:
    """Return a PLY's cameras turned over, if its SPZ plainly did that to the world; else None.

    The usual converters keep the PLY's axes, so a guess at up is never reason enough.

    Args:
        splats: the SPZ's.
        cameras: the PLY's.
        up: (3,) if the file or the user states it.
    """
    turned = transformed(cameras, _HALF_TURN)
    if up is not None:
        upside_down = estimate_up(cameras) @ up < -_AGREEING_COSINE
        return turned if upside_down and estimate_up(turned) @ up > _AGREEING_COSINE else None
    aimed_away = _BETTER_AIM * _share_in_frame(splats, cameras) < _share_in_frame(splats, turned)
    return turned if aimed_away and mean_opacity(splats, cameras) < 0.5 else None


def _share_in_frame(splats: Rasteriser, cameras: Cameras) -> float:
    """Return about what share of the Gaussians a camera has in frame, on average."""
    points = splats.to_world(splats.sample(_PROJECTED_GAUSSIANS).positions)
    few = cameras[spread_out(cameras, _PROJECTED_CAMERAS)]
    pixels, _ = few.project(points)
    return float(((pixels > 0) & (pixels < few.size[:, None])).all(axis=-1).mean())
