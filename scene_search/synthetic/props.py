"""The things that stand at the fair, built from solids. Units are metres, z is up, x is front.

A prop is a function that adds one thing's solids to a `Builder`, `b`. Its sizes and colours were
chosen by eye.
"""

import colorsys
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from scene_search.synthetic.solids import Color, Pattern, Shape, Solid

Triple = tuple[float, float, float]

TRAITS = ("stripes", "hat", "glasses")  # by which Waldo is known

_RED = (0.92, 0.08, 0.1)
_WHITE = (1.0, 1.0, 1.0)
_BLACK = (0.04, 0.04, 0.05)
_DENIM = (0.2, 0.42, 0.8)
_BROWN = (0.25, 0.14, 0.07)
_WOOD = (0.55, 0.38, 0.2)
_LIPS = (0.55, 0.15, 0.12)
_DARK_GREEN = (0.05, 0.32, 0.1)
_SAND = (0.8, 0.74, 0.6)
_GREY = (0.5, 0.5, 0.46)
_GLASS = (0.1, 0.2, 0.3)
_SKINS = ((1.0, 0.8, 0.66), (0.85, 0.62, 0.45), (0.55, 0.36, 0.25))
_FACING_FRONT = Rotation.from_euler("y", 90, degrees=True).as_matrix()


class Builder:
    """Collects the solids of one thing, which are given about its foot and with x as its front.

    Args:
        rng: for a prop's random sizes and colours.
        place: where the thing stands in the world.
        heading: the angle from the world's x to its front, in radians.
        owner: its number among the things.
    """

    def __init__(self, rng: np.random.Generator, place: Triple, heading: float, owner: int) -> None:
        self.rng = rng
        self.solids: list[Solid] = []
        self._place = np.array(place)
        self._rotation = Rotation.from_euler("z", heading).as_matrix()
        self._owner = owner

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
        """Add a solid.

        Args:
            shape: its kind.
            centre: its middle.
            half: half of its size along x, y and z.
            color: its colour.
            second: the pattern's other colour. Without one, the solid is plain.
            repeats: cells of the pattern along x, y and z.
            pattern: how the two colours are mixed.
        """
        if second is None:
            second = color
            pattern = Pattern.PLAIN
        position = self._place + self._rotation @ centre
        matrix = self._rotation * half
        solid = Solid(shape, position, matrix, (color, second), pattern, repeats, self._owner)
        self.solids.append(solid)

    def disc(self, centre: Triple, radius: float, color: Color) -> None:
        """Add a thin, plain disc that faces the front, with this `centre`, `radius` and `color`."""
        self.add(Shape.CYLINDER, centre, (1, 1, 1), color)
        self.solids[-1].matrix[:] = self._rotation @ _FACING_FRONT * (radius, radius, 0.006)

    def color(self) -> Color:
        """Return a bright colour of a random hue."""
        hue, saturation, value = self.rng.uniform((0, 0.45, 0.55), (1, 0.9, 1))
        return colorsys.hsv_to_rgb(hue, saturation, value)


Prop = Callable[[Builder], None]


def _person(b: Builder, shirt: Color, legs: Color, skin: Color, traits: set[str]) -> None:
    """Add a person 1.5 m tall, with any of TRAITS."""
    stripe = _WHITE if "stripes" in traits else None
    b.add(Shape.CYLINDER, (0, 0, 0.76), (0.115, 0.16, 0.225), shirt, stripe, (0, 0, 7))  # body
    b.add(Shape.BALL, (0, 0, 1.15), (0.155, 0.16, 0.185), skin)  # head
    b.add(Shape.BALL, (-0.035, 0, 1.2), (0.155, 0.168, 0.16), _BROWN)  # hair
    b.add(Shape.BALL, (0.16, 0, 1.115), (0.03, 0.022, 0.025), skin)  # nose
    b.add(Shape.BALL, (0.118, 0, 1.055), (0.02, 0.05, 0.014), _LIPS)
    for side in (-1, 1):
        b.add(Shape.CYLINDER, (0, 0.075 * side, 0.29), (0.07, 0.068, 0.25), legs)
        b.add(Shape.BALL, (0.04, 0.08 * side, 0.04), (0.12, 0.065, 0.05), _BROWN)  # shoe
        arm = 0.2 * side
        b.add(Shape.CYLINDER, (0, arm, 0.79), (0.045, 0.045, 0.18), shirt, stripe, (0, 0, 5))
        b.add(Shape.BALL, (0, arm, 0.575), (0.045, 0.045, 0.055), skin)  # hand
        _eye(b, side, glasses="glasses" in traits)
    if "hat" in traits:
        b.add(Shape.CYLINDER, (-0.02, 0, 1.295), (0.15, 0.155, 0.03), _RED)
        b.add(Shape.BALL, (-0.02, 0, 1.33), (0.14, 0.145, 0.1), _WHITE)
        b.add(Shape.BALL, (-0.02, 0, 1.46), (0.05, 0.05, 0.05), _RED)


def _eye(b: Builder, side: int, glasses: bool) -> None:
    if glasses:
        b.disc((0.156, 0.07 * side, 1.175), 0.07, _BLACK)
        b.disc((0.16, 0.07 * side, 1.175), 0.048, _WHITE)
        b.add(Shape.BOX, (0.07, 0.148 * side, 1.185), (0.09, 0.012, 0.01), _BLACK)
    b.disc((0.164 if glasses else 0.145, 0.062 * side, 1.175), 0.018, _BLACK)


def waldo(b: Builder, lacking: str = "") -> None:
    """Add Waldo, or a lookalike who is `lacking` one of TRAITS."""
    _person(b, _RED, _DENIM, _SKINS[0], set(TRAITS) - {lacking})


def visitor(b: Builder) -> None:
    """Add a person in plain clothes."""
    shirt = b.color()
    legs = b.color()
    skin = _SKINS[b.rng.integers(len(_SKINS))]
    _person(b, shirt, legs, skin, set())


def tree(b: Builder) -> None:
    """Add a trunk with three clumps of leaves."""
    height = b.rng.uniform(1.3, 1.9)
    green = (b.rng.uniform(0.1, 0.4), 0.6, 0.15)
    b.add(Shape.CYLINDER, (0, 0, height / 2), (0.08, 0.08, height / 2), _WOOD, _BROWN, (3, 3, 0))
    half = (0.36, 0.36, 0.32)
    for x, y, z in b.rng.uniform(-0.2, 0.2, (3, 3)):
        b.add(Shape.BALL, (x, y, height + z), half, green, _DARK_GREEN, (6, 6, 6), Pattern.BLOTCHES)


def crates(b: Builder) -> None:
    """Add a stack of one to three patterned cubes, with the largest at the bottom."""
    count = b.rng.integers(1, 4)
    floor = 0.0
    for half in np.sort(b.rng.uniform(0.16, 0.34, count))[::-1]:
        first = b.color()
        second = b.color()
        pattern = Pattern(int(b.rng.integers(1, 4)))  # any but plain
        centre = (0, 0, floor + half)
        b.add(Shape.BOX, centre, (half, half, half), first, second, (3, 3, 4), pattern)
        floor += 2 * half


def barrel(b: Builder) -> None:
    """Add a barrel with dark hoops."""
    b.add(Shape.CYLINDER, (0, 0, 0.38), (0.27, 0.27, 0.38), b.color(), _BROWN, (0, 0, 5))


def ball(b: Builder) -> None:
    """Add a ball in two colours."""
    r = b.rng.uniform(0.18, 0.32)
    b.add(Shape.BALL, (0, 0, r), (r, r, r), b.color(), b.color(), (2, 2, 2))


def bench(b: Builder) -> None:
    """Add a slatted seat and back, on two legs."""
    paint = b.color()
    b.add(Shape.BOX, (0, 0, 0.35), (0.17, 0.45, 0.025), paint, _WOOD, (5, 0, 0))
    b.add(Shape.BOX, (-0.16, 0, 0.56), (0.02, 0.45, 0.14), paint, _WOOD, (0, 0, 3))
    for side in (-1, 1):
        b.add(Shape.BOX, (0, 0.38 * side, 0.17), (0.15, 0.025, 0.17), _BLACK)


def balloons(b: Builder) -> None:
    """Add five balloons on a pole."""
    b.add(Shape.CYLINDER, (0, 0, 0.7), (0.025, 0.025, 0.7), _WOOD)
    for x, y, z in b.rng.uniform(-0.22, 0.22, (5, 3)):
        b.add(Shape.BALL, (x, y, 1.5 + z), (0.14, 0.14, 0.17), b.color())


def ground(b: Builder, half_side: float) -> None:
    """Add a square of paving that reaches `half_side` each way."""
    half = (half_side, half_side, 0.5)
    b.add(Shape.BOX, (0, 0, -0.5), half, _SAND, _GREY, (36, 44, 0), Pattern.BRICKS)


def house(b: Builder, half_width: float) -> None:
    """Add a brick front that reaches `half_width` each way, with a door and five windows."""
    half_height = b.rng.uniform(2.2, 3)
    paint = b.color()
    pale = (paint[0] / 2 + 0.45, paint[1] / 2 + 0.42, paint[2] / 2 + 0.35)
    half = (0.5, half_width, half_height)
    b.add(Shape.BOX, (-0.5, 0, half_height), half, pale, paint, (0, 9, 14), Pattern.BRICKS)
    door = b.rng.integers(3)
    for bay, y in enumerate(np.linspace(-0.62, 0.62, 3) * half_width):
        if bay == door:
            b.add(Shape.BOX, (0, y, 0.95), (0.05, 0.45, 0.95), b.color(), _WOOD, (0, 5, 0))
        _window(b, y, 3.2)
        if bay != door:
            _window(b, y, 1.4)


def _window(b: Builder, y: float, z: float) -> None:
    b.add(Shape.BOX, (0, y, z), (0.04, 0.42, 0.52), _WHITE)
    b.add(Shape.BOX, (0, y, z), (0.06, 0.34, 0.44), _GLASS, _DENIM, (0, 2, 2))


# What is scattered over the square, and how many of each.
CLUTTER: dict[Prop, int] = {
    visitor: 14,
    tree: 5,
    crates: 10,
    barrel: 6,
    ball: 7,
    bench: 4,
    balloons: 4,
}
