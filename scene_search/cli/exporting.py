"""The `tour` and `export` commands, which start from a result."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

import scene_search
from scene_search import OpenScene, Shots
from scene_search.cli.opening import load_scene, reframed
from scene_search.io.transforms import read_frames
from scene_search.report.folder import LISTING
from scene_search.support.identity import is_other_scene
from scene_search.tours.filming import tour_files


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
    """Film a path through the views of a result."""
    tour_files(out).check(overwrite)
    views = Shots.read(result)
    loaded = load_scene(scene, device, up)
    listing = result / LISTING if result.is_dir() else result
    if listing.is_file() and _is_of_another(listing, views, loaded):
        warnings.warn(f"{listing} was found in another scene than {scene}", stacklevel=1)
    stops = reframed(views.cameras, size)
    shots = scene_search.tour(loaded, stops, **options)
    video = scene_search.film(loaded, shots, out, still=not field_only, overwrite=overwrite)
    print(f"Filmed {len(stops)} views in {shots.seconds:.1f} s of video. See {video}")


def export(folder: Path, to: str, out: Path, dataparser: Path | None, overwrite: bool) -> None:
    """Write the cameras of a result or a tour for another tool."""
    shots = Shots.read(folder)
    shots.export(to, out, dataparser=dataparser, overwrite=overwrite)
    print(f"Wrote {len(shots.cameras)} {'frames of a tour' if shots.fps else 'views'} to {out}")
    if to == "nerfstudio" and not dataparser:
        if np.array_equal(shots.worlds.nerfstudio, np.eye(4)):
            print("They are not moved, as suits a Blender capture or splats from nerfstudio.")
        else:
            print("They suit a run with default settings. For another, give --dataparser.")


def _is_of_another(listing: Path, views: Shots, scene: OpenScene) -> bool:
    """Whether a result is of another scene, or of photos that have been posed anew."""
    settings = read_frames(listing)[0].get("settings")
    if not isinstance(settings, dict):  # a plain transforms.json says nothing of its scene
        return False
    same_world = np.allclose(views.worlds.nerfstudio, scene.worlds.nerfstudio)
    return not same_world or is_other_scene(settings.get("scene_id"), scene.id)
