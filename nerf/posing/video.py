"""A video's sharp, spread-out frames, upright and in 8-bit sRGB."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError, blame, needs_extra
from scene_search.support.progress import tracked

with needs_extra("capture", "reading a video"):
    import av
    import av.filter

MAX_SECONDS = 1800
_WINDOWS, _FRAMES = 300, 150  # the sharpest frame of each window is a candidate; so many are kept
_SIDE = 1920
_BLURRED = 0.5  # of its neighbours' sharpness
_STILL = 0.02  # less change than this, as a share of the contrast, is no new view
_HDR = (16, 18)  # the PQ and HLG transfer functions


def extract(path: Path, folder: Path, progress: bool | None) -> list[Path]:
    """Write the chosen frames into `folder`, and return them in order."""
    files, sharpness, thumbnails = [], [], []
    with blame(str(path)):
        if not path.stat().st_size:
            raise InputError("it is empty")
        try:
            for number, (image, measure) in enumerate(_candidates(path, progress)):
                files.append(folder / f"{number:05}.jpg")
                _save(image, files[-1])
                sharpness.append(measure)
                thumbnails.append(np.asarray(image.convert("L").resize((32, 32)), float))
        except av.FFmpegError as error:
            raise InputError(f"not a video, or damaged ({error.strerror})") from error
    chosen = [files[i] for i in choose(np.array(sharpness), np.array(thumbnails))] if files else []
    for file in set(files) - set(chosen):
        file.unlink()
    return chosen


def choose(sharpness: Array, thumbnails: Array) -> list[int]:
    """Of the frames that are not blurred, the sharpest in each equal stretch of motion."""
    sharp = np.flatnonzero(
        sharpness >= _BLURRED * ndimage.median_filter(sharpness, 7, mode="mirror")
    )
    shown = thumbnails[sharp] / (thumbnails[sharp].mean(axis=(1, 2), keepdims=True) + 1)
    change = np.abs(np.diff(shown, axis=0)).mean(axis=(1, 2)) / (
        shown.std(axis=(1, 2)).mean() + 1e-3
    )
    travelled = np.append(0, np.cumsum(change))
    stretches = (travelled // max(travelled[-1] / _FRAMES, _STILL)).astype(int)
    groups = np.split(sharp, np.flatnonzero(np.diff(stretches)) + 1)
    return [int(group[sharpness[group].argmax()]) for group in groups]


def brighten(path: Path, gain: float) -> None:
    """Scale a written frame's levels."""
    with Image.open(path) as image:
        brighter = image.point(lambda level: round(level * gain))
    _save(brighter, path)


def _save(image: Image.Image, path: Path) -> None:
    image.save(path, quality=96, subsampling=0)


def _candidates(path: Path, progress: bool | None) -> Iterator[tuple[Image.Image, float]]:
    # As an open file, and with no protocols, a playlist in disguise cannot fetch anything.
    with (
        path.open("rb") as data,
        av.open(data, "r", options={"protocol_whitelist": "none"}) as file,
    ):
        if not (stream := file.streams.best("video")):
            raise InputError("it has no video track")
        stream.codec_context.thread_type = "AUTO"
        if (seconds := (file.duration or 0) / av.time_base) > MAX_SECONDS:
            raise InputError(f"it is over the limit of {MAX_SECONDS // 60} minutes")
        count = stream.frames or round(seconds * (stream.guessed_rate or 30)) or None
        frames = tracked(file.decode(stream), "Reading video", count, progress)
        window, graph, last = max((count or 3000) / _WINDOWS, 1), None, 0.0
        for _, group in itertools.groupby(enumerate(frames), lambda pair: pair[0] // window):
            measured = ((_sharpness(frame), frame) for _, frame in group)
            sharpness, frame = max(measured, key=lambda pair: pair[0])
            last = (frame.time or 0) + window / float(stream.guessed_rate or 1)
            graph = graph or _converter(frame, float(stream.sample_aspect_ratio or 1))
            graph.vpush(frame)
            yield graph.vpull().to_image().rotate(frame.rotation, expand=True), sharpness
        # A trimmed clip keeps frames that it never shows, so its times are compared, not its count.
        length = float((stream.duration or 0) * (stream.time_base or 0))
        shown = last - float((stream.start_time or 0) * (stream.time_base or 0))
        if shown < 0.95 * length - 2 / float(stream.guessed_rate or 1):
            raise InputError(f"it is cut short, at {shown:.1f} of its {length:.1f} seconds")


def _sharpness(frame: Any) -> float:
    scale = min(640 / max(frame.width, frame.height), 1)
    small = frame.reformat(round(frame.width * scale), round(frame.height * scale), "gray")
    grey = small.to_ndarray().astype(np.float32)
    # The lesser of two directions, since a shake blurs along one.
    bends = (np.square(np.diff(grey, 2, axis=axis)).mean() for axis in (0, 1))
    return float(min(bends) / (grey.mean() + 1) ** 2)


def _converter(frame: Any, pixel_aspect: float) -> Any:
    size = np.array([frame.width * pixel_aspect, frame.height])
    width, height = np.round(size * min(_SIDE / size.max(), 1)).astype(int)
    options = f"{width}:{height}:flags=bicubic+accurate_rnd+full_chroma_int"
    if frame.color_trc in _HDR:
        options += ":out_transfer=bt709:out_primaries=bt709"
    graph = av.filter.Graph()
    source = graph.add_buffer(None, frame.width, frame.height, frame.format, None, frame.time_base)
    steps = graph.add("scale", options), graph.add("format", "rgb24"), graph.add("buffersink")
    graph.link_nodes(source, *steps).configure()
    return graph
