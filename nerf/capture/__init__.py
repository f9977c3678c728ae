"""Photos on disk, with their poses."""

import re
from pathlib import Path

from nerf.capture.capture import Capture, Photo, natural, photo_folders, photos_in
from nerf.capture.colmap import LEAST_POSED, find_models, read_colmap
from nerf.capture.llff import read_llff
from nerf.capture.transforms import read_transforms
from scene_search.io.cache import forget_outdated
from scene_search.support.errors import InputError

__all__ = ["Capture", "Photo", "is_capture", "read_capture"]

_VIDEOS = {".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mts", ".3gp", ".mpg"}
_NOT_PHOTOS = re.compile(r"\.|__MACOSX|(masks?|depths?|normals?|thumb(nail)?s)($|_)", re.IGNORECASE)


def is_capture(path: Path) -> bool:
    """Whether a path is of a kind that `read_capture` takes."""
    return path.is_dir() or path.suffix.lower() in {".json", ".npy", *_VIDEOS}


def read_capture(path: str | Path, *, progress: bool | None = None) -> Capture:
    """Read a capture's cameras and find its photos. If it has no poses, they are worked out.

    Args:
        path: a folder with `transforms.json`, `transforms_train.json`, a COLMAP model,
            `poses_bounds.npy` or only photos; one of those files; or a video.
    """
    capture = _read(Path(path).expanduser(), progress)
    forget_outdated(capture.sources())  # a scene must not outlive the masking of its photos
    return capture


def _read(path: Path, progress: bool | None) -> Capture:
    from nerf.posing import pose

    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not is_capture(path):
        raise InputError(
            f"{path}: a capture is a folder, a .json or .npy file of poses, or a video"
        )
    if path.suffix.lower() in _VIDEOS and path.is_file():
        return pose(path, None, progress)
    if path.is_file():
        return read_llff(path) if path.suffix == ".npy" else read_transforms(path)
    for name in ("transforms.json", "transforms_train.json"):
        if (path / name).is_file():
            return read_transforms(path / name)
    llff = path / "poses_bounds.npy"
    if models := find_models(path):
        try:
            return read_colmap(models, path)
        except FileNotFoundError as error:  # LLFF renames its smaller copies
            if not llff.is_file():
                raise InputError(str(error)) from error
    if llff.is_file():
        return read_llff(llff)
    if photos := next(filter(None, map(_unposed_photos, (*photo_folders(path), path))), None):
        return pose(path, photos, progress)
    raise InputError(f"{path}: no camera poses and no photos here")


def _unposed_photos(folder: Path) -> list[Path]:
    """Those in a folder and, if they are too few to pose, in its folder for each camera."""
    photos = photos_in(folder)
    if len(photos) < LEAST_POSED:
        for each in sorted(folder.glob("*/"), key=lambda path: natural(path.name)):
            described = any((each / name).exists() for name in ("result.json", "transforms.json"))
            if not (described or _NOT_PHOTOS.match(each.name)):
                photos += photos_in(each)
    return photos
