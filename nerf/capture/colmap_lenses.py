"""COLMAP's camera models, as this project's lenses."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.polynomial import polyval

from scene_search.geometry.cameras import Cameras
from scene_search.support.errors import InputError

# In the order of COLMAP's numbers, with their parameters; those with none here are refused.
_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 d1 d2 d3",
    "FOV": "",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "",
    "RAD_TAN_THIN_PRISM_FISHEYE": "",
    "SIMPLE_DIVISION": "",
    "DIVISION": "",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": "",
    "EQUIRECTANGULAR": "",
}
_NAMES = dict(enumerate(_MODELS))

# Chosen by hand.
_MAX_PARAMETER = 1e9  # anything larger is damage
_FIT_RADII = 512  # at which a FULL_OPENCV lens is fitted
_MAX_FIT_ERROR = 0.5  # pixels


def model_name(number: int) -> str:
    """Return the name of the camera model that a binary file calls `number`."""
    return _NAMES.get(number, f"number {number}")


def parameter_names(model: str) -> list[str]:
    """Return the parameters of a camera `model` in order. Raises InputError if unsupported."""
    if not _MODELS.get(model):
        raise InputError(f"the {model} lens is not supported; run colmap image_undistorter first")
    return _MODELS[model].split()


def make_lens(model: str, size: Sequence[float], values: Sequence[float | str]) -> Cameras:
    """Return one camera at the origin, with a COLMAP camera's lens.

    Args:
        model: the name of the camera model, such as `OPENCV`.
        size: (width, height).
        values: the model's parameters, as numbers or as their text.
    """
    given = _by_name(model, values)
    focal = (given["f"], given["f"]) if "f" in given else (given["fx"], given["fy"])
    principal = given["cx"], given["cy"]
    distortion = [given.get(name, 0) for name in ("k1", "k2", "k3", "k4", "p1", "p2")]
    camera = Cameras(np.eye(4), focal, size, principal, distortion, fisheye="FISHEYE" in model)
    denominator = [given.get(name, 0) for name in ("d1", "d2", "d3")]
    return _fit_rational(camera, denominator) if any(denominator) else camera


def _by_name(model: str, values: Sequence[float | str]) -> dict[str, float]:
    names = parameter_names(model)
    if len(values) != len(names):
        raise InputError(f"a {model} lens has {len(names)} parameters, not {len(values)}")
    parameters = dict(zip(names, map(float, values), strict=True))
    for name, value in parameters.items():
        if not abs(value) < _MAX_PARAMETER:
            raise InputError(f"a lens's {name} must be within ±{_MAX_PARAMETER:g}, not {value}")
    return parameters


def _fit_rational(camera: Cameras, denominator: list[float]) -> Cameras:
    """Replace FULL_OPENCV's ratio of polynomials by the one polynomial that fits it best.

    The ratio is sampled along a radius, out to the photo's farthest corner or to where it stops
    rising. The shift that it gives each radius r is then fitted by least squares with the terms
    r³, r⁵, r⁷ and r⁹, whose coefficients are k1 to k4.

    Args:
        camera: its k1 to k3 are the numerator's coefficients.
        denominator: the denominator's three.
    """
    corner = np.maximum(camera.principal, camera.size - camera.principal) / camera.focal
    corner_radius = np.linalg.norm(corner)
    radii = np.linspace(0, 2 * corner_radius, _FIT_RADII)
    numerator = camera.distortion[0, :3]
    distorted = radii * polyval(radii**2, (1, *numerator)) / polyval(radii**2, (1, *denominator))

    beyond = (distorted[1:] > corner_radius) | ~(np.diff(distorted) > 0)
    end = 2 + np.argmax(np.append(beyond, True))  # the first radius beyond is included
    powers = radii[:end, None] ** np.arange(3, 10, 2)
    shift = (distorted - radii)[:end]
    radial = np.linalg.lstsq(powers, shift)[0]

    error = np.abs(powers @ radial - shift).max() * camera.focal.max()
    if not error < _MAX_FIT_ERROR:
        raise InputError(
            f"this FULL_OPENCV lens bends too much, and fits only to {error:.1f} pixels; run "
            "colmap image_undistorter first"
        )
    tangential = camera.distortion[0, 4:]
    return camera.replace(distortion=[*radial, *tangential])
