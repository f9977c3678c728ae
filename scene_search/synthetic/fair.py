"""A cluttered town square, generated from a seed, with Waldo somewhere in it."""

import json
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
from scene_search.synthetic.square import Square
from scene_search.synthetic.tracer import Tracer

# The photographer's walk, chosen by eye.
_WALK_RADIUS = 9.5
_HEIGHTS = (2.6, 5.0, 3.6)  # in turn
_HEIGHT_JITTER = 0.2
_AIM_JITTER = 1.2
_AIM_SHORT = 0.15  # a photo is aimed this share of the way from the middle to its camera
_HALF_FRAME = 0.8  # the tangent of half the field of view, on a photo's long side

# A still samples a rotated grid in each pixel whose channels differ from a neighbour's by more than
# this in all. Chosen by eye; lower is smoother, and slower.
_EDGE_CONTRAST = 0.15
_SUBPIXELS = 0.5 + np.array([(1, 3), (3, -1), (-1, -3), (-3, 1)]) / 8


def portrait() -> Array:
    """Return a (448, 224, 3) picture of Waldo alone against the sky, to search with."""
    builder = props.Builder(np.random.default_rng(0), place=(0, 0, 0), heading=0, owner=0)
    props.waldo(builder)
    camera = Cameras.look_at((6, 0.6, 1.8), (0, 0, 0.76), fov=16, size=(448, 896))
    twice_the_size, _, _ = Tracer(builder.solids).trace(camera)
    return twice_the_size.reshape(448, 2, 224, 2, 3).mean(axis=(1, 3))


class Fair:
    """A scene with exact colour, depth and object masks. Units are metres and z is up.

    Rendering changes nothing in it, so several threads may render at once.

    Args:
        seed: decides the things and the cameras.
        photos: how many cameras circle the square.
        size: their (width, height).
        waldo: whether he is there, in red and white stripes, a bobble hat and glasses.
        decoys: how many lookalikes there are, each lacking one of those three.

    Attributes:
        name: for reports.
        up: (3,) the world's up.
        cameras: those of its photos.
        things: every object; `labels` numbers them in this order.
        memo: where searches keep the work that they do once for each scene.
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
        rng = np.random.default_rng(seed)
        square = Square(rng, waldo=waldo, decoys=decoys)
        self.name = f"fair {seed}"
        self.up = np.array([0.0, 0, 1])
        self.cameras = _walk_around(rng, photos, size)
        self.things = square.things
        self.memo = Memo()
        self._tracer = Tracer(square.solids)

    @property
    def worlds(self) -> Worlds:
        """Where other tools put this world, for exporting cameras."""
        return Worlds()

    def render(self, cameras: Cameras) -> Views:
        """Return the views of `cameras`, at one ray a pixel. The sky has infinite depth."""
        color, depth, _ = self._tracer.trace(cameras)
        return Views(cameras, color, depth, np.ones_like(depth))

    def still(self, cameras: Cameras) -> Views:
        """Return the colour that `cameras` see, averaged over four rays a pixel along edges."""
        color = np.ascontiguousarray(self._tracer.trace(cameras)[0])
        for camera, image in zip(cameras, color, strict=True):
            edges = _edges(image)
            corners = np.argwhere(edges)[:, None, ::-1]  # as x, y
            samples = self._tracer.colors(camera, (corners + _SUBPIXELS).reshape(-1, 2))
            image[edges] = samples.reshape(-1, len(_SUBPIXELS), 3).mean(axis=1)
        return Views(cameras, color)

    def labels(self, cameras: Cameras) -> Array:
        """Return (N, H, W) the index in `things` that each pixel of `cameras` shows; -1 is sky."""
        _, _, owners = self._tracer.trace(cameras)
        return owners

    def mask(self, cameras: Cameras, name: str) -> Array:
        """Return (N, H, W) whether each pixel of `cameras` shows a thing with this `name`."""
        indices = [i for i, thing in enumerate(self.things) if thing.name == name]
        return np.isin(self.labels(cameras), indices)

    def photograph(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write the scene's photos and their `transforms.json` as a capture, and return its path.

        Args:
            folder: where they go.
            overwrite: whether to replace files that exist.
        """
        folder = Path(folder)
        listing = folder / "transforms.json"
        paths = [folder / f"photo_{i:03}.jpg" for i in range(len(self.cameras))]
        check_free([*paths, listing], overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        photos = [Image.fromarray(self.still(camera).to_uint8()[0]) for camera in self.cameras]
        parallel(lambda i: photos[i].save(paths[i], quality=97, subsampling=0), range(len(paths)))
        pairs = zip(paths, to_frames(self.cameras), strict=True)
        frames = [{"file_path": path.name} | frame for path, frame in pairs]
        listing.write_text(json.dumps({"frames": frames}, indent=1))
        return folder


def _walk_around(rng: np.random.Generator, count: int, size: tuple[int, int]) -> Cameras:
    """Return `count` cameras that circle the square, each looking at about its middle."""
    turn = 2 * np.pi * (np.arange(count) + rng.random()) / count
    heights = np.resize(_HEIGHTS, count) + rng.uniform(-_HEIGHT_JITTER, _HEIGHT_JITTER, count)
    x = _WALK_RADIUS * np.cos(turn)
    y = _WALK_RADIUS * np.sin(turn)
    positions = np.stack([x, y, heights], axis=1)
    jitter = rng.uniform(-_AIM_JITTER, _AIM_JITTER, (count, 3)) * (1, 1, 0.2)  # mostly sideways
    targets = jitter + positions * (_AIM_SHORT, _AIM_SHORT, 0)
    fov = np.degrees(2 * np.arctan(_HALF_FRAME * size[1] / max(size)))
    return Cameras.look_at(positions, targets, fov=fov, size=size)


def _edges(image: Array) -> Array:
    """Return (H, W) whether each pixel of an (H, W, 3) image differs much from a neighbour."""
    edges = np.zeros(image.shape[:2], bool)
    _mark_edges_between_rows(image, edges)
    _mark_edges_between_rows(image.transpose(1, 0, 2), edges.T)
    return edges


def _mark_edges_between_rows(image: Array, edges: Array) -> None:
    contrast = np.abs(image[1:] - image[:-1]) @ np.ones(3, np.float32)
    differs = contrast > _EDGE_CONTRAST
    edges[1:] |= differs
    edges[:-1] |= differs
