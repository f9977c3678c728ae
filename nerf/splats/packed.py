"""Splats in `.splat` and `.spz` files."""

from __future__ import annotations

import gzip
import struct
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import zstandard

from nerf.splats.gaussians import BASE, Gaussians, check_count, smallest_three
from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError

_RECORD = np.dtype(
    [("position", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("turn", "u1", 4)]
)
_COORDINATE_SYSTEM = 0xADBE0003
_f = np.float32


def read_splat(path: Path) -> Gaussians:
    count, spare = divmod(path.stat().st_size, _RECORD.itemsize)
    if spare:
        raise InputError("its length is no multiple of 32 bytes: it is cut short, or not a .splat")
    check_count(count)
    rows = np.fromfile(path, _RECORD)
    rgba, turns, none = rows["rgba"] / _f(255), rows["turn"] - _f(128), np.empty((count, 0, 3), _f)
    return Gaussians(rows["position"], rows["scale"], turns, rgba[:, 3], rgba[:, :3], none)


def read_spz(path: Path) -> Gaussians:
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            return _spz(gzip.GzipFile(fileobj=file) if zipped else file)
    except (zlib.error, zstandard.ZstdError) as error:
        raise InputError(f"it is damaged ({error})") from error


def _spz(file: Any) -> Gaussians:
    magic, version, count, degree, bits, flags, streams = struct.unpack("<4sII4B", _take(file, 16))
    if magic != b"NGSP" or not 1 <= version <= 4 or degree > 4 or bits > 24:
        raise InputError("it is not an SPZ file of version 1 to 4")
    check_count(count)
    widths = 6 if version == 1 else 9, 1, 3, 3, 3 if version < 3 else 4, 3 * degree * (degree + 2)
    sizes = [count * width for width in widths if width]
    if version < 4:
        parts = [_take(file, size) for size in sizes]
        extensions = file.read(1 << 16)  # reaching the end checks the checksum
    else:
        (table_start,) = struct.unpack("<I12x", _take(file, 16))
        extensions = file.read(min(max(table_start - 32, 0), 1 << 16))
        file.seek(table_start)
        table = list(struct.iter_unpack("<QQ", _take(file, 16 * streams)))
        table = [(packed, size) for packed, size in table if size]
        if [size for _, size in table] != sizes or any(p > 2 * s + 1024 for p, s in table):
            raise InputError("its streams do not match its header")
        reader = zstandard.ZstdDecompressor().stream_reader
        parts = [_take(reader(_take(file, packed)), size) for packed, size in table]
    places, opacities, colors, scales, turns, rest = (
        np.frombuffer(part, np.uint8).reshape(count, width)
        for part, width in zip([*parts, bytearray()], widths, strict=False)
    )
    if version == 1:
        positions = places.view("<f2").astype(_f)
    else:  # 24 bits, in the top of 32
        wide = np.pad(places.reshape(count, 3, 3), ((0, 0), (0, 0), (1, 0))).view("<i4")[..., 0]
        positions = wide.astype(_f) / _f(2 ** (bits + 8))
    return Gaussians(
        positions,
        np.exp(scales / _f(16) - 10),
        np.roll(_turns(turns), 1, axis=1),
        opacities[:, 0] / _f(255),
        0.5 + BASE * (colors / _f(255) - 0.5) / 0.15,
        rest.reshape(count, rest.shape[1] // 3, 3)[:, :15] / _f(128) - 1,
        up=_stated_up(extensions) if flags & 2 else None,
        antialiased=bool(flags & 1),
    )


def _stated_up(extensions: bytes) -> Array | None:
    """From the record that numbers the axes: 1 to 8 have up along y, and 9 to 16 along z."""
    while len(extensions) >= 12:
        kind, length, axes = struct.unpack_from("<III", extensions)
        if kind == _COORDINATE_SYSTEM and 1 <= axes <= 16:
            return np.eye(3)[1 if axes <= 8 else 2] * (1 if (axes - 1) & 2 else -1)
        extensions = extensions[8 + length :]
    return None


def _turns(packed: Array) -> Array:
    """(N, 4) as x, y, z, w."""
    if packed.shape[1] == 3:
        return smallest_three(packed / _f(127.5) - 1, np.full(len(packed), 3))
    words = packed.view("<u4")
    tens = words >> np.array([20, 10, 0], np.uint32)
    others = (tens & 511).astype(_f) / (511 * 2**0.5)
    return smallest_three(np.where(tens & 512, -others, others), words[:, 0] >> 30)


def _take(file: IO[bytes], size: int) -> bytearray:
    """A piece at a time, so that memory follows what is there and not what is claimed."""
    data = bytearray()
    while len(data) < size:
        if not (piece := file.read(min(size - len(data), 1 << 24))):
            raise InputError("the file is cut short")
        data += piece
    return data
