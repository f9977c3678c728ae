"""What each command does."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from PIL import Image

import nerf
import scene_search
import scorers
from nerf.capture import Photo
from nerf.capture.transforms import find_photo
from scene_search import PoseSpace, Result, read_cameras
from scene_search.cli.demo import demo as demo
from scene_search.files import atomic, check_free
from scene_search.progress import progress_bar
from scene_search.saving import check_folder
from scene_search.strategies import find_strategy


def train(
    capture: Path,
    out: Path,
    resume: Path | None,
    bake: bool,
    as_json: bool,
    overwrite: bool,
    **options: Any,
) -> None:
    overwrite = overwrite or (resume is not None and resume.resolve() == out.resolve())
    check_free([out], overwrite)
    earlier = nerf.load(resume, device=options["device"]) if resume else None
    scene = nerf.train(capture, resume=earlier, **options)
    scene.save(out, overwrite=overwrite)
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
            return Photo.open(find_photo(cameras.parent, frame.get("file_path", "?"))).size
        except FileNotFoundError:
            return size or loaded.cameras[0].shape[::-1]

    wanted = read_cameras(cameras, unstated_size)
    if size:
        scale = size[1] / wanted.size[:, 1:]
        centre = (wanted.principal - wanted.size / 2) * scale + (size[0] / 2, size[1] / 2)
        wanted = wanted.replace(size=size, focal=wanted.focal * scale, principal=centre)
    digits = max(4, len(str(len(wanted))))
    paths = [out / f"frame_{i:0{digits}}.png" for i in range(len(wanted))]
    check_free(paths, overwrite)
    for camera, path in progress_bar(
        "Rendering", len(paths), None, iterable=zip(wanted, paths, strict=True)
    ):
        view = loaded.render(camera) if field_only else loaded.still(camera)
        with atomic(path) as temporary:
            Image.fromarray(view.to_uint8()[0]).save(temporary, compress_level=1)
    print(f"Rendered {len(paths)} views into {out}")


def search(
    scene: Path,
    scorer: str,
    out: Path,
    size: tuple[int, int] | None,
    zoom: float | None,
    roll: float | None,
    device: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    check_folder(out, overwrite)
    find_strategy(options["strategy"])  # a misspelling shows before any model loads
    loaded = nerf.load(scene, device=device)
    space = PoseSpace.around(loaded.cameras, up=loaded.up, size=size)
    if zoom is not None:
        space = space.with_ranges(zoom=(min(zoom, 1), max(zoom, 1)))
    if roll is not None:
        space = space.with_ranges(roll=(-abs(roll), abs(roll)))
    criterion = scorers.by_name(scorer, device=device)
    result: Result = scene_search.search(loaded, criterion, space=space, **options)
    result.save(out, overwrite=overwrite)
    print(f"{result.summary()}\nSee {out / 'report.html'}")
