"""A video's sharp, spread-out frames, upright and in 8-bit sRGB."""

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

_HDR_TRANSFERS = (16, 18)  # FFmpeg's numbers for the PQ and HLG transfer functions

# The rest were chosen by hand. More or larger frames give a finer scene, which is slower to pose.
MAX_SECONDS = 1800
_WINDOWS = 300  # a video is cut into this many, and the sharpest frame of each is a candidate
_FRAMES = 150  # about this many candidates are kept, at most
_SIDE = 1920  # the longest side of a kept frame
_JPEG_QUALITY = 96

_SHARPNESS_SIDE = 640  # sharpness is measured on a copy of this size
_NEIGHBOURS = 7  # a candidate's sharpness is compared with the median of this many around it,
_BLURRED = 0.5  # and it is blurred if it has less than this share of that
_THUMBNAIL = (32, 32)  # motion is measured on copies of this size
_LEAST_CHANGE = 0.02  # less change than this, as a share of the contrast, is no new view

_GUESSED_RATE = 30  # frames a second, if the file does not say
_GUESSED_COUNT = 3000  # frames, if it does not say its length either
_LEAST_DECODED = 0.95  # a video is cut short if less than this share of its length decodes,
_SPARE_FRAMES = 2  # less this many frames


def extract(path: Path, folder: Path, progress: bool | None) -> list[Path]:
    """Write a video's best frames as JPEGs, and return their files in order.

    Args:
        path: the video file.
        folder: an existing folder for the frames.
        progress: show a bar on standard error; if None, when that is a terminal.
    """
    files = []
    sharpness = []
    thumbnails = []
    with blame(str(path)):
        if not path.stat().st_size:
            raise InputError("it is empty")
        try:
            for number, (image, measure) in enumerate(_candidates(path, progress)):
                files.append(folder / f"{number:05}.jpg")
                _save(image, files[-1])
                sharpness.append(measure)
                thumbnails.append(np.asarray(image.convert("L").resize(_THUMBNAIL), float))
        except av.FFmpegError as error:
            raise InputError(f"not a video, or damaged ({error.strerror})") from error
    if not files:
        return []
    chosen = [files[i] for i in choose(np.array(sharpness), np.array(thumbnails))]
    for file in set(files) - set(chosen):
        file.unlink()
    return chosen


def choose(sharpness: Array, thumbnails: Array) -> list[int]:
    """Return the indices of the frames to keep: the sharpest in each equal stretch of motion.

    Frames much less sharp than their neighbours go first. Motion is then the summed change
    between successive thumbnails, so a pause gives one frame and a quick turn gives many.

    Args:
        sharpness: (N,) of each frame, in order.
        thumbnails: (N, h, w) their grey levels, from 0 to 255.
    """
    usual = ndimage.median_filter(sharpness, _NEIGHBOURS, mode="mirror")
    sharp = np.flatnonzero(sharpness >= _BLURRED * usual)
    brightness = thumbnails[sharp].mean(axis=(1, 2), keepdims=True)
    levelled = thumbnails[sharp] / (brightness + 1)
    contrast = levelled.std(axis=(1, 2)).mean()
    change = np.abs(np.diff(levelled, axis=0)).mean(axis=(1, 2)) / (contrast + 1e-3)
    travelled = np.append(0, np.cumsum(change))
    stretch = max(travelled[-1] / _FRAMES, _LEAST_CHANGE)
    stretch_of = (travelled // stretch).astype(int)
    groups = np.split(sharp, np.flatnonzero(np.diff(stretch_of)) + 1)
    return [int(group[sharpness[group].argmax()]) for group in groups]


def brighten(path: Path, gain: float) -> None:
    """Multiply the levels of the frame at `path` by `gain`, and write it back."""
    with Image.open(path) as image:
        brighter = image.point(lambda level: round(level * gain))
    _save(brighter, path)


def _save(image: Image.Image, path: Path) -> None:
    image.save(path, quality=_JPEG_QUALITY, subsampling=0)


def _candidates(path: Path, progress: bool | None) -> Iterator[tuple[Image.Image, float]]:
    """Yield the sharpest frame of each window of a video, upright, with its sharpness."""
    # As an open file, and with no protocols, a playlist in disguise cannot fetch anything.
    with (
        path.open("rb") as data,
        av.open(data, "r", options={"protocol_whitelist": "none"}) as file,
    ):
        stream = file.streams.best("video")
        if not stream:
            raise InputError("it has no video track")
        stream.codec_context.thread_type = "AUTO"
        count = _frame_count(file, stream)
        window = max((count or _GUESSED_COUNT) / _WINDOWS, 1)  # in frames
        frames = tracked(file.decode(stream), "Reading video", count, progress)
        converter = None
        end_time = 0.0
        for sharpness, frame in _sharpest_of_each(frames, window):
            end_time = (frame.time or 0) + window / float(stream.guessed_rate or 1)
            converter = converter or _converter(frame, float(stream.sample_aspect_ratio or 1))
            converter.vpush(frame)
            image = converter.vpull().to_image()
            yield image.rotate(frame.rotation, expand=True), sharpness
        _check_complete(stream, end_time)


def _frame_count(file: Any, stream: Any) -> int | None:
    """Return about how many frames there are, if the file says. Refuses one that is too long."""
    seconds = (file.duration or 0) / av.time_base
    if seconds > MAX_SECONDS:
        raise InputError(
            f"at {seconds / 60:.1f} minutes, it is over the limit of {MAX_SECONDS // 60} minutes"
        )
    by_duration = round(seconds * (stream.guessed_rate or _GUESSED_RATE))
    return stream.frames or by_duration or None


def _sharpest_of_each(frames: Iterator[Any], window: float) -> Iterator[tuple[float, Any]]:
    """Yield the greatest sharpness in each run of `window` frames, with its frame."""
    for _, run in itertools.groupby(enumerate(frames), lambda pair: pair[0] // window):
        measured = ((_sharpness(frame), frame) for _, frame in run)
        yield max(measured, key=lambda pair: pair[0])


def _check_complete(stream: Any, end_time: float) -> None:
    """Raise InputError if a stream's frames ended, at `end_time`, well before it says they do.

    A trimmed clip keeps frames that it never shows, so its times are compared, not its count.
    """
    time_base = stream.time_base or 0
    length = float((stream.duration or 0) * time_base)
    decoded = end_time - float((stream.start_time or 0) * time_base)
    if decoded < _LEAST_DECODED * length - _SPARE_FRAMES / float(stream.guessed_rate or 1):
        raise InputError(f"it is cut short, at {decoded:.1f} of its {length:.1f} seconds")


def _sharpness(frame: Any) -> float:
    """Return a frame's mean squared second difference, relative to its brightness.

    It is the lesser of those down and across the frame, since a shake blurs along one direction.
    """
    scale = min(_SHARPNESS_SIDE / max(frame.width, frame.height), 1)
    small = frame.reformat(round(frame.width * scale), round(frame.height * scale), "gray")
    grey = small.to_ndarray().astype(np.float32)
    energies = (np.square(np.diff(grey, 2, axis=axis)).mean() for axis in (0, 1))
    return float(min(energies) / (grey.mean() + 1) ** 2)


def _converter(frame: Any, pixel_aspect: float) -> Any:
    """Return an FFmpeg filter graph from frames like this one to small RGB with square pixels."""
    size = np.array([frame.width * pixel_aspect, frame.height])
    width, height = np.round(size * min(_SIDE / size.max(), 1)).astype(int)
    options = f"{width}:{height}:flags=bicubic+accurate_rnd+full_chroma_int"
    if frame.color_trc in _HDR_TRANSFERS:
        options += ":out_transfer=bt709:out_primaries=bt709"
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(None, frame.width, frame.height, frame.format, None, frame.time_base),
        graph.add("scale", options),
        graph.add("format", "rgb24"),
        graph.add("buffersink"),
    )
    graph.configure()
    return graph
