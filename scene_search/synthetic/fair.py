"""A cluttered town square, generated from a seed, with Waldo somewhere in it."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from scene_search.geometry.cameras import Array, Cameras
from scene_search.geometry.worlds import Worlds
from scene_search.io.files import check_free
from scene_search.io.transforms import to_frames
from scene_search.protocols.views import Views
from scene_search.support.memo import Memo
from scene_search.support.threads import parallel
from scene_search.synthetic import props
from scene_search.synthetic.tracer import Pattern, Shape, Solid, Tracer

_SQUARE, _CROWD, _WALK = 10.5, 5.2, 9.5  # half the square's side; radii of the crowd and cameras
_TRAITS = ("stripes", "hat", "glasses")
_SUBPIXELS = 0.5 + np.array([(1, 3), (3, -1), (-1, -3), (-3, 1)]) / 8


@dataclass(frozen=True, eq=False)
class Thing:
    """An object at the fair, the sphere around it, and the direction (3,) that it faces."""

    name: str
    centre: Array
    radius: float
    front: Array


def portrait() -> Array:
    """(448, 224, 3) Waldo alone against the sky: the example picture to search with."""
    builder = props.Builder(np.random.default_rng(0), (0, 0, 0), 0, 0)
    props.waldo(builder)
    camera = Cameras.look_at((6, 0.6, 1.8), (0, 0, 0.76), fov=16, size=(448, 896))
    return Tracer(builder.solids).trace(camera)[0].reshape(448, 2, 224, 2, 3).mean(axis=(1, 3))


class Fair:
    """A scene with exact colour, depth and object masks. Units are metres and z is up.

    Args:
        photos: how many cameras circle the square.
        size: their (width, height).
        waldo: whether he is there, in red and white stripes, a bobble hat and glasses.
        decoys: how many lookalikes there are, each lacking one of those three.

    Attributes:
        things: every object; `labels` numbers them in this order.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        photos: int = 36,
        size: tuple[int, int] = (1024, 640),
        waldo: bool = True,
        decoys: int = 0,
    ) -> None:
        self.name, self.up, self.things = f"fair {seed}", np.array([0.0, 0, 1]), list[Thing]()
        self._rng, self._solids = np.random.default_rng(seed), list[Solid]()
        self.memo = Memo()
        self._build_square()
        cast: list[tuple[str, Callable[[props.Builder], None]]] = [("waldo", props.waldo)] * waldo
        for lacking in np.resize(_TRAITS, decoys):
            cast.append((f"waldo without {lacking}", partial(props.waldo, lacking=lacking)))
        cast += [(make.__name__, make) for make, n in props.CLUTTER.items() for _ in range(n)]
        self._scatter(cast)
        self._tracer = Tracer(self._solids)

        turn = 2 * np.pi * (np.arange(photos) + self._rng.random()) / photos
        heights = np.resize([2.6, 5.0, 3.6], photos) + self._rng.uniform(-0.2, 0.2, photos)
        positions = np.stack([_WALK * np.cos(turn), _WALK * np.sin(turn), heights], axis=1)
        targets = self._rng.uniform(-1.2, 1.2, (photos, 3)) * (1, 1, 0.2) + positions * (
            0.15,
            0.15,
            0,
        )
        fov = np.degrees(2 * np.arctan(0.8 * size[1] / max(size)))
        self.cameras = Cameras.look_at(positions, targets, fov=fov, size=size)

    def render(self, cameras: Cameras) -> Views:
        """One ray through each pixel's centre. The sky has infinite depth."""
        color, depth, _ = self._tracer.trace(cameras)
        return Views(cameras, color, depth, np.ones_like(depth))

    def still(self, cameras: Cameras) -> Views:
        """Colour, averaged over four rays in each pixel that differs from a neighbour."""
        color = np.ascontiguousarray(self._tracer.trace(cameras)[0])
        for camera, image in zip(cameras, color, strict=True):
            edge = np.zeros(image.shape[:2], bool)
            for marks, values in ((edge, image), (edge.T, image.transpose(1, 0, 2))):
                step = np.abs(values[1:] - values[:-1]) @ np.ones(3, np.float32) > 0.15
                marks[1:] |= step
                marks[:-1] |= step
            pixels = np.argwhere(edge)[:, None, ::-1] + _SUBPIXELS
            samples = self._tracer.colors(camera, pixels.reshape(-1, 2))
            image[edge] = samples.reshape(-1, len(_SUBPIXELS), 3).mean(axis=1)
        return Views(cameras, color)

    def labels(self, cameras: Cameras) -> Array:
        """(N, H, W) the index in `things` of what each pixel shows; -1 for the sky."""
        return self._tracer.trace(cameras)[2]

    @property
    def worlds(self) -> Worlds:
        """Where other tools put this world, for exporting cameras."""
        return Worlds()

    def mask(self, cameras: Cameras, name: str) -> Array:
        """(N, H, W) bool: the pixels that show a thing of this name."""
        return np.isin(
            self.labels(cameras), [i for i, t in enumerate(self.things) if t.name == name]
        )

    def photograph(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write the photos of `cameras` and their `transforms.json`, as a capture."""
        folder = Path(folder)
        names = [f"photo_{i:03}.jpg" for i in range(len(self.cameras))]
        check_free([folder / name for name in (*names, "transforms.json")], overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        photos = [Image.fromarray(self.still(camera).to_uint8()[0]) for camera in self.cameras]
        parallel(
            lambda i: photos[i].save(folder / names[i], quality=97, subsampling=0),
            range(len(names)),
        )
        frames = [{"file_path": n} | f for n, f in zip(names, to_frames(self.cameras), strict=True)]
        (folder / "transforms.json").write_text(json.dumps({"frames": frames}, indent=1))
        return folder

    def _add(
        self, name: str, make: Callable[[props.Builder], None], at: Array, turn: float
    ) -> None:
        builder = props.Builder(self._rng, (at[0], at[1], 0), turn, len(self.things))
        make(builder)
        self._solids += builder.solids
        ends = [
            s.centre + k * np.abs(s.matrix).sum(axis=1) for s in builder.solids for k in (-1, 1)
        ]
        low, high = np.min(ends, axis=0), np.max(ends, axis=0)
        front = np.array([np.cos(turn), np.sin(turn), 0])
        self.things.append(Thing(name, (low + high) / 2, float((high - low).max() / 2), front))

    def _build_square(self) -> None:
        def ground(b: props.Builder) -> None:
            paving = (0.8, 0.74, 0.6), (0.5, 0.5, 0.46), (36, 44, 0), Pattern.BRICKS
            b.add(Shape.BOX, (0, 0, -0.5), (_SQUARE + 1, _SQUARE + 1, 0.5), *paving)

        self._add("ground", ground, np.zeros(2), 0)
        for turn in np.arange(4) * np.pi / 2:
            front, along = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
            for place in np.linspace(-0.8, 0.8, 5):
                house = partial(props.house, half_width=_SQUARE / 5)
                self._add("house", house, _SQUARE * (place * along - front), turn)

    def _scatter(self, cast: list[tuple[str, Callable[[props.Builder], None]]]) -> None:
        """Stand each thing in the clearest of a few random spots. The first stays off the rim."""
        taken = np.empty((0, 2))
        for name, make in cast:
            radius = _CROWD * np.sqrt(self._rng.random(12)) * (0.65 if "waldo" in name else 1)
            angle = self._rng.uniform(0, 2 * np.pi, 12)
            spots = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
            room = np.linalg.norm(spots[:, None] - taken, axis=-1).min(axis=1, initial=1.3)
            taken = np.vstack([taken, spots[room.argmax()]])
            self._add(name, make, taken[-1], self._rng.uniform(0, 2 * np.pi))
