"""What each command does."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import nerf
import scene_search
import scorers
from nerf.capture.writing import posed_files, write_transforms
from nerf.keeping import Keeper, rescue
from scene_search import InputError, Log, Result, Shots
from scene_search.cli.bench import bench as bench
from scene_search.cli.demo import demo as demo
from scene_search.cli.opening import open_scene, posed, reframed
from scene_search.cli.render import render as render
from scene_search.io.transforms import read_frames, read_still
from scene_search.report.folder import logging_in
from scene_search.strategies.names import find_strategy
from scene_search.support.errors import blame
from scene_search.support.identity import other_scene
from scene_search.tours import filming
from scorers.names import without_folders

NOT_FOUND = 3
_PRIVATE = ("worlds", "unfinished")  # of a scene's info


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
    earlier = nerf.load(resume, device=options["device"]) if resume else None
    try:
        with Keeper.of(out, overwrite):  # a file that is taken shows before any posing
            photos = posed(capture)
            scene = nerf.train(photos, resume=earlier, out=out, overwrite=overwrite, **options)
    except nerf.Interrupted as stopped:
        scene, out = stopped.scene, stopped.path or out
    except nerf.SaveError as error:
        if place := rescue(error.scene, out):
            raise InputError(f"{error}. The scene is saved as {place} instead") from error
        raise
    if bake and not scene.info["interrupted"]:
        scene = scene.bake()
        scene.save(out, overwrite=True)
    info = scene.info
    if as_json:
        print(
            json.dumps({"scene": str(out)} | {k: v for k, v in info.items() if k not in _PRIVATE})
        )
    else:
        tested = f"; {info['psnr']:.2f} dB on {info['held_out']} held out" if info["psnr"] else ""
        print(
            f"Trained on {info['photos']} photos for {info['seconds']:.0f} s{tested}. Saved {out}"
        )
    if info["interrupted"]:
        raise KeyboardInterrupt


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
            open_scene(scene, device, up), criterion, log=log, **_given(options)
        )
        specs = {"scorer": scorer, "minimise": minimise, "require": require}
        result.settings["specs"] = {k: [*map(without_folders, v)] for k, v in specs.items()}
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
        read_still(like)  # a wrong path shows before any training
        options |= {"like": like, "views": options["views"] or 4}

    def run(log: Log) -> Result:
        return scorers.find(open_scene(scene, options["device"], up), log=log, **_given(options))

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
    filming.tour_files(out).check(overwrite)
    found = Shots.read(result)
    stops, loaded = reframed(found.cameras, size), open_scene(scene, device, up)
    listing = result / "result.json" if result.is_dir() else result
    settings = read_frames(listing)[0].get("settings") if listing.is_file() else None
    if isinstance(settings, dict) and _elsewhere(found, settings, loaded):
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
    posed_files(out).check(overwrite)
    photos = posed(capture)
    print(f"Wrote {len(photos)} photos and {write_transforms(photos, out, overwrite)}")


def _elsewhere(found: Shots, settings: dict[str, Any], scene: Any) -> bool:
    """Whether a result is of another scene, or of photos that have been posed anew."""
    same_world = np.allclose(found.worlds.nerfstudio, scene.worlds.nerfstudio)
    return not same_world or other_scene(settings.get("scene_id"), scene.id)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _conduct(run: Callable[[Log], Result], out: Path, resume: bool, overwrite: bool) -> int:
    """Run a search with its log in `out`, and save it there."""
    with logging_in(out, resume=resume, overwrite=overwrite) as log:
        try:
            result = run(log)
            usable = result.best or result.scorer.answers is not None
            if usable:
                result.save(out, overwrite=True)
        except BaseException:
            if log.written:
                print(f"The work so far is in {log.path}; add --resume to go on.", file=sys.stderr)
            raise
    if not usable:
        summary = result.summary().replace("\n", " ")
        raise InputError(f"no view in the space can be returned. {summary}")
    print(f"{result.summary()}\nSee {out / 'report.html'}")
    return NOT_FOUND if result.status == "not_found" else 0
