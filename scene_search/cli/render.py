"""The `render` command."""

from contextlib import suppress
from pathlib import Path

from PIL import Image

from nerf.capture import Photo
from nerf.capture.transforms import find_photo
from scene_search import Cameras, InputError, OpenScene, read_cameras
from scene_search.cli.opening import load_scene, reframed
from scene_search.io.camera_paths import as_trained, read_camera_path
from scene_search.io.documents import read_json
from scene_search.io.files import Outputs, atomic
from scene_search.io.transforms import Frame, check_size_is_stated
from scene_search.support.fields import typed
from scene_search.support.identity import code_of, digest
from scene_search.support.progress import tracked

_LEAST_DIGITS = 4  # in a frame's name
_PNG_EFFORT = 1  # of 9. Frames are many, and usually go on to a video encoder.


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
    """Render a file of cameras. A run that was stopped goes on from the frames that it made."""
    loaded = load_scene(scene, device)
    wanted = reframed(_read(cameras, loaded, size, dataparser), size)
    render_view = loaded.render if field_only else loaded.still
    digits = max(_LEAST_DIGITS, len(str(len(wanted))))
    frames = Outputs(out, "frames", rf"frame_\d{{{digits}}}\.png")
    work = digest(code_of("nerf"), loaded.id, wanted.arrays(), field_only)
    with frames.replacing(overwrite, work=work) as stage:
        for number, camera in enumerate(tracked(wanted, "Rendering", len(wanted), None)):
            path = stage / f"frame_{number:0{digits}}.png"
            if not path.exists():
                image = Image.fromarray(render_view(camera).to_uint8()[0])
                with atomic(path) as temporary:
                    image.save(temporary, compress_level=_PNG_EFFORT)
    print(f"Rendered {len(wanted)} views into {out}")


def _read(
    path: Path, scene: OpenScene, size: tuple[int, int] | None, dataparser: Path | None
) -> Cameras:
    """In the scene's world. A camera whose file states no size has `size`, or else the photos'."""
    default_size = size or scene.cameras[0].shape[::-1]

    def unstated_size(frame: Frame) -> tuple[int, int]:
        with suppress(FileNotFoundError):
            photo, smaller = find_photo(path.parent, typed(frame, "file_path", str, "?"))
            if not smaller:
                return Photo.open(photo).size
        check_size_is_stated(frame)
        return default_size

    worlds = scene.worlds
    if dataparser:
        top = read_json(path)
        if not (isinstance(top, dict) and "camera_path" in top):
            message = f"a dataparser file is only for a camera path of nerfstudio, not {path}"
            raise InputError(message)
        worlds = as_trained(worlds, dataparser)
    return read_camera_path(path, worlds, default_size) or read_cameras(path, unstated_size)
