"""A trained scene: a renderer that knows its capture's cameras and keeps its photos."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nerf import storage
from nerf.capture.capture import flatten
from nerf.fast.bake import bake
from nerf.fast.field import FastField
from nerf.fields import Field, restore_field
from nerf.fitting.frame import Frame
from nerf.stills.photos import Photos
from nerf.stills.sharpening import Stills
from scene_search.geometry.cameras import Array, Cameras, check_size
from scene_search.geometry.worlds import Worlds
from scene_search.protocols.views import Views
from scene_search.support.identity import digest
from scene_search.support.memo import Memo

if TYPE_CHECKING:
    from torch import nn

_CAMERA_ARRAYS = ("poses", "focal", "size", "principal", "distortion", "fisheye")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """A radiance field with the photos that it was trained on, from `nerf.train` or `nerf.load`.

    Cameras and depths are in the capture's own world. Several threads may use one scene at once.

    Attributes:
        cameras: the training photos' cameras, at the size that was trained on.
        background: (3,) the colour where a ray meets nothing; white for transparent captures.
        info: facts about the training, such as `seconds`, `rays` and the held-out `psnr`.
        field: the radiance field, which works in `frame`.
        frame: the similarity from the capture's world to the field's.
        stored_photos: the training photos, compressed.
        name: that of the file that it was loaded from.
        memo: work that is done once for this scene. It is not saved or pickled.
    """

    cameras: Cameras
    background: Array
    info: dict[str, Any]
    field: Field
    frame: Frame
    stored_photos: Photos
    name: str | None = None
    memo: Memo = dataclasses.field(default_factory=Memo, init=False)

    def __repr__(self) -> str:
        return f"<{self.field.kind} scene from {self.cameras}>"

    @cached_property
    def id(self) -> str:
        """A digest of its content, which saving and loading do not change."""
        return digest(self.state())

    @cached_property
    def photos_id(self) -> str:
        """A digest of the stored photos, for caches of what was computed from them."""
        return digest(self.stored_photos.data, self.background)

    @property
    def notes(self) -> list[str]:
        """Caveats to show with any result from this scene."""
        if self.info.get("interrupted"):
            return ["The scene's training was stopped early, so its views may be soft."]
        return []

    @property
    def up(self) -> Array:
        """(3,) the world's up."""
        return self.frame.axes[:, 2]

    @property
    def worlds(self) -> Worlds:
        """Where other tools put this world, for exporting cameras."""
        return Worlds.from_dict(self.info.get("worlds", {}))

    @property
    def photo_cameras(self) -> Cameras:
        """`cameras`, at the size of the stored photos."""
        return self.stored_photos.cameras

    def render(self, cameras: Cameras) -> Views:
        """Render colour, depth and opacity from the field alone, for `cameras` of one size."""
        height, width = cameras.shape
        check_size(width, height)
        color, depth, opacity = self.field.render(self.frame.cameras(cameras), self.background)
        depth *= self.frame.scale
        return Views(cameras, color, depth, opacity)

    def still(self, cameras: Cameras) -> Views:
        """Render `cameras` with the detail of the photos warped in. Slower: for final pictures."""
        views = self.render(cameras)
        stills = self.memo.get(Stills, lambda: Stills(self.stored_photos, self.render, self.frame))
        for i in range(len(views)):
            stills.sharpen(views, i)
        return views

    def photo(self, index: int) -> Views:
        """Return training photo `index` with its camera, as large as it was stored."""
        index = range(len(self.cameras))[index]  # as a list would: from the end, or IndexError
        color, _ = flatten(self.stored_photos.read(index), self.background)
        return Views(self.stored_photos.cameras[index], color[None])

    def bake(self, *, leaves: int = 1_000_000) -> Scene:
        """Return the scene with its torch model sampled into a `fast` field, if it is not one.

        Args:
            leaves: about the most that the new field's octree may have.
        """
        if isinstance(self.field, FastField):
            return self
        cameras = self.frame.cameras(self.cameras)
        distances = np.full(len(cameras), self.info["subject_distance"] / self.frame.scale)
        field = bake(self.field.radiance(), cameras, distances, leaves)
        info = self.info | {"model": field.kind, "psnr": None}
        return dataclasses.replace(self, field=field, info=info)

    def state(self) -> tuple[dict[str, int], dict[str, Array]]:
        """Return its model's settings, and every array that a scene file holds, by name."""
        settings, field_arrays = self.field.state()
        photos = self.stored_photos
        frame = self.frame
        groups = {
            "cameras": self.cameras.arrays(),
            "photo_cameras": photos.cameras.arrays(),
            "photos": {"data": photos.data, "offsets": photos.offsets},
            "frame": {"centre": frame.centre, "axes": frame.axes, "scale": np.array(frame.scale)},
            "background": {"color": self.background},
            "field": field_arrays,
        }
        arrays = {
            f"{group}/{name}": np.asarray(array, order="C")
            for group, members in groups.items()
            for name, array in members.items()
        }
        return settings, arrays

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the scene as one file, atomically.

        Args:
            path: the file, which `nerf.load` opens.
            overwrite: replace the file if it exists, where InputError would be raised.
        """
        settings, arrays = self.state()
        contents = storage.Contents(self.field.kind, settings, self.info, arrays)
        storage.write(Path(path).expanduser(), contents, overwrite)


def read_scene(path: Path, device: str | None = None, model: nn.Module | None = None) -> Scene:
    """Open what `Scene.save` wrote. Raises InputError if the file is absent, foreign or damaged.

    Args:
        path: the scene file.
        device: where a torch model renders.
        model: a new instance of the user's own module, if the scene was trained with one.
    """
    with storage.reading(path) as contents:
        groups = _grouped(contents.arrays)
        frame = groups["frame"]
        photos = groups["photos"]
        photo_cameras = _cameras(groups["photo_cameras"])
        return Scene(
            cameras=_cameras(groups["cameras"]),
            background=groups["background"]["color"],
            info=contents.info,
            field=restore_field(contents.model, contents.settings, groups["field"], device, model),
            frame=Frame(frame["centre"], frame["axes"], float(frame["scale"])),
            stored_photos=Photos(photo_cameras, photos["data"], photos["offsets"]),
            name=path.name,
        )


def _grouped(arrays: dict[str, Array]) -> dict[str, dict[str, Array]]:
    """Return arrays that are named `group/name` by their group, and then by their name."""
    groups: dict[str, dict[str, Array]] = defaultdict(dict)
    for key, array in arrays.items():
        group, _, name = key.partition("/")
        groups[group][name] = array
    return dict(groups)


def _cameras(group: dict[str, Array]) -> Cameras:
    return Cameras(**{name: group[name] for name in _CAMERA_ARRAYS})
