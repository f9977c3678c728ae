"""A tour as a folder: its cameras, and an MP4."""

from __future__ import annotations

import json
from fractions import Fraction
from pathlib import Path

import numpy as np

from scene_search.errors import needs_extra
from scene_search.exports import Shots, transforms
from scene_search.files import atomic, check_free, write_text
from scene_search.log import FORMAT_VERSION
from scene_search.progress import progress_bar
from scene_search.views import Renderer, render

FILES = ("tour.json", "tour.mp4")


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
    with needs_extra("capture", "writing a video"):
        import av
    listing, video = (Path(folder).expanduser() / name for name in FILES)
    check_free([listing, video], overwrite)
    fps = shots.fps or 1
    top = {"format_version": FORMAT_VERSION, "fps": fps, "worlds": shots.worlds.to_dict()}
    write_text(listing, json.dumps(top | transforms(shots), indent=1) + "\n")

    height, width = (side + side % 2 for side in shots.cameras.shape)  # as H.264 needs
    cameras, previous = shots.cameras.replace(size=(width, height)), None
    with atomic(video) as path, av.open(path, "w", options={"movflags": "faststart"}) as file:
        stream = file.add_stream("libx264", Fraction(fps).limit_denominator(1001), {"crf": "18"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        codec.colorspace = codec.color_primaries = codec.color_trc = 1  # BT.709
        for camera in progress_bar("Filming", len(cameras), progress, iterable=cameras):
            if camera != previous:
                pixels, previous = render(scene, camera, still=still).to_uint8()[0], camera
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            file.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        file.mux(stream.encode())
    return video
