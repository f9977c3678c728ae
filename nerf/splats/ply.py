"""Splats in PLY files: Inria's layout, and PlayCanvas's compressed one."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from scipy import special

from nerf.splats.gaussians import (
    HARMONIC_0,
    MOST_HARMONICS,
    Gaussians,
    check_count,
    from_smallest_three,
    no_harmonics,
)
from scene_search.geometry.cameras import Array, unit
from scene_search.support.errors import InputError

_MOST_HEADER_BYTES = 1 << 16  # chosen by hand

# PLY has two names for each type, such as `uchar` and `uint8`.
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in _TYPES.values()}
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}

_HARMONIC_COLUMNS = (0, 9, 24, 45, 72)  # how many `f_rest` columns degrees 0 to 4 have
_CHUNK = 256  # vertices that share their bounds, in the compressed layout
_VERTICAL = re.compile(r"^comment vertical axis:(.*)", re.IGNORECASE | re.MULTILINE)
_ANTIALIASED = re.compile(  # as Brush marks it, and as Postshot does
    r"^comment +(splatrendermode: *mip|antialiased[ =]+1|postshot\.anti_aliasing *= *1)\b",
    re.IGNORECASE | re.MULTILINE,
)


class _Element(NamedTuple):
    """A table that a PLY header declares."""

    name: str
    rows: int
    columns: list[tuple[str, str]]  # each one's name and NumPy type


def read_ply(path: Path) -> Gaussians:
    """Read the binary PLY file at `path`, in either layout."""
    header = _read_header(path)
    tables = _map_tables(path, header)
    if "vertex" not in tables:
        raise InputError("it has no vertices")
    if "chunk" in tables:
        gaussians = _compressed(tables["vertex"], tables["chunk"], tables.get("sh"))
    else:
        gaussians = _plain(tables["vertex"])
    return replace(gaussians, up=_stated_up(header), antialiased=bool(_ANTIALIASED.search(header)))


def _read_header(path: Path) -> str:
    """Return the header, with one character for each of its bytes."""
    with path.open("rb") as file:
        start = file.read(_MOST_HEADER_BYTES)
    found = re.match(rb"ply\r?\n.*?\nend_header\r?\n", start, re.DOTALL)
    if not found:
        raise InputError("it has no PLY header")
    return found[0].decode("latin-1")


def _elements(header: str) -> list[_Element]:
    byte_order = "<"
    elements: list[_Element] = []
    for words in map(str.split, header.split("\n")):
        match words:
            case ["format", kind, *_]:
                if kind not in _BYTE_ORDERS:
                    raise InputError(f"its format is {kind}; save the splats as binary")
                byte_order = _BYTE_ORDERS[kind]
            case ["element", name, rows]:
                elements.append(_Element(name, int(rows), []))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].columns.append((name, byte_order + _TYPES[kind]))
            case ["property", "list", *_] if elements and elements[-1].rows == 0:
                pass  # an empty list of faces is harmless
            case ["property", *_]:
                raise InputError(f"splats have no {' '.join(words)!r}; is it a mesh?")
    return elements


def _map_tables(path: Path, header: str) -> dict[str, Array]:
    """Return each element that is not empty, as a structured array mapped from the file."""
    start = len(header)
    tables: dict[str, Array] = {}
    for name, rows, columns in _elements(header):
        if name == "vertex":
            check_count(rows)
        size = rows * np.dtype(columns).itemsize
        if not 0 <= size <= path.stat().st_size - start:
            raise InputError(f"the file is cut short: it lacks some of its {rows:,} {name} rows")
        if size:
            tables[name] = np.memmap(path, np.dtype(columns), "r", start, (rows,))
        start += size
    return tables


def _stated_up(header: str) -> Array | None:
    """Return (3,) up, if a comment states it.

    nerfstudio names an axis, after "Vertical Axis". Brush, after "Vertical axis", either names
    one, with y pointing down, or gives a vector as x, y and -z.
    """
    comments = _VERTICAL.findall(header)
    if not comments:
        return None
    words = re.split(r"[\s,]+", comments[-1].strip("[] \t\r").lower())
    if words in (["x"], ["y"], ["z"]):
        axis = np.eye(3)["xyz".index(words[0])]
        from_nerfstudio = "comment Vertical Axis" in header
        return -axis if words == ["y"] and not from_nerfstudio else axis
    try:
        vector = np.array(words, float).reshape(3) * (1, 1, -1)
    except ValueError:
        return None
    return unit(vector) if 0 < np.linalg.norm(vector) < np.inf else None


def _plain(vertices: Array) -> Gaussians:
    """Decode Inria's layout, which holds the logit of opacity and the logarithm of each scale."""
    # Read together, so that an error names all that a plain point cloud lacks.
    required = _columns(vertices, "opacity scale_0 scale_1 rot_0 rot_1 rot_2 rot_3")
    scales = np.zeros((len(vertices), 3), np.float32)  # 2D Gaussians are flat on the last axis
    scales[:, :2] = np.exp(required[:, 1:3])
    if "scale_2" in _names(vertices):
        scales[:, 2:] = np.exp(_columns(vertices, "scale_2"))
    if "f_dc_0" in _names(vertices):
        colors = 0.5 + HARMONIC_0 * _columns(vertices, "f_dc_0 f_dc_1 f_dc_2")
    else:
        colors = _columns(vertices, "red green blue") / 255
    return Gaussians(
        positions=_columns(vertices, "x y z", np.float64),  # map coordinates need every digit
        scales=scales,
        rotations=required[:, 3:],
        opacities=special.expit(required[:, 0]),
        colors=colors,
        harmonics=_harmonics(vertices),
    )


def _compressed(vertices: Array, chunks: Array, harmonic_bytes: Array | None) -> Gaussians:
    """Decode PlayCanvas's layout, which packs values as fractions of their chunk's bounds."""
    count = len(vertices)
    if len(chunks) * _CHUNK < count:
        raise InputError(f"its {len(chunks):,} chunks are too few for its {count:,} vertices")
    if harmonic_bytes is None:
        harmonics = no_harmonics(count)
    elif len(harmonic_bytes) == count:
        harmonics = (_harmonics(harmonic_bytes) - 127.5) / 32
    else:
        raise InputError(f"it has harmonics for {len(harmonic_bytes):,} of {count:,} vertices")

    positions = _bit_fields(vertices, "packed_position", (11, 10, 11))
    log_scales = _bit_fields(vertices, "packed_scale", (11, 10, 11))
    rotations = _bit_fields(vertices, "packed_rotation", (2, 10, 10, 10))
    rgba = _bit_fields(vertices, "packed_color", (8, 8, 8, 8))
    colors = rgba[:, :3]
    if "min_r" in _names(chunks):
        colors = _between_bounds(chunks, "r g b", colors)
    return Gaussians(
        positions=_between_bounds(chunks, "x y z", positions),
        scales=np.exp(_between_bounds(chunks, "scale_x scale_y scale_z", log_scales)),
        rotations=from_smallest_three(
            (rotations[:, 1:] - 0.5) * 2**0.5, np.round(3 * rotations[:, 0])
        ),
        opacities=rgba[:, 3],
        colors=colors,
        harmonics=harmonics,
    )


def _bit_fields(vertices: Array, name: str, widths: tuple[int, ...]) -> Array:
    """Return (N, F) the fields of a 32-bit column, from its top, each scaled to 0..1."""
    shifts = np.uint32(32) - np.cumsum(widths, dtype=np.uint32)
    masks = 2 ** np.array(widths, np.uint32) - 1
    fields = _columns(vertices, name, np.uint32) >> shifts & masks
    return fields.astype(np.float32) / masks.astype(np.float32)


def _between_bounds(chunks: Array, names: str, fractions: Array) -> Array:
    """Return (N, 3) the values at `fractions` (N, 3) between their chunks' named bounds."""
    low = _columns(chunks, " ".join(f"min_{name}" for name in names.split()))
    high = _columns(chunks, " ".join(f"max_{name}" for name in names.split()))
    chunk = np.arange(len(fractions)) // _CHUNK
    return low[chunk] + fractions * (high - low)[chunk]


def _harmonics(table: Array) -> Array:
    """Return (N, K, 3) from the `f_rest` columns, which hold one channel after another."""
    count = sum(name.startswith("f_rest_") for name in _names(table))
    if count not in _HARMONIC_COLUMNS:
        raise InputError(f"{count} f_rest values are no whole degree of spherical harmonics")
    if not count:
        return no_harmonics(len(table))
    per_channel = count // 3
    terms = range(min(per_channel, MOST_HARMONICS))
    names = [f"f_rest_{channel * per_channel + term}" for term in terms for channel in range(3)]
    return _columns(table, " ".join(names)).reshape(len(table), -1, 3)


def _names(table: Array) -> tuple[str, ...]:
    return table.dtype.names or ()


def _columns(table: Array, names: str, dtype: type = np.float32) -> Array:
    """Return (N, C) a copy of some columns, whose `names` are separated by spaces."""
    missing = [name for name in names.split() if name not in _names(table)]
    if missing:
        raise InputError(f"it lacks {', '.join(missing)}; a plain point cloud is not a splat")
    return structured_to_unstructured(np.asarray(table)[names.split()], dtype, copy=True)
