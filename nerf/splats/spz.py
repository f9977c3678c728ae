"""Splats in `.spz` files, of versions 1 to 4.

After a header, each attribute of all the Gaussians is stored in turn, quantised to bytes. Up to
version 3 the whole file is gzipped. From version 4 each attribute is a Zstandard stream.
"""

import gzip
import io
import struct
import zlib
from compression import zstd
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from nerf.splats.gaussians import (
    HARMONIC_0,
    MOST_HARMONICS,
    Gaussians,
    check_count,
    from_smallest_three,
)
from scene_search.geometry.cameras import Array
from scene_search.support.errors import InputError

# From the format.
_GZIP_MAGIC = b"\x1f\x8b"
_SPZ_MAGIC = b"NGSP"
_ANTIALIASED_FLAG = 1
_EXTENSIONS_FLAG = 2
_COORDINATE_SYSTEM = 0xADBE0003  # the kind of extension that names the axes
_COLOR_SCALE = 0.15  # what the coefficient of degree 0 was multiplied by, to fit a byte

# Chosen by hand, to bound what a damaged file can make us allocate.
_MOST_EXTENSION_BYTES = 1 << 16
_READ_BYTES = 1 << 24


class _Header(NamedTuple):
    magic: bytes
    version: int
    gaussians: int
    degree: int  # of the spherical harmonics
    fraction_bits: int  # of a position's 24
    flags: int
    streams: int  # from version 4

    def widths(self) -> dict[str, int]:
        """Return the bytes that one Gaussian has of each attribute, in the file's order."""
        return {
            "positions": 6 if self.version == 1 else 9,
            "opacities": 1,
            "colors": 3,
            "scales": 3,
            "rotations": 3 if self.version < 3 else 4,
            "harmonics": 3 * self.degree * (self.degree + 2),
        }


def read_spz(path: Path) -> Gaussians:
    """Read the `.spz` file at `path`."""
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == _GZIP_MAGIC
            file.seek(0)
            return _read(gzip.GzipFile(fileobj=file) if zipped else file)
    except (zlib.error, zstd.ZstdError) as error:
        raise InputError(f"it is damaged ({error})") from error


def _read(file: Any) -> Gaussians:
    header = _read_header(file)
    count = header.gaussians
    widths = header.widths()
    sizes = {name: count * width for name, width in widths.items() if width}
    if header.version < 4:
        data = {name: _take(file, size) for name, size in sizes.items()}
        extensions = file.read(_MOST_EXTENSION_BYTES)  # reaching the end checks gzip's checksum
    else:
        data, extensions = _read_streams(file, header.streams, sizes)
    stored = {
        name: np.frombuffer(data.get(name, b""), np.uint8).reshape(count, width)
        for name, width in widths.items()
    }
    harmonics = stored["harmonics"].reshape(count, widths["harmonics"] // 3, 3)
    return Gaussians(
        positions=_positions(stored["positions"], header),
        scales=np.exp(stored["scales"] / float32(16) - 10),
        rotations=np.roll(_rotations(stored["rotations"]), 1, axis=1),
        opacities=stored["opacities"][:, 0] / float32(255),
        colors=0.5 + HARMONIC_0 * (stored["colors"] / float32(255) - 0.5) / _COLOR_SCALE,
        harmonics=harmonics[:, :MOST_HARMONICS] / float32(128) - 1,
        up=_stated_up(extensions) if header.flags & _EXTENSIONS_FLAG else None,
        antialiased=bool(header.flags & _ANTIALIASED_FLAG),
    )


def _read_header(file: Any) -> _Header:
    header = _Header(*struct.unpack("<4sII4B", _take(file, 16)))
    if header.magic != _SPZ_MAGIC:
        raise InputError(f"it is not an SPZ file: it begins {header.magic!r}, not {_SPZ_MAGIC!r}")
    if not 1 <= header.version <= 4:
        raise InputError(f"its SPZ version is {header.version}; only 1 to 4 can be read")
    if header.degree > 4:
        raise InputError(f"its spherical harmonics have degree {header.degree}; the limit is 4")
    if header.fraction_bits > 24:
        raise InputError(f"its positions claim {header.fraction_bits} fractional bits out of 24")
    check_count(header.gaussians)
    return header


def _read_streams(
    file: Any, streams: int, sizes: dict[str, int]
) -> tuple[dict[str, bytearray], bytes]:
    """Return the attributes and the extensions of a version 4 file, given each attribute's size.

    The header has 16 more bytes. Then come the extensions, a table of the streams, and the streams.
    """
    (table_start,) = struct.unpack("<I12x", _take(file, 16))
    extensions = file.read(min(max(table_start - 32, 0), _MOST_EXTENSION_BYTES))
    file.seek(table_start)
    entries = struct.iter_unpack("<QQ", _take(file, 16 * streams))
    table = [(compressed, size) for compressed, size in entries if size]
    stated = [size for _, size in table]
    if stated != list(sizes.values()):
        raise InputError(
            f"its streams do not match its header: they hold {stated} bytes, "
            f"not {list(sizes.values())}"
        )
    data = {}
    for name, (compressed, size) in zip(sizes, table, strict=True):
        if compressed > 2 * size + 1024:
            raise InputError(f"its {name} claim {compressed:,} compressed bytes for only {size:,}")
        stream = io.BytesIO(_take(file, compressed))
        data[name] = _take(zstd.ZstdFile(stream), size)
    return data, extensions


def _positions(stored: Array, header: _Header) -> Array:
    """Return (N, 3) from half floats in version 1, and from 24-bit fixed point after it."""
    if header.version == 1:
        return stored.view("<f2").astype(float32)
    # With a zero byte below them, the 24 bits are an int32 of the right sign.
    padded = np.pad(stored.reshape(-1, 3, 3), ((0, 0), (0, 0), (1, 0)))
    return padded.view("<i4")[..., 0].astype(float32) / float32(2 ** (header.fraction_bits + 8))


def _rotations(stored: Array) -> Array:
    """Return quaternions (N, 4) as x, y, z, w.

    Three bytes are x, y and z. Four are two bits for the place of the largest part, and then a
    sign and nine bits for each of the others.
    """
    if stored.shape[1] == 3:
        return from_smallest_three(stored / float32(127.5) - 1, np.full(len(stored), 3))
    words = stored.view("<u4")
    fields = words >> np.array([20, 10, 0], np.uint32)
    sizes = (fields & 511).astype(float32) / (511 * 2**0.5)
    return from_smallest_three(np.where(fields & 512, -sizes, sizes), words[:, 0] >> 30)


def _stated_up(extensions: bytes) -> Array | None:
    """Return (3,) up from the extension that numbers the coordinate system, if there is one.

    Systems 1 to 8 have up along y, and 9 to 16 along z. Bit 1 of the number less one is its sign.
    """
    while len(extensions) >= 12:
        kind, length, system = struct.unpack_from("<III", extensions)
        if kind == _COORDINATE_SYSTEM and 1 <= system <= 16:
            axis = 1 if system <= 8 else 2
            sign = 1 if (system - 1) & 2 else -1
            return np.eye(3)[axis] * sign
        extensions = extensions[8 + length :]
    return None


def _take(file: Any, size: int) -> bytearray:
    """Read exactly `size` bytes, in pieces, so that memory follows what is there, not the claim."""
    data = bytearray()
    while len(data) < size:
        piece = file.read(min(size - len(data), _READ_BYTES))
        if not piece:
            raise InputError("the file is cut short")
        data += piece
    return data
