"""What each command does."""

from __future__ import annotations

import json
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import nerf
import scene_search
import scorers
from nerf.capture import Photo, is_capture
from nerf.capture.transforms import find_photo, write_transforms
from scene_search import Cameras, InputError, Log, Result, Shots, filming, read_cameras, views
from scene_search.cli.bench import bench as bench
from scene_search.cli.demo import demo as demo
from scene_search.errors import blame
from scene_search.files import atomic, check_free, uninterrupted
from scene_search.progress import progress_bar
from scene_search.saving import LOG, check_folder
from scene_search.strategies import find_strategy
from scene_search.transforms import check_any_size_fits, read_frames

NOT_FOUND = 3


def train(
    capture: Path,
    out: Path,
    resume: Path | None,
    bake: bool,
    as_json: bool,
    overwrite: bool,
    **options: Any,
) -> None:
    # Continuing in place loses nothing, but baking in place would lose the torch model.
    overwrite |= resume is not None and resume.resolve() == out.resolve() and not bake
    check_free([out], overwrite)
    earlier = nerf.load(resume, device=options["device"]) if resume else None
    scene = nerf.train(_posed(capture), resume=earlier, **options)
    with uninterrupted():
        scene.save(out, overwrite=overwrite)
    if bake and not scene.info["interrupted"]:
        scene = scene.bake()
        scene.save(out, overwrite=True)
    info = scene.info
    if as_json:
        print(json.dumps({"scene": str(out)} | {k: v for k, v in info.items() if k != "worlds"}))
    else:
        tested = f"; {info['psnr']:.2f} dB on {info['held_out']} held out" if info["psnr"] else ""
        print(
            f"Trained on {info['photos']} photos for {info['seconds']:.0f} s{tested}. Saved {out}"
        )
    if info["interrupted"]:
        raise KeyboardInterrupt


def render(
    scene: Path,
    cameras: Path,
    out: Path,
    size: tuple[int, int] | None,
    field_only: bool,
    device: str | None,
    overwrite: bool,
) -> None:
    loaded = _open(scene, device)

    def unstated_size(frame: dict[str, Any]) -> tuple[int, int]:
        try:
            photo = Photo.open(find_photo(cameras.parent, frame.get("file_path", "?"), exact=True))
        except FileNotFoundError:
            check_any_size_fits(frame)
            return size or loaded.cameras[0].shape[::-1]
        return photo.size

    wanted = _reframed(read_cameras(cameras, unstated_size), size)
    digits = max(4, len(str(len(wanted))))
    paths = [out / f"frame_{i:0{digits}}.png" for i in range(len(wanted))]
    surplus = {p for p in out.glob(f"frame_{'[0-9]' * digits}.png")} - set(paths)
    check_free([*paths, *surplus], overwrite)
    for camera, path in progress_bar(
        "Rendering", len(paths), None, iterable=zip(wanted, paths, strict=True)
    ):
        view = views.render(loaded, camera, still=not field_only)
        with atomic(path) as temporary:
            Image.fromarray(view.to_uint8()[0]).save(temporary, compress_level=1)
    for path in surplus:
        path.unlink()
    print(f"Rendered {len(paths)} views into {out}")


def search(
    scene: Path,
    scorer: list[str],
    minimise: list[str],
    require: list[str],
    out: Path,
    zoom: float | None,
    roll: float | None,
    up: list[int] | None,
    device: str | None,
    resume: bool,
    overwrite: bool,
    **options: Any,
) -> int:
    find_strategy(options["strategy"])  # a misspelling shows before any model loads
    if zoom is not None:
        options["zoom"] = min(zoom, 1), max(zoom, 1)
    if roll is not None:
        options["roll"] = -abs(roll), abs(roll)

    def run(log: Log) -> Result:
        with blame(str(scene)):
            scene.stat()
        criterion = scorers.combine(scorer, minimise, require, device=device)
        result = scene_search.search(
            _open(scene, device, up), criterion, log=log, **_given(options)
        )
        result.settings["specs"] = {"scorer": scorer, "minimise": minimise, "require": require}
        return result

    return _conduct(run, out, resume, overwrite)


def find(
    scene: Path,
    out: Path,
    like: Path | None,
    up: list[int] | None,
    resume: bool,
    overwrite: bool,
    **options: Any,
) -> int:
    if like:
        options |= {"like": _camera_of(like), "views": options["views"] or 4}
        options["size"] = options["size"] or options["like"].shape[::-1]

    def run(log: Log) -> Result:
        return scorers.find(_open(scene, options["device"], up), log=log, **_given(options))

    return _conduct(run, out, resume, overwrite)


def tour(
    scene: Path,
    result: Path,
    out: Path,
    size: tuple[int, int] | None,
    field_only: bool,
    up: list[int] | None,
    device: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    check_free([out / name for name in filming.FILES], overwrite)
    stops, loaded = _reframed(Shots.read(result).cameras, size), _open(scene, device, up)
    listing = result / "result.json" if result.is_dir() else result
    settings = read_frames(listing)[0].get("settings") if listing.is_file() else None
    if isinstance(settings, dict) and settings.get("scene_id") not in (None, loaded.id):
        warnings.warn(f"{listing} was found in another scene than {scene}", stacklevel=1)
    shots = scene_search.tour(loaded, stops, **options)
    video = filming.film(loaded, shots, out, still=not field_only, overwrite=overwrite)
    print(f"Filmed {len(stops)} views in {shots.seconds:.1f} s of video. See {video}")


def export(folder: Path, to: str, out: Path, dataparser: Path | None, overwrite: bool) -> None:
    shots = Shots.read(folder)
    shots.export(to, out, dataparser=dataparser, overwrite=overwrite)
    print(f"Wrote {len(shots.cameras)} {'frames of a tour' if shots.fps else 'views'} to {out}")
    if to == "nerfstudio" and not dataparser:
        if np.array_equal(shots.worlds.nerfstudio, np.eye(4)):
            print("They are not moved, as suits a Blender capture or splats from nerfstudio.")
        else:
            print("They suit a run with default settings. For another, give --dataparser.")


def pose(capture: Path, out: Path, overwrite: bool) -> None:
    posed = _posed(capture)
    print(f"Wrote {len(posed)} photos and {write_transforms(posed, out, overwrite)}")


def _posed(path: Path) -> nerf.Capture:
    capture = nerf.read_capture(path)
    if capture.offered:
        print(f"Posed {len(capture)} of {capture.offered} photos.", file=sys.stderr)
    return capture


def _open(path: Path, device: str | None, up: list[int] | None = None) -> Any:
    if is_capture(path) and not up:
        return nerf.trained(_posed(path))
    return nerf.load(path, device=device, up=up)


def _reframed(cameras: Cameras, size: tuple[int, int] | None) -> Cameras:
    """At another size, with the same vertical field of view."""
    if size is None:
        return cameras
    scale = size[1] / cameras.size[:, 1:]
    centre = (cameras.principal - cameras.size / 2) * scale + (size[0] / 2, size[1] / 2)
    return cameras.replace(size=size, focal=cameras.focal * scale, principal=centre)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _camera_of(view: Path) -> Cameras:
    """The camera of a still in a result folder."""
    listing, number = view.with_name("result.json"), re.fullmatch(r"view_(\d+)\.png", view.name)
    if not (number and listing.is_file()):
        raise InputError(f"{view} is not a view in a result folder, such as run/view_01.png")
    cameras = read_cameras(listing)
    if not 1 <= int(number[1]) <= len(cameras):
        raise InputError(f"{listing} does not list {view.name}")
    return cameras[int(number[1]) - 1]


def _conduct(run: Callable[[Log], Result], out: Path, resume: bool, overwrite: bool) -> int:
    """Run a search with its log in `out`, and save it there."""
    overwrite |= resume and (out / LOG).is_file()  # it may have been stopped while saving
    check_folder(out, overwrite)
    log = Log(out / LOG, resume=resume, overwrite=overwrite)
    try:
        result = run(log)
    except BaseException:
        if log.written:
            print(f"The work so far is in {log.path}; add --resume to go on.", file=sys.stderr)
        raise
    if not result.best and result.scorer.answers is None:
        raise InputError(f"no view in the space can be returned. {result.summary()}")
    result.save(out, overwrite=overwrite)
    print(f"{result.summary()}\nSee {out / 'report.html'}")
    return NOT_FOUND if result.status == "not_found" else 0
