"""Reading a capture of any kind: telling its format, and posing it if it has no poses."""

from pathlib import Path

from nerf.capture.capture import Capture
from nerf.capture.colmap import MIN_POSED, find_models, read_colmap
from nerf.capture.folders import camera_folders, is_capture, is_video, photo_folders, photos_in
from nerf.capture.llff import read_llff
from nerf.capture.transforms import read_transforms
from nerf.posing.pose import pose_photos, pose_video
from scene_search.io.cache import forget_outdated
from scene_search.support.errors import InputError


def read_capture(path: str | Path, *, progress: bool | None = None) -> Capture:
    """Read a capture's cameras and find its photos. If it has no poses, they are worked out.

    Args:
        path: a folder with `transforms.json`, `transforms_train.json`, a COLMAP model,
            `poses_bounds.npy` or only photos; one of those files; or a video.
        progress: show a bar on standard error while posing; by default, when that is a terminal.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not is_capture(path):
        raise InputError(
            f"{path}: a capture is a folder, a .json or .npy file of poses, or a video"
        )
    capture = _read_file(path, progress) if path.is_file() else _read_folder(path, progress)
    forget_outdated(capture.sources())  # a scene must not outlive the masking of its photos
    return capture


def _read_file(path: Path, progress: bool | None) -> Capture:
    if is_video(path):
        return pose_video(path, progress)
    if path.suffix == ".npy":
        return read_llff(path)
    return read_transforms(path)


def _read_folder(folder: Path, progress: bool | None) -> Capture:
    for name in ("transforms.json", "transforms_train.json"):
        if (folder / name).is_file():
            return read_transforms(folder / name)
    llff = folder / "poses_bounds.npy"
    if models := find_models(folder):
        try:
            return read_colmap(models, folder)
        except FileNotFoundError as error:  # LLFF renames its smaller copies
            if not llff.is_file():
                raise InputError(str(error)) from error
    if llff.is_file():
        return read_llff(llff)
    for place in (*photo_folders(folder), folder):
        if photos := _unposed_photos(place):
            return pose_photos(folder, photos, progress)
    raise InputError(f"{folder}: no camera poses and no photos here")


def _unposed_photos(folder: Path) -> list[Path]:
    """Return a folder's photos and, if they are too few to pose, those of its cameras' folders."""
    photos = photos_in(folder)
    if len(photos) < MIN_POSED:
        for camera_folder in camera_folders(folder):
            photos += photos_in(camera_folder)
    return photos
