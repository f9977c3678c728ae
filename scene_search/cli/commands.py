"""What each command does."""

from __future__ import annotations

import json
import re
import signal
from pathlib import Path
from typing import Any

from PIL import Image

import nerf
import scene_search
import scorers
from nerf.capture import Photo
from nerf.capture.transforms import find_photo
from scene_search import Cameras, InputError, Result, read_cameras
from scene_search.cli.demo import demo as demo
from scene_search.files import atomic, check_free
from scene_search.progress import progress_bar
from scene_search.saving import check_folder
from scene_search.strategies import find_strategy
from scene_search.transforms import check_any_size_fits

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
    scene = nerf.train(capture, resume=earlier, **options)
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not lose it
    try:
        scene.save(out, overwrite=overwrite)
    finally:
        signal.signal(signal.SIGINT, handler)
    if bake and not scene.info["interrupted"]:
        scene = scene.bake()
        scene.save(out, overwrite=True)
    info = scene.info
    if as_json:
        print(json.dumps({"scene": str(out)} | info))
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
    loaded = nerf.load(scene, device=device)

    def unstated_size(frame: dict[str, Any]) -> tuple[int, int]:
        try:
            photo = Photo.open(find_photo(cameras.parent, frame.get("file_path", "?"), exact=True))
        except FileNotFoundError:
            check_any_size_fits(frame)
            return size or loaded.cameras[0].shape[::-1]
        return photo.size

    wanted = read_cameras(cameras, unstated_size)
    if size:
        scale = size[1] / wanted.size[:, 1:]
        centre = (wanted.principal - wanted.size / 2) * scale + (size[0] / 2, size[1] / 2)
        wanted = wanted.replace(size=size, focal=wanted.focal * scale, principal=centre)
    digits = max(4, len(str(len(wanted))))
    paths = [out / f"frame_{i:0{digits}}.png" for i in range(len(wanted))]
    surplus = {p for p in out.glob("frame_*.png") if p.stem[6:].isdigit()} - set(paths)
    check_free([*paths, *surplus], overwrite)
    for camera, path in progress_bar(
        "Rendering", len(paths), None, iterable=zip(wanted, paths, strict=True)
    ):
        view = loaded.render(camera) if field_only else loaded.still(camera)
        with atomic(path) as temporary:
            Image.fromarray(view.to_uint8()[0]).save(temporary, compress_level=1)
    for path in surplus:
        path.unlink()
    print(f"Rendered {len(paths)} views into {out}")


def search(
    scene: Path,
    scorer: str,
    out: Path,
    zoom: float | None,
    roll: float | None,
    device: str | None,
    overwrite: bool,
    **options: Any,
) -> int:
    check_folder(out, overwrite)
    find_strategy(options["strategy"])  # a misspelling shows before any model loads
    loaded = nerf.load(scene, device=device)
    if zoom is not None:
        options["zoom"] = min(zoom, 1), max(zoom, 1)
    if roll is not None:
        options["roll"] = -abs(roll), abs(roll)
    result = scene_search.search(loaded, scorers.by_name(scorer, device=device), **_given(options))
    result.settings["scorer"] = scorer
    return _conclude(result, out, overwrite)


def find(scene: Path, out: Path, like: Path | None, overwrite: bool, **options: Any) -> int:
    check_folder(out, overwrite)
    if like:
        options |= {"like": _camera_of(like), "views": options["views"] or 4}
        options["size"] = options["size"] or options["like"].shape[::-1]
    loaded = nerf.load(scene, device=options["device"])
    return _conclude(scorers.find(loaded, **_given(options)), out, overwrite)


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


def _conclude(result: Result, out: Path, overwrite: bool) -> int:
    if not result.best and result.scorer.answers is None:
        raise InputError(f"no view in the space can be returned. {result.summary()}")
    result.save(out, overwrite=overwrite)
    print(f"{result.summary()}\nSee {out / 'report.html'}")
    return NOT_FOUND if result.status == "not_found" else 0
