"""From bare photos or a video to a capture. The poses are found once, and kept in the cache."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from nerf.cancelling import cancellable_parallel
from nerf.capture.capture import Capture
from nerf.capture.colmap import MIN_POSED, MIN_POSED_SHARE
from nerf.capture.colmap_model import read_model
from nerf.capture.folders import photos_in
from nerf.capture.masks import with_masks
from nerf.capture.photo import Photo
from nerf.posing.kept import MODEL, is_whole, migrate, seal
from nerf.posing.solving import check_pycolmap, run_solver
from scene_search.geometry.cameras import Cameras
from scene_search.geometry.worlds import Worlds
from scene_search.io.cache import entry
from scene_search.support.errors import InputError
from scene_search.support.identity import digest

MAX_UNPOSED = 2_000  # bounds the time that posing takes; chosen by hand
# Part of the cache's key. Raise it only at need: new poses are another world, in which earlier
# results are wrong.
_VERSION = 1
_ADVICE = (
    "Walk around the subject instead of turning on one spot, move slowly in good light, and let "
    "each view overlap most of the last"
)


def pose_photos(folder: Path, photos: Sequence[Path], progress: bool | None) -> Capture:
    """Return the capture of those photos whose poses can be found.

    Args:
        folder: the capture's folder, which may also hold masks.
        photos: the image files, in the order in which they were taken.
        progress: show a bar on standard error; if None, when that is a terminal.
    """
    if not MIN_POSED <= len(photos) <= MAX_UNPOSED:
        raise InputError(
            f"{folder}: it has no camera poses, and finding them needs {MIN_POSED} to "
            f"{MAX_UNPOSED:,} photos, not {len(photos)}"
        )
    with entry("poses", digest(_VERSION, photos)) as cached:
        kept = _ensure_kept(
            cached, photos, lambda out: _solve(folder, photos, "photos", out, progress)
        )
        model = read_model(kept / MODEL)
    cameras, posed = _pair(model, photos)
    return _capture(cameras, with_masks(posed, folder), len(photos))


def pose_video(path: Path, progress: bool | None) -> Capture:
    """Return the capture of a video's best frames, which are kept in the cache.

    Args:
        path: the video file.
        progress: show bars on standard error; if None, when that is a terminal.
    """
    sources = {str(path.resolve()): digest(path)}
    with entry("poses", digest(_VERSION, path), sources) as cached:
        kept = _ensure_kept(cached, [path], lambda out: _solve_video(path, out, progress))
        model = read_model(kept / MODEL)
        frames = photos_in(kept)
    cameras, posed = _pair(model, frames)
    return _capture(cameras, posed, len(frames), video=path)


def _ensure_kept(cached: Path, files: Sequence[Path], solve: Callable[[Path], object]) -> Path:
    """Return the folder that holds a cache entry's model, making it if it is absent or damaged.

    Args:
        cached: the cache entry.
        files: the photos, or the video, that the entry is for.
        solve: fills an empty folder, and may use that folder's parent as scratch space.
    """
    kept = cached / "kept"
    if is_whole(kept):
        return kept
    for leftover in cached.glob("*/"):
        shutil.rmtree(leftover)
    with tempfile.TemporaryDirectory(dir=cached) as scratch:
        out = Path(scratch) / "kept"
        if not migrate(files, out):
            check_pycolmap()
            out.mkdir()
            solve(out)
        seal(out)
        out.rename(kept)
    return kept


def _solve_video(path: Path, out: Path, progress: bool | None) -> None:
    """Write a video's frames, evenly exposed, and their model to the folder `out`."""
    from nerf.posing import video  # needs the `capture` extra

    frames = video.extract(path, out, progress)
    if len(frames) < MIN_POSED:
        raise InputError(f"{path}: it has only {len(frames)} sharp, distinct frames. {_ADVICE}")
    gains = _solve(path, frames, "frames", out, progress)
    cancellable_parallel(lambda number: video.brighten(frames[number], gains[number]), gains)


def _solve(
    source: Path, photos: Sequence[Path], noun: str, out: Path, progress: bool | None
) -> dict[int, float]:
    """Write the photos' model to the folder `out`, and return the solver's exposure gains.

    Raises InputError, which names `source` and calls the photos `noun`, if the model is no use.
    """
    report = run_solver(source, photos, out, progress)
    if report.panned:
        raise InputError(f"{source}: the {noun} show no depth, as if from one spot. {_ADVICE}")
    count = len(report.gains)
    if count < max(MIN_POSED, MIN_POSED_SHARE * len(photos)):
        raise InputError(
            f"{source}: only {count} of {len(photos)} {noun} could be posed. {_ADVICE}"
        )
    return report.gains


def _pair(model: dict[str, Cameras], files: Sequence[Path]) -> tuple[Cameras, tuple[Photo, ...]]:
    """Return the cameras, at full size, and the photos of a model that numbers its `files`."""
    by_number = {int(Path(name).stem): camera for name, camera in model.items()}
    numbers = sorted(by_number)
    photos = tuple(Photo.open(files[number]) for number in numbers)
    cameras = Cameras.concatenate([by_number[number] for number in numbers])
    return cameras.resized([photo.size for photo in photos]), photos


def _capture(
    cameras: Cameras, photos: tuple[Photo, ...], offered: int, video: Path | None = None
) -> Capture:
    held_out = np.zeros(len(photos), bool)
    worlds = Worlds.of_transforms(cameras, {}, False)
    return Capture(cameras, photos, held_out, worlds, offered, video)
