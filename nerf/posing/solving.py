"""Running `solver.py` in a process of its own, since pycolmap can crash one that has torch."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from nerf.cancelling import cancellable_parallel
from nerf.capture.photo import Photo
from scene_search.support.errors import InputError
from scene_search.support.identity import digest
from scene_search.support.progress import Tracker
from scene_search.support.threads import cores

_SCRIPT = Path(__file__).with_name("solver.py")
_POLL_SECONDS = 0.1  # how soon a cancellation is noticed while the solver is silent
# The copies that are matched, chosen by hand. Larger ones give finer poses, more slowly.
_SIDE = 800
_JPEG_QUALITY = 95


class Report(NamedTuple):
    """What the solver found, apart from its model.

    Attributes:
        gains: by the number of each posed photo, the factor that evens out its exposure.
        panned: whether it gave up because the photos show no depth.
    """

    gains: dict[int, float]
    panned: bool


def check_pycolmap() -> None:
    """Raise InputError if pycolmap is not installed, without importing it."""
    if not find_spec("pycolmap"):
        raise InputError(
            'finding poses needs pycolmap; in the clone, run pip install ".[capture]". That '
            "leaves it out on Linux ARM, Intel Macs and Python 3.15 or later, which have no "
            "wheel: there, pose the photos with COLMAP and give its folder"
        )


def run_solver(source: Path, photos: Sequence[Path], out: Path, progress: bool | None) -> Report:
    """Find the photos' poses, and write them as a COLMAP model that names each by its index.

    Args:
        source: the capture, to name if the solver fails.
        photos: the image files, in the order in which they were taken.
        out: the folder for the model. Its parent is used as scratch space.
        progress: show a bar on standard error; if None, when that is a terminal.
    """
    scratch = out.parent
    cancellable_parallel(
        lambda i: _write_small_copy(photos[i], i, scratch / "small"), range(len(photos))
    )
    # -P keeps the script's own folder, whose modules have common names, off its import path.
    command = [sys.executable, "-P", str(_SCRIPT), str(scratch), str(out), str(cores())]
    log = scratch / "log"
    if status := _run(command, log, progress):
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"{source}: pycolmap failed with status {status}: {last_line}")
    report = json.loads((scratch / "report.json").read_text())
    gains = {int(number): gain for number, gain in report["gains"].items()}
    return Report(gains, report["panned"])


def _run(command: list[str], log: Path, progress: bool | None) -> int:
    """Run the solver, following the percentages that it prints, and return its exit status.

    It can be silent for minutes, so another thread waits for its lines, and this one stays free
    to notice a cancellation. However this call ends, the process has ended too.
    """
    percents = [0]
    with (
        Tracker("Finding poses", 100, progress) as tracker,
        log.open("wb") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as solver,
        ThreadPoolExecutor(1) as reader,
    ):
        try:
            reading = reader.submit(_collect_percents, solver.stdout or (), percents)
            while wait([reading], _POLL_SECONDS).not_done:
                tracker.reach(percents[-1])
            tracker.reach(percents[-1])
            return solver.wait()
        except BaseException:
            solver.kill()
            solver.wait()
            raise


def _collect_percents(lines: Iterable[bytes], percents: list[int]) -> None:
    for line in lines:
        if line.strip().isdigit():
            percents.append(int(line))


def _write_small_copy(path: Path, number: int, root: Path) -> None:
    """Write a photo as `root`/LENS/`number`.jpg. The photos in one LENS share a calibration.

    They are those with the same folder, size, camera model and focal length.
    """
    photo = Photo.open(path)
    with Image.open(path) as file:
        tags = Image.Image.getexif(file)
        lens_tags = tags.get_ifd(ExifTags.IFD.Exif)
    camera_model = tags.get(ExifTags.Base.Model)
    focal = lens_tags.get(ExifTags.Base.FocalLength)
    focal_35mm = lens_tags.get(ExifTags.Base.FocalLengthIn35mmFilm)
    folder = root / digest(repr([str(path.parent), photo.size, camera_model, focal_35mm, focal]))
    folder.mkdir(parents=True, exist_ok=True)

    hint = Image.Exif()  # COLMAP's first guess of the focal length
    if isinstance(focal_35mm, int):
        hint.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = focal_35mm
    scale = min(_SIDE / max(photo.size), 1)
    width, height = np.ceil(np.multiply(photo.size, scale)).astype(int).tolist()
    small = Image.fromarray(photo.read((width, height))).convert("RGB")
    small.save(folder / f"{number}.jpg", quality=_JPEG_QUALITY, exif=hint)
