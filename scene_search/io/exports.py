"""Cameras that are ready to go to another tool. `writers` has the formats."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from scene_search.geometry.cameras import Cameras
from scene_search.geometry.worlds import Worlds
from scene_search.io.camera_paths import as_trained
from scene_search.io.files import check_free, locked, write_text
from scene_search.io.transforms import read_cameras, read_frames
from scene_search.io.writers import WRITERS
from scene_search.support.errors import InputError, blame
from scene_search.support.fields import number, typed
from scene_search.support.signals import uninterrupted

_LISTINGS = ("result.json", "tour.json")


@dataclass(frozen=True, eq=False)
class Shots:
    """Cameras on their way to another tool: separate views, or the frames of a film.

    Attributes:
        cameras: in the capture's world.
        worlds: where other tools put that world.
        fps: frames a second, if they are a film.
    """

    cameras: Cameras
    worlds: Worlds = field(default_factory=Worlds)
    fps: float | None = None

    @classmethod
    def read(cls, path: str | Path) -> Shots:
        """Read the shots of a result or a tour, from the `path` of its folder or its JSON file."""
        path = Path(path).expanduser()
        if path.is_dir():
            path = _listing_in(path)
        top, _ = read_frames(path)
        cameras = read_cameras(path)
        with blame(str(path)):
            fps = number(top, "fps") if "fps" in top else None
            if fps is not None and fps <= 0:
                raise InputError(f"fps must be positive, not {fps}")
            worlds = Worlds.from_dict(typed(top, "worlds", dict, {}))
        return cls(cameras, worlds, fps)

    @property
    def names(self) -> list[str]:
        """The name of each camera's image file. Frames count from 0, and views from 1."""
        if self.fps:
            return [f"frame_{i:04}.png" for i in range(len(self.cameras))]
        return [f"view_{i + 1:02}.png" for i in range(len(self.cameras))]

    @property
    def seconds(self) -> float:
        """How long they last. Separate views take a second each."""
        return len(self.cameras) / (self.fps or 1)

    def export(
        self,
        to: str,
        out: str | Path,
        *,
        dataparser: str | Path | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the cameras in another tool's format and world, and return the path of `out`.

        Args:
            to: `transforms`, `nerfstudio`, `ngp`, `colmap` or `gltf`.
            out: the file to write or, for `colmap`, the folder.
            dataparser: a nerfstudio run's `dataparser_transforms.json`. Without it, the run is
                taken to have had the default settings.
            overwrite: whether to replace files that exist.
        """
        if to not in WRITERS:
            raise InputError(f"unknown format {to!r}; choose from {', '.join(WRITERS)}")
        if not len(self.cameras):
            raise InputError("there are no cameras to export")
        shots = self
        if dataparser is not None:
            if to != "nerfstudio":
                raise InputError(f"a dataparser file is only for the nerfstudio format, not {to}")
            shots = replace(self, worlds=as_trained(self.worlds, Path(dataparser).expanduser()))
        if not self.cameras.pinhole:
            raise InputError("cameras with lens distortion cannot be exported")
        out = Path(out).expanduser()
        _write_together(WRITERS[to](shots, out), overwrite)
        return out


def _listing_in(folder: Path) -> Path:
    for name in _LISTINGS:
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"{folder} has no {' or '.join(_LISTINGS)}")


def _write_together(texts: dict[Path, str], overwrite: bool) -> None:
    """Write files that belong together, so that neither a signal nor another run mixes them up."""
    check_free(texts, overwrite=True)  # the lock needs a folder that can be written
    first_path = next(iter(texts))
    with locked(first_path), uninterrupted():
        check_free(texts, overwrite)
        for path, text in texts.items():
            write_text(path, text)
