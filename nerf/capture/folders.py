"""Recognising a capture's files by their names, and listing its photos."""

import re
from pathlib import Path

EXCLUSION_PREFIX = "dynamic_mask_"  # starts the names of instant-ngp's masks

_POSE_SUFFIXES = {".json", ".npy"}
_VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mts", ".3gp", ".mpg"}
_PHOTO_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".png",
    ".webp",
    ".tif",
    ".tiff",
    ".bmp",
    ".heic",
    ".heif",
    ".avif",
}
# LLFF and nerfstudio keep copies that are N times smaller in `images_N`.
_PHOTO_FOLDERS = ("images", *(f"images_{factor}" for factor in range(1, 33)))
_OTHER_FOLDERS = re.compile(
    r"\.|__MACOSX|(masks?|depths?|normals?|thumb(nail)?s)($|_)", re.IGNORECASE
)


def is_capture(path: Path) -> bool:
    """Return whether `path` is of a kind that `nerf.read_capture` takes."""
    return path.is_dir() or path.suffix.lower() in _POSE_SUFFIXES | _VIDEO_SUFFIXES


def is_video(path: Path) -> bool:
    """Return whether `path` is a file with a video's extension."""
    return path.suffix.lower() in _VIDEO_SUFFIXES and path.is_file()


def is_photo(path: Path) -> bool:
    """Return whether `path` is an image file, and neither hidden nor one of instant-ngp's masks."""
    if path.name.startswith((".", EXCLUSION_PREFIX)):
        return False
    return path.suffix.lower() in _PHOTO_SUFFIXES and path.is_file()


def photos_in(folder: Path) -> list[Path]:
    """Return the photos that lie directly in `folder`, in natural order."""
    return sorted(filter(is_photo, folder.glob("*")), key=lambda file: natural_key(file.name))


def photo_folders(root: Path) -> list[Path]:
    """Return those of the usual folders of photos that `root` has, the largest photos first."""
    return [root / name for name in _PHOTO_FOLDERS if (root / name).is_dir()]


def camera_folders(root: Path) -> list[Path]:
    """Return the folders in `root` that may each hold one camera's photos, in natural order.

    That leaves out hidden folders, results, other captures, and folders of masks and the like.
    """
    folders = []
    for folder in sorted(root.glob("*/"), key=lambda path: natural_key(path.name)):
        has_listing = (folder / "result.json").exists() or (folder / "transforms.json").exists()
        if not has_listing and not _OTHER_FOLDERS.match(folder.name):
            folders.append(folder)
    return folders


def natural_key(name: str) -> list[str | int]:
    """Return a sort key for `name` that puts photo9 before photo10."""
    parts = re.split(r"([0-9]{1,30})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]
