"""The textured solids that a generated scene is made of."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from scene_search.geometry.cameras import Array

Color = tuple[float, float, float]


class Shape(IntEnum):
    """Unit shapes, each filling -1..1 on every axis."""

    BALL = 0
    BOX = 1
    CYLINDER = 2  # along z


class Pattern(IntEnum):
    """The ways in which a solid's two colours are mixed."""

    PLAIN = 0
    CHECKS = 1  # stripes, if it repeats along one axis only
    BRICKS = 2
    BLOTCHES = 3


@dataclass(frozen=True)
class Solid:
    """A unit shape, placed in the world and painted.

    Attributes:
        shape: the unit shape.
        centre: (3,) in the world.
        matrix: (3, 3) stretches and turns the unit shape.
        colors: the two that the pattern mixes. A plain solid has the first.
        pattern: how it mixes them.
        repeats: cells of the pattern across the shape, on each of its axes.
        owner: the number of the thing that it belongs to.
    """

    shape: Shape
    centre: Array
    matrix: Array
    colors: tuple[Color, Color]
    pattern: Pattern
    repeats: tuple[float, float, float]
    owner: int


def bounding_boxes(solids: list[Solid]) -> tuple[Array, Array]:
    """Return the low and high corners, each (N, 3), of a box around each of `solids`."""
    centres = np.array([solid.centre for solid in solids])
    reach = np.array([np.abs(solid.matrix).sum(axis=1) for solid in solids])
    return centres - reach, centres + reach
