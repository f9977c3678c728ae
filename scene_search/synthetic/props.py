"""The things that stand at the fair, built from solids. Units are metres, z is up, x is front."""

from __future__ import annotations

import colorsys
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.synthetic.tracer import Color, Pattern, Shape, Solid

Triple = tuple[float, float, float]

RED, WHITE, BLACK = (0.92, 0.08, 0.1), (1.0, 1.0, 1.0), (0.04, 0.04, 0.05)
_DENIM, _HAIR, _WOOD = (0.2, 0.42, 0.8), (0.25, 0.14, 0.07), (0.55, 0.38, 0.2)
_SKINS = ((1.0, 0.8, 0.66), (0.85, 0.62, 0.45), (0.55, 0.36, 0.25))
_FACING_FRONT = Rotation.from_euler("y", 90, degrees=True).as_matrix()


class Builder:
    """Collects the solids of one thing, which stands at `place` (x, y) turned by `heading`."""

    def __init__(self, rng: np.random.Generator, place: Triple, heading: float, owner: int) -> None:
        self.rng, self.solids, self._owner = rng, list[Solid](), owner
        self._place, self._turn = np.array(place), Rotation.from_euler("z", heading).as_matrix()

    def add(
        self,
        shape: Shape,
        centre: Triple,
        half: Triple,
        color: Color,
        second: Color | None = None,
        repeats: Triple = (0, 0, 0),
        pattern: Pattern = Pattern.CHECKS,
    ) -> None:
        """A solid with these half sides, plain unless it has a `second` colour."""
        where, matrix = self._place + self._turn @ centre, self._turn * half
        looks = (color, second or color), pattern if second else Pattern.PLAIN, repeats
        self.solids.append(Solid(shape, where, matrix, *looks, self._owner))

    def disc(self, centre: Triple, radius: float, color: Color) -> None:
        """A thin disc that faces the front."""
        self.add(Shape.CYLINDER, centre, (1, 1, 1), color)
        self.solids[-1].matrix[:] = self._turn @ _FACING_FRONT * (radius, radius, 0.006)

    def color(self) -> Color:
        """A bright colour of any hue."""
        return colorsys.hsv_to_rgb(*self.rng.uniform((0, 0.45, 0.55), (1, 0.9, 1)))


def figure(b: Builder, shirt: Color, legs: Color, skin: Color, traits: set[str]) -> None:
    """A person 1.5 m tall, with any of the traits `stripes`, `hat` and `glasses`."""
    stripe = WHITE if "stripes" in traits else None
    b.add(Shape.CYLINDER, (0, 0, 0.76), (0.115, 0.16, 0.225), shirt, stripe, (0, 0, 7))
    b.add(Shape.BALL, (0, 0, 1.15), (0.155, 0.16, 0.185), skin)
    b.add(Shape.BALL, (-0.035, 0, 1.2), (0.155, 0.168, 0.16), _HAIR)
    b.add(Shape.BALL, (0.16, 0, 1.115), (0.03, 0.022, 0.025), skin)
    b.add(Shape.BALL, (0.118, 0, 1.055), (0.02, 0.05, 0.014), (0.55, 0.15, 0.12))
    for side in (-1, 1):
        b.add(Shape.CYLINDER, (0, 0.075 * side, 0.29), (0.07, 0.068, 0.25), legs)
        b.add(Shape.BALL, (0.04, 0.08 * side, 0.04), (0.12, 0.065, 0.05), _HAIR)
        b.add(Shape.CYLINDER, (0, 0.2 * side, 0.79), (0.045, 0.045, 0.18), shirt, stripe, (0, 0, 5))
        b.add(Shape.BALL, (0, 0.2 * side, 0.575), (0.045, 0.045, 0.055), skin)
        if "glasses" in traits:
            b.disc((0.156, 0.07 * side, 1.175), 0.07, BLACK)
            b.disc((0.16, 0.07 * side, 1.175), 0.048, WHITE)
            b.add(Shape.BOX, (0.07, 0.148 * side, 1.185), (0.09, 0.012, 0.01), BLACK)
        b.disc((0.164 if "glasses" in traits else 0.145, 0.062 * side, 1.175), 0.018, BLACK)
    if "hat" in traits:
        b.add(Shape.CYLINDER, (-0.02, 0, 1.295), (0.15, 0.155, 0.03), RED)
        b.add(Shape.BALL, (-0.02, 0, 1.33), (0.14, 0.145, 0.1), WHITE)
        b.add(Shape.BALL, (-0.02, 0, 1.46), (0.05, 0.05, 0.05), RED)


def waldo(b: Builder, lacking: str = "") -> None:
    figure(b, RED, _DENIM, _SKINS[0], {"stripes", "hat", "glasses"} - {lacking})


def visitor(b: Builder) -> None:
    figure(b, b.color(), b.color(), _SKINS[b.rng.integers(len(_SKINS))], set())


def tree(b: Builder) -> None:
    height, green = b.rng.uniform(1.3, 1.9), (b.rng.uniform(0.1, 0.4), 0.6, 0.15)
    b.add(Shape.CYLINDER, (0, 0, height / 2), (0.08, 0.08, height / 2), _WOOD, _HAIR, (3, 3, 0))
    for x, y, z in b.rng.uniform(-0.2, 0.2, (3, 3)):
        leaves = green, (0.05, 0.32, 0.1), (6, 6, 6), Pattern.BLOTCHES
        b.add(Shape.BALL, (x, y, height + z), (0.36, 0.36, 0.32), *leaves)


def crates(b: Builder) -> None:
    floor = 0.0
    for half in np.sort(b.rng.uniform(0.16, 0.34, b.rng.integers(1, 4)))[::-1]:
        looks = b.color(), b.color(), (3, 3, 4), Pattern(int(b.rng.integers(1, 4)))
        b.add(Shape.BOX, (0, 0, floor + half), (half, half, half), *looks)
        floor += 2 * half


def barrel(b: Builder) -> None:
    b.add(Shape.CYLINDER, (0, 0, 0.38), (0.27, 0.27, 0.38), b.color(), _HAIR, (0, 0, 5))


def ball(b: Builder) -> None:
    r = b.rng.uniform(0.18, 0.32)
    b.add(Shape.BALL, (0, 0, r), (r, r, r), b.color(), b.color(), (2, 2, 2))


def bench(b: Builder) -> None:
    paint = b.color()
    b.add(Shape.BOX, (0, 0, 0.35), (0.17, 0.45, 0.025), paint, _WOOD, (5, 0, 0))
    b.add(Shape.BOX, (-0.16, 0, 0.56), (0.02, 0.45, 0.14), paint, _WOOD, (0, 0, 3))
    for side in (-1, 1):
        b.add(Shape.BOX, (0, 0.38 * side, 0.17), (0.15, 0.025, 0.17), BLACK)


def balloons(b: Builder) -> None:
    b.add(Shape.CYLINDER, (0, 0, 0.7), (0.025, 0.025, 0.7), _WOOD)
    for x, y, z in b.rng.uniform(-0.22, 0.22, (5, 3)):
        b.add(Shape.BALL, (x, y, 1.5 + z), (0.14, 0.14, 0.17), b.color())


def house(b: Builder, half_width: float) -> None:
    """A front on the square, with its door and windows."""
    half_height, paint = b.rng.uniform(2.2, 3), b.color()
    pale = (paint[0] / 2 + 0.45, paint[1] / 2 + 0.42, paint[2] / 2 + 0.35)
    bricks = pale, paint, (0, 9, 14), Pattern.BRICKS
    b.add(Shape.BOX, (-0.5, 0, half_height), (0.5, half_width, half_height), *bricks)
    door = b.rng.integers(3)
    for i, y in enumerate(np.linspace(-0.62, 0.62, 3) * half_width):
        if i == door:
            b.add(Shape.BOX, (0, y, 0.95), (0.05, 0.45, 0.95), b.color(), _WOOD, (0, 5, 0))
        for z in (3.2, 1.4)[: 1 + (i != door)]:
            b.add(Shape.BOX, (0, y, z), (0.04, 0.42, 0.52), WHITE)
            b.add(Shape.BOX, (0, y, z), (0.06, 0.34, 0.44), (0.1, 0.2, 0.3), _DENIM, (0, 2, 2))


# What is scattered over the square, and how many of each.
CLUTTER: dict[Callable[[Builder], None], int] = {
    visitor: 14,
    tree: 5,
    crates: 10,
    barrel: 6,
    ball: 7,
    bench: 4,
    balloons: 4,
}
