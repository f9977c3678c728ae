"""Splats in PLY files: Inria's layout, and PlayCanvas's compressed one."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from scipy import special

from nerf.splats.gaussians import BASE, Gaussians, check_count, smallest_three
from scene_search.geometry.cameras import Array, unit
from scene_search.support.errors import InputError

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in _TYPES.values()}
_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
_CHUNK = 256
_VERTICAL = re.compile(r"^comment vertical axis:(.*)", re.IGNORECASE | re.MULTILINE)
_ANTIALIASED = re.compile(  # as Brush marks it, and as Postshot does
    r"^comment +(splatrendermode: *mip|antialiased[ =]+1|postshot\.anti_aliasing *= *1)\b",
    re.IGNORECASE | re.MULTILINE,
)


def read_ply(path: Path) -> Gaussians:
    header, elements = _elements(path)
    if "vertex" not in elements:
        raise InputError("it has no vertices")
    if "chunk" in elements:
        gaussians = _compressed(elements["vertex"], elements["chunk"], elements.get("sh"))
    else:
        gaussians = _plain(elements["vertex"])
    return replace(gaussians, up=_stated_up(header), antialiased=bool(_ANTIALIASED.search(header)))


def _stated_up(header: str) -> Array | None:
    """nerfstudio names an axis. So does Brush, whose y points down, or it gives x, y and -z."""
    if not (stated := _VERTICAL.findall(header)):
        return None
    words = re.split(r"[\s,]+", stated[-1].strip("[] \t\r").lower())
    if words in (["x"], ["y"], ["z"]):
        axis = np.eye(3)["xyz".index(words[0])]
        return -axis if words == ["y"] and "comment Vertical Axis" not in header else axis
    with suppress(ValueError):
        vector = np.array(words, float).reshape(3) * (1, 1, -1)
        return unit(vector) if 0 < np.linalg.norm(vector) < np.inf else None
    return None


def _plain(vertices: Array) -> Gaussians:
    shape = _columns(vertices, "opacity scale_0 scale_1 rot_0 rot_1 rot_2 rot_3")
    scales = np.zeros((len(vertices), 3), np.float32)  # 2D Gaussians are flat on the last axis
    scales[:, :2] = np.exp(shape[:, 1:3])
    if "scale_2" in _names(vertices):
        scales[:, 2:] = np.exp(_columns(vertices, "scale_2"))
    if "f_dc_0" in _names(vertices):
        colors = 0.5 + BASE * _columns(vertices, "f_dc_0 f_dc_1 f_dc_2")
    else:
        colors = _columns(vertices, "red green blue") / 255
    positions = _columns(vertices, "x y z", np.float64)  # map coordinates need every digit
    opacities = special.expit(shape[:, 0])
    return Gaussians(positions, scales, shape[:, 3:], opacities, colors, _harmonics(vertices))


def _elements(path: Path) -> tuple[str, dict[str, Array]]:
    """The header, and each element's rows, mapped from the file."""
    with path.open("rb") as file:
        found = re.match(rb"ply\r?\n.*?\nend_header\r?\n", file.read(1 << 16), re.DOTALL)
    if not found:
        raise InputError("it has no PLY header")
    header, order, layouts = found[0].decode("latin-1"), "<", []
    for words in map(str.split, header.split("\n")):
        match words:
            case ["format", kind, *_]:
                if not (order := _ORDERS.get(kind, "")):
                    raise InputError(f"its format is {kind}; save the splats as binary")
            case ["element", name, number]:
                layouts.append((name, int(number), list[tuple[str, str]]()))
            case ["property", kind, name] if layouts and kind in _TYPES:
                layouts[-1][2].append((name, order + _TYPES[kind]))
            case ["property", "list", *_] if layouts and layouts[-1][1] == 0:
                pass
            case ["property", *_]:
                raise InputError(f"splats have no {' '.join(words)!r}; is it a mesh?")
    start, elements = found.end(), dict[str, Array]()
    for name, count, fields in layouts:
        if name == "vertex":
            check_count(count)
        size = count * np.dtype(fields).itemsize
        if not 0 <= size <= path.stat().st_size - start:
            raise InputError(f"the file is cut short: it lacks some of its {count:,} {name} rows")
        if size:
            elements[name] = np.memmap(path, np.dtype(fields), "r", start, (count,))
        start += size
    return header, elements


def _names(rows: Array) -> tuple[str, ...]:
    return rows.dtype.names or ()


def _columns(rows: Array, names: str, dtype: type = np.float32) -> Array:
    if missing := [name for name in names.split() if name not in _names(rows)]:
        raise InputError(f"it lacks {', '.join(missing)}; a plain point cloud is not a splat")
    return structured_to_unstructured(np.asarray(rows)[names.split()], dtype, copy=True)


def _harmonics(rows: Array) -> Array:
    count = sum(name.startswith("f_rest_") for name in _names(rows))
    if count not in (0, 9, 24, 45, 72):
        raise InputError(f"{count} f_rest values are no whole degree of spherical harmonics")
    if not count:
        return np.empty((len(rows), 0, 3), np.float32)
    names = [f"f_rest_{k + c * count // 3}" for k in range(min(count // 3, 15)) for c in range(3)]
    return _columns(rows, " ".join(names)).reshape(len(rows), -1, 3)


def _compressed(vertices: Array, chunks: Array, rest: Array | None) -> Gaussians:
    if len(chunks) * _CHUNK < len(vertices) or (rest is not None and len(rest) != len(vertices)):
        raise InputError("its chunks or harmonics do not match its vertices")

    def shares(name: str, bits: tuple[int, ...]) -> Array:
        """The fields of a packed number, from its top, each from 0 to 1."""
        shifts, tops = (
            np.uint32(32) - np.cumsum(bits, dtype=np.uint32),
            2 ** np.array(bits, np.uint32) - 1,
        )
        packed = _columns(vertices, f"packed_{name}", np.uint32)
        return (packed >> shifts & tops).astype(np.float32) / tops.astype(np.float32)

    def within(names: str, values: Array) -> Array:
        low, high = (_columns(chunks, names.replace("?", end)) for end in ("min", "max"))
        chunk = np.arange(len(vertices)) // _CHUNK
        return low[chunk] + values * (high - low)[chunk]

    color, turn = shares("color", (8, 8, 8, 8)), shares("rotation", (2, 10, 10, 10))
    harmonics: Array = np.empty((len(vertices), 0, 3), np.float32)
    if rest is not None:
        harmonics = (_harmonics(rest) - 127.5) / 32
    return Gaussians(
        within("?_x ?_y ?_z", shares("position", (11, 10, 11))),
        np.exp(within("?_scale_x ?_scale_y ?_scale_z", shares("scale", (11, 10, 11)))),
        smallest_three((turn[:, 1:] - 0.5) * 2**0.5, np.round(3 * turn[:, 0])),
        color[:, 3],
        within("?_r ?_g ?_b", color[:, :3]) if "min_r" in _names(chunks) else color[:, :3],
        harmonics,
    )
