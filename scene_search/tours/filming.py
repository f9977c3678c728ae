"""A tour as a folder: its cameras, and an MP4."""

from __future__ import annotations

import json
from fractions import Fraction
from pathlib import Path

import numpy as np

from scene_search.engine.replay import FORMAT_VERSION
from scene_search.geometry.cameras import Cameras
from scene_search.io.exports import Shots
from scene_search.io.files import Outputs, atomic, write_text
from scene_search.io.writers import transforms
from scene_search.protocols.views import Renderer, render
from scene_search.support.errors import needs_extra
from scene_search.support.progress import tracked


def tour_files(folder: Path) -> Outputs:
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
    """Write `tour.json` and `tour.mp4` into `folder`.

    Args:
        still: render at the highest quality, which is slower.
    """
    folder, fps = Path(folder).expanduser(), shots.fps or 1
    top = {"format_version": FORMAT_VERSION, "fps": fps, "worlds": shots.worlds.to_dict()}
    height, width = (side + side % 2 for side in shots.cameras.shape)  # as H.264 needs
    cameras = shots.cameras.replace(size=(width, height))
    with tour_files(folder).replacing(overwrite) as stage:
        write_text(stage / "tour.json", json.dumps(top | transforms(shots), indent=1) + "\n")
        _encode(scene, cameras, stage / "tour.mp4", fps, still, progress)
    return folder / "tour.mp4"


def _encode(
    scene: Renderer, cameras: Cameras, video: Path, fps: float, still: bool, progress: bool | None
) -> None:
    with needs_extra("capture", "writing a video"):
        import av
    (height, width), previous = cameras.shape, None
    with atomic(video) as path, av.open(path, "w", options={"movflags": "faststart"}) as file:
        stream = file.add_stream("libx264", Fraction(fps).limit_denominator(1001), {"crf": "18"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        codec.colorspace = codec.color_primaries = codec.color_trc = 1  # BT.709
        for camera in tracked(cameras, "Filming", len(cameras), progress):
            if camera != previous:
                pixels, previous = render(scene, camera, still=still).to_uint8()[0], camera
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            file.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        file.mux(stream.encode())
