"""Laying out the fair: a paved square, the houses around it, and the crowd. Units are metres."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.synthetic import props
from scene_search.synthetic.solids import Solid, bounding_boxes

# Chosen by eye.
_HALF_SIDE = 10.5
_HOUSES_PER_SIDE = 5
_CROWD_RADIUS = 5.2
_WALDO_SHARE = 0.65  # of that radius, within which he and his lookalikes stand
_SPOTS_TRIED = 12  # for each thing; more spread the crowd more evenly
_ENOUGH_ROOM = 1.3  # a spot that is farther than this from every thing is no better for it


@dataclass(frozen=True, eq=False)
class Thing:
    """An object at the fair.

    Attributes:
        name: its kind, such as "tree".
        centre: (3,) of the box around it.
        radius: half of that box's longest side.
        front: (3,) the direction that it faces.
    """

    name: str
    centre: Array
    radius: float
    front: Array


class Square:
    """The things of one fair, and the solids that they are made of.

    Args:
        rng: decides their places, sizes and colours.
        waldo: whether he is there.
        decoys: how many lookalikes there are.

    Attributes:
        things: every object.
        solids: each has its thing's index as its owner.
    """

    def __init__(self, rng: np.random.Generator, *, waldo: bool, decoys: int) -> None:
        self.things: list[Thing] = []
        self.solids: list[Solid] = []
        self._rng = rng
        self._add("ground", partial(props.ground, half_side=_HALF_SIDE + 1), np.zeros(2), 0)
        self._add_houses()
        self._scatter(_crowd(waldo, decoys))

    def _add(self, name: str, prop: props.Prop, spot: Array, heading: float) -> None:
        builder = props.Builder(self._rng, (spot[0], spot[1], 0), heading, len(self.things))
        prop(builder)
        self.solids += builder.solids
        lows, highs = bounding_boxes(builder.solids)
        low = lows.min(axis=0)
        high = highs.max(axis=0)
        front = np.array([np.cos(heading), np.sin(heading), 0])
        self.things.append(Thing(name, (low + high) / 2, float((high - low).max() / 2), front))

    def _add_houses(self) -> None:
        house = partial(props.house, half_width=_HALF_SIDE / _HOUSES_PER_SIDE)
        outermost = 1 - 1 / _HOUSES_PER_SIDE
        for heading in np.arange(4) * np.pi / 2:
            front = np.array([np.cos(heading), np.sin(heading)])
            along = np.array([-np.sin(heading), np.cos(heading)])
            for offset in np.linspace(-outermost, outermost, _HOUSES_PER_SIDE):
                self._add("house", house, _HALF_SIDE * (offset * along - front), heading)

    def _scatter(self, crowd: list[tuple[str, props.Prop]]) -> None:
        """Stand each thing in the clearest of a few random spots."""
        taken = np.empty((0, 2))
        for name, prop in crowd:
            radius = _CROWD_RADIUS * np.sqrt(self._rng.random(_SPOTS_TRIED))
            if "waldo" in name:
                radius *= _WALDO_SHARE
            angle = self._rng.uniform(0, 2 * np.pi, _SPOTS_TRIED)
            spots = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
            distances = np.linalg.norm(spots[:, None] - taken, axis=-1)
            room = distances.min(axis=1, initial=_ENOUGH_ROOM)
            spot = spots[room.argmax()]
            taken = np.vstack([taken, spot])
            self._add(name, prop, spot, self._rng.uniform(0, 2 * np.pi))


def _crowd(waldo: bool, decoys: int) -> list[tuple[str, props.Prop]]:
    """Return the name and prop of each thing to scatter."""
    crowd: list[tuple[str, props.Prop]] = []
    if waldo:
        crowd.append(("waldo", props.waldo))
    for trait in itertools.islice(itertools.cycle(props.TRAITS), decoys):
        crowd.append((f"waldo without {trait}", partial(props.waldo, lacking=trait)))
    for prop, count in props.CLUTTER.items():
        crowd += [(prop.__name__, prop)] * count
    return crowd
