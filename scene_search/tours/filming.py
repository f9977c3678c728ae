"""A tour as a folder: its cameras, and an MP4."""

import json
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import numpy as np

from scene_search.geometry.cameras import Cameras
from scene_search.io.documents import FORMAT_VERSION
from scene_search.io.exports import Shots
from scene_search.io.files import Outputs, atomic, write_text
from scene_search.io.writers import transforms
from scene_search.protocols.scene import Renderer, open_scene
from scene_search.protocols.views import Views
from scene_search.support.errors import needs_extra
from scene_search.support.progress import tracked

_RATE_FACTOR = "18"  # x264's constant rate factor: the usual choice for no visible loss
_BT709 = 1  # FFmpeg's code for that colour space, its primaries and its transfer curve
_NTSC_DENOMINATOR = 1001  # so that 29.97 fps is stored exactly


def tour_files(folder: Path) -> Outputs:
    """Return the set of files that make up the tour in `folder`."""
    return Outputs(folder, "tour", r"tour\.(json|mp4)", "tour.json")


def film(
    scene: Renderer,
    shots: Shots,
    folder: str | Path,
    *,
    still: bool = True,
    overwrite: bool = False,
    progress: bool | None = None,
) -> Path:
    """Render a tour as `tour.mp4`, beside its cameras in `tour.json`, and return the video's path.

    Args:
        scene: any renderer.
        shots: the frames' cameras, as `tour` gives them.
        folder: where the files go.
        still: render at the highest quality, which is slower.
        overwrite: replace a tour that is there.
        progress: show a bar on standard error; by default, when that is a terminal.
    """
    folder = Path(folder).expanduser()
    opened = open_scene(scene)
    fps = shots.fps or 1
    top = {"format_version": FORMAT_VERSION, "fps": fps, "worlds": shots.worlds.to_dict()}
    height, width = (side + side % 2 for side in shots.cameras.shape)  # H.264 needs even sides
    cameras = shots.cameras.replace(size=(width, height))
    with tour_files(folder).replacing(overwrite) as stage:
        write_text(stage / "tour.json", json.dumps(top | transforms(shots), indent=1) + "\n")
        _encode(
            opened.still if still else opened.render, cameras, stage / "tour.mp4", fps, progress
        )
    return folder / "tour.mp4"


def _encode(
    render: Callable[[Cameras], Views],
    cameras: Cameras,
    video: Path,
    fps: float,
    progress: bool | None,
) -> None:
    with needs_extra("capture", "writing a video"):
        import av
    rate = Fraction(fps).limit_denominator(_NTSC_DENOMINATOR)
    with atomic(video) as path, av.open(path, "w", options={"movflags": "faststart"}) as file:
        stream = file.add_stream("libx264", rate, {"crf": _RATE_FACTOR})
        codec = stream.codec_context
        codec.height, codec.width = cameras.shape
        codec.pix_fmt = "yuv420p"
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        previous = None
        for camera in tracked(cameras, "Filming", len(cameras), progress):
            if camera != previous:  # a rest is rendered once
                pixels = np.ascontiguousarray(render(camera).to_uint8()[0])
                previous = camera
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            file.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        file.mux(stream.encode())
