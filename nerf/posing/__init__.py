"""Finding the poses of bare photos or of a video, with pycolmap. They are found once."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from nerf.capture.capture import Capture, Photo, photos_in
from nerf.capture.colmap import LEAST_POSED, LEAST_SHARE, read_model
from nerf.capture.masks import with_masks
from nerf.posing.kept import MODEL, is_whole, migrate, seal
from scene_search.geometry.cameras import Cameras
from scene_search.geometry.worlds import Worlds
from scene_search.io.cache import entry
from scene_search.support.errors import InputError
from scene_search.support.identity import digest
from scene_search.support.progress import Tracker
from scene_search.support.threads import cores, parallel

MAX_UNPOSED = 2_000
# Raised by hand, since new poses are another world, in which earlier results are wrong.
_VERSION = 1
_SIDE = 800  # of the copies that are matched
_ADVICE = (
    "Walk around the subject instead of turning on one spot, move slowly in good light, and let "
    "each view overlap most of the last"
)


def pose(source: Path, photos: Sequence[Path] | None, progress: bool | None) -> Capture:
    """The capture of `photos` in the folder `source` or, if they are None, of a video."""
    if photos is not None and not LEAST_POSED <= len(photos) <= MAX_UNPOSED:
        raise InputError(
            f"{source}: it has no camera poses, and finding them needs {LEAST_POSED} to "
            f"{MAX_UNPOSED:,} photos, not {len(photos)}"
        )
    sources = {} if photos else {str(source.resolve()): digest(source)}
    with entry("poses", digest(_VERSION, photos or source), sources) as folder:
        if not is_whole(kept := folder / "kept"):
            for leftover in folder.glob("*/"):
                shutil.rmtree(leftover)
            with tempfile.TemporaryDirectory(dir=folder) as work:
                made = Path(work) / "kept"
                if not migrate(photos or [source], made):
                    _solve(source, photos, Path(work), progress)
                seal(made)
                made.rename(kept)
        model = read_model(kept / MODEL)
        files = photos or photos_in(kept)
    by_number = {int(Path(name).stem): camera for name, camera in model.items()}
    posed = [Photo.open(files[i]) for i in sorted(by_number)]
    cameras = Cameras.concatenate([by_number[i] for i in sorted(by_number)])
    cameras = cameras.resized([photo.size for photo in posed])
    return Capture(
        cameras,
        with_masks(posed, source) if photos else tuple(posed),
        np.zeros(len(posed), bool),
        Worlds.of_transforms(cameras, {}, False),
        len(files),
        None if photos else source,
    )


def _check_pycolmap() -> None:
    if not find_spec("pycolmap"):  # importing it can crash a process that has torch
        raise InputError(
            'finding poses needs pycolmap; in the clone, run pip install ".[capture]". That '
            "leaves it out on Linux ARM, Intel Macs and Python 3.15 or later, which have no "
            "wheel: there, pose the photos with COLMAP and give its folder"
        )


def _solve(source: Path, photos: Sequence[Path] | None, work: Path, progress: bool | None) -> None:
    """Leave the model, and a video's frames, in `work`/kept."""
    _check_pycolmap()
    (work / "kept").mkdir()
    kind = "photos" if photos else "frames"
    if photos is None:
        from nerf.posing import video

        photos = video.extract(source, work / "kept", progress)
    if len(photos) < LEAST_POSED:
        raise InputError(f"{source}: it has only {len(photos)} sharp, distinct frames. {_ADVICE}")
    parallel(lambda i: _stage(photos[i], i, work / "small"), range(len(photos)))

    command = [
        sys.executable,
        "-P",
        str(Path(__file__).with_name("solver.py")),
        str(work),
        str(cores()),
    ]
    with (
        (work / "log").open("w+", errors="replace") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as solver,
        Tracker("Finding poses", 100, progress) as bar,
    ):
        try:
            for line in solver.stdout or ():
                bar.reach(int(line) if line.strip().isdigit() else bar.done)
        except BaseException:
            solver.kill()
            raise
    if solver.returncode:
        last = (work / "log").read_text(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"{source}: pycolmap failed with status {solver.returncode}: {last}")

    report = json.loads((work / "report.json").read_text())
    if report.get("panned"):
        raise InputError(f"{source}: the {kind} show no depth, as if from one spot. {_ADVICE}")
    count = len(report["gains"])
    if count < max(LEAST_POSED, LEAST_SHARE * len(photos)):
        raise InputError(
            f"{source}: only {count} of {len(photos)} {kind} could be posed. {_ADVICE}"
        )
    if kind == "frames":
        parallel(
            lambda item: video.brighten(photos[int(item[0])], item[1]), report["gains"].items()
        )


def _stage(path: Path, number: int, folder: Path) -> None:
    """A small copy, in one folder with the photos that had the same folder and lens."""
    photo = Photo.open(path)
    with Image.open(path) as file:
        tags = Image.Image.getexif(file)
        lens = tags.get_ifd(ExifTags.IFD.Exif)
    size = np.ceil(np.multiply(photo.size, min(_SIDE / max(photo.size), 1))).astype(int)
    focal, hint = ExifTags.Base.FocalLengthIn35mmFilm, Image.Exif()
    if isinstance(lens.get(focal), int):
        hint.get_ifd(ExifTags.IFD.Exif)[focal] = lens[focal]
    marks = tags.get(ExifTags.Base.Model), lens.get(focal), lens.get(ExifTags.Base.FocalLength)
    folder /= digest(repr([str(path.parent), photo.size, *marks]))
    folder.mkdir(parents=True, exist_ok=True)
    small = Image.fromarray(photo.read(tuple(size.tolist()))).convert("RGB")
    small.save(folder / f"{number}.jpg", quality=95, exif=hint)
