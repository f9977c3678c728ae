"""A trained scene: a renderer that knows its capture's cameras and keeps its photos."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from nerf.capture.capture import flatten
from nerf.fitting.budget import Budget
from nerf.fitting.frame import Frame
from nerf.fitting.rays import Rays
from nerf.stills.photos import Photos
from nerf.stills.sharpening import Stills
from scene_search.geometry.cameras import Array, Cameras, check_size
from scene_search.geometry.worlds import Worlds
from scene_search.protocols.views import Views
from scene_search.support.identity import digest


class Field(Protocol):
    """A radiance field. Its cameras, rays and depths are all in the scene's private frame."""

    kind: str

    def fit(self, rays: Rays, budget: Budget, seed: int) -> None: ...

    def render(self, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
        """Colour (N, H, W, 3), z-depth (N, H, W) and opacity (N, H, W)."""

    def samples(self, origin: Array, direction: Array) -> list[tuple[Array, Array]]:
        """The distances and weights of one ray's samples, for each pass."""

    def state(self) -> tuple[dict[str, int], dict[str, Array]]:
        """Settings and arrays to save."""

    def copy(self, device: str | None) -> Field: ...

    def untrained(self, device: str | None, seed: int) -> Field:
        """A new field of the same kind and size."""


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """Made by `nerf.train` or `nerf.load`. Cameras and depths are in the capture's own world.

    Attributes:
        cameras: the training photos' cameras, at the size that was trained on.
        background: (3,) the colour where a ray meets nothing; white for transparent captures.
        info: facts about the training, such as `seconds`, `rays` and the held-out `psnr`.
        name: that of the file that it was loaded from.
    """

    cameras: Cameras
    background: Array
    info: dict[str, Any]
    field: Field
    frame: Frame
    stored_photos: Photos
    name: str | None = None

    def __repr__(self) -> str:
        return f"<{self.field.kind} scene from {self.cameras}>"

    @cached_property
    def id(self) -> str:
        """Names its content. Saving and loading do not change it."""
        return digest(self.state())

    @property
    def notes(self) -> list[str]:
        """What qualifies any result from it."""
        stopped = "The scene's training was stopped early, so its views may be soft."
        return [stopped] if self.info.get("interrupted") else []

    def state(self) -> tuple[dict[str, int], dict[str, Array]]:
        """Its model's settings, and every array that a scene file holds, by its name there."""
        settings, field = self.field.state()
        photos, frame = self.stored_photos, self.frame
        groups = {
            "cameras": self.cameras.arrays(),
            "photo_cameras": photos.cameras.arrays(),
            "photos": {"data": photos.data, "offsets": photos.offsets},
            "frame": {"centre": frame.centre, "axes": frame.axes, "scale": np.array(frame.scale)},
            "background": {"color": self.background},
            "field": field,
        }
        return settings, {
            f"{group}/{name}": np.asarray(array, order="C")
            for group, members in groups.items()
            for name, array in members.items()
        }

    @property
    def up(self) -> Array:
        """(3,) the world's up."""
        return self.frame.axes[:, 2]

    @property
    def worlds(self) -> Worlds:
        """Where other tools put this world, for exporting cameras."""
        return Worlds.from_dict(self.info.get("worlds", {}))

    def render(self, cameras: Cameras) -> Views:
        """Colour, depth and opacity from the field alone."""
        check_size(*cameras.shape[::-1])
        color, depth, opacity = self.field.render(self.frame.cameras(cameras), self.background)
        depth *= self.frame.scale
        return Views(cameras, color, depth, opacity)

    def still(self, cameras: Cameras) -> Views:
        """`render`, with the detail of the photos warped in. Slower: for final pictures."""
        views = self.render(cameras)
        for i in range(len(views)):
            self._stills.sharpen(views, i)
        return views

    @property
    def photo_cameras(self) -> Cameras:
        """`cameras`, at the size of the stored photos."""
        return self.stored_photos.cameras

    @cached_property
    def photos_id(self) -> str:
        """Names the stored photos' content, for caches of what was computed from them."""
        return digest(self.stored_photos.data, self.background)

    def photo(self, index: int) -> Views:
        """A training photo with its camera, as large as it was stored."""
        index = range(len(self.cameras))[index]
        color, _ = flatten(self.stored_photos.read(index), self.background)
        return Views(self.stored_photos.cameras[index], color[None])

    def bake(self, *, leaves: int = 1_000_000) -> Scene:
        """This scene with its torch model sampled into a `fast` field of at most so many leaves."""
        from nerf.fast.bake import bake

        radiance = getattr(self.field, "radiance", None)
        if radiance is None:
            return self
        cameras = self.frame.cameras(self.cameras)
        distances = np.full(len(cameras), self.info["subject_distance"] / self.frame.scale)
        field = bake(radiance(), cameras, distances, leaves)
        return replace(self, field=field, info=self.info | {"model": "fast", "psnr": None})

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the scene as one file, atomically."""
        from nerf.storage import save

        save(self, Path(path).expanduser(), overwrite)

    @cached_property
    def _stills(self) -> Stills:
        return Stills(self.stored_photos, self.render, self.frame)
