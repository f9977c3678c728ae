"""The `train` and `pose` commands."""

import json
from pathlib import Path
from typing import Any

import nerf
from nerf.capture.writing import posed_files, write_transforms
from nerf.keeping import Keeper, rescue
from scene_search import InputError
from scene_search.cli.opening import posed

_UNPRINTED = ("worlds", "unfinished")  # of a scene's info


def train(
    capture: Path,
    out: Path,
    resume: Path | None,
    bake: bool,
    as_json: bool,
    overwrite: bool,
    **options: Any,
) -> None:
    """Train a scene, save it, and print its figures."""
    # Continuing in place loses nothing, but baking in place would lose the torch model.
    in_place = resume is not None and resume.resolve() == out.resolve()
    overwrite = overwrite or (in_place and not bake)
    earlier = nerf.load(resume, device=options["device"]) if resume else None
    try:
        with Keeper.of(out, overwrite):  # a file that is taken shows before any posing
            photos = posed(capture)
            scene = nerf.train(photos, resume=earlier, out=out, overwrite=overwrite, **options)
    except nerf.Interrupted as stopped:
        _print_figures(stopped.scene.info, stopped.path or out, as_json)
        raise
    except nerf.SaveError as error:
        place = rescue(error.scene, out)
        if place:
            raise InputError(f"{error}. The scene is saved as {place} instead") from error
        raise
    if bake:
        scene = scene.bake()
        scene.save(out, overwrite=True)
    _print_figures(scene.info, out, as_json)


def pose(capture: Path, out: Path, overwrite: bool) -> None:
    """Write a capture's photos with their poses."""
    posed_files(out).check(overwrite)
    photos = posed(capture)
    print(f"Wrote {len(photos)} photos and {write_transforms(photos, out, overwrite)}")


def _print_figures(info: dict[str, Any], path: Path, as_json: bool) -> None:
    if as_json:
        figures = {name: value for name, value in info.items() if name not in _UNPRINTED}
        print(json.dumps({"scene": str(path)} | figures))
        return
    tested = f"; {info['psnr']:.2f} dB on {info['held_out']} held out" if info["psnr"] else ""
    print(f"Trained on {info['photos']} photos for {info['seconds']:.0f} s{tested}. Saved {path}")
