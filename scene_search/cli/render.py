"""The `render` command."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from nerf.capture import Photo
from nerf.capture.transforms import find_photo
from scene_search import Cameras, InputError, read_cameras
from scene_search.cli.opening import open_scene, reframed
from scene_search.io.camera_paths import as_trained, read_camera_path
from scene_search.io.files import Outputs, atomic
from scene_search.io.transforms import Frame, check_any_size_fits, read_json
from scene_search.protocols import views
from scene_search.support.fields import typed
from scene_search.support.identity import code_of, digest
from scene_search.support.progress import tracked


def render(
    scene: Path,
    cameras: Path,
    out: Path,
    size: tuple[int, int] | None,
    dataparser: Path | None,
    field_only: bool,
    device: str | None,
    overwrite: bool,
) -> None:
    loaded = open_scene(scene, device)
    wanted = reframed(_cameras(cameras, loaded, size, dataparser), size)
    digits = max(4, len(str(len(wanted))))
    frames = Outputs(out, "frames", rf"frame_\d{{{digits}}}\.png")
    work = digest(code_of("nerf"), loaded.id, wanted.arrays(), field_only)
    with frames.replacing(overwrite, work=work) as stage:
        for i, camera in enumerate(tracked(wanted, "Rendering", len(wanted), None)):
            if not (path := stage / f"frame_{i:0{digits}}.png").exists():
                pixels = views.render(loaded, camera, still=not field_only).to_uint8()[0]
                with atomic(path) as temporary:
                    Image.fromarray(pixels).save(temporary, compress_level=1)
    print(f"Rendered {len(wanted)} views into {out}")


def _cameras(
    path: Path, scene: Any, size: tuple[int, int] | None, dataparser: Path | None
) -> Cameras:
    """In the scene's world. A camera whose file states no size has `size`, or else the photos'."""
    size = size or scene.cameras[0].shape[::-1]

    def unstated_size(frame: Frame) -> tuple[int, int]:
        with suppress(FileNotFoundError):
            photo, smaller = find_photo(path.parent, typed(frame, "file_path", str, "?"))
            if not smaller:
                return Photo.open(photo).size
        check_any_size_fits(frame)
        return size

    worlds = scene.worlds
    if dataparser:
        if not (isinstance(top := read_json(path), dict) and "camera_path" in top):
            message = f"a dataparser file is only for a camera path of nerfstudio, not {path}"
            raise InputError(message)
        worlds = as_trained(worlds, dataparser)
    return read_camera_path(path, worlds, size) or read_cameras(path, unstated_size)
