"""Keeping a training on disk as it goes, so that no kill and no full disk throws it away."""

import itertools
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nerf import storage
from nerf.scene import Scene, read_scene
from scene_search.io.files import check_free, locked, sweep
from scene_search.support.errors import InputError
from scene_search.support.signals import uninterrupted


class SaveError(OSError):
    """Training ended, but its file could not be written. The scene is in `scene`."""

    scene: Scene


class Keeper:
    """The owner of a scene's file, and of the checkpoint beside it, for one training.

    Get one from `of`. Call `unfinished` first, `checkpoint` while training, and `finish` last.
    """

    def __init__(self, path: Path, overwrite: bool) -> None:
        self._path = path
        self._checkpoint = path.with_name(f"{path.name}.checkpoint")
        self._overwrite = overwrite
        self._holds_this_training = False  # the file has an earlier, stopped part of it
        self._holds_another_scene = False
        self._warned = False

    @classmethod
    @contextmanager
    def of(cls, path: Path, overwrite: bool) -> Iterator[Keeper]:
        """Lock a scene's file for the length of a block, and yield its keeper.

        Raises InputError at once if another run is writing the file, or it is not to be replaced.

        Args:
            path: the scene file.
            overwrite: whether the file, or its checkpoint, may be replaced by another training.
        """
        check_free([path], overwrite or _unfinished_digest(path) is not None)
        with locked(path):
            keeper = cls(path, overwrite)
            sweep(path)
            sweep(keeper._checkpoint)
            yield keeper

    def unfinished(self, training: str | None, device: str | None) -> Scene | None:
        """Return the scene that an earlier run of this training reached, if there is one.

        Raises InputError if the file or the checkpoint is another's, and is not to be replaced.

        Args:
            training: the training's digest; None if it has none, and so matches no earlier run.
            device: where a torch model is to be loaded.
        """
        files = self._checkpoint, self._path  # the later state first
        ours = [path for path in files if training and _unfinished_digest(path) == training]
        self._holds_this_training = self._path in ours
        self._holds_another_scene = self._path.exists() and not self._holds_this_training
        check_free([self._path], self._may_replace)
        if self._checkpoint.exists() and self._checkpoint not in ours and not self._overwrite:
            raise InputError(
                f"{self._checkpoint} is not of this capture and settings; move it, or ask to "
                "overwrite it"
            )
        for path in ours:
            with suppress(InputError):  # a damaged one only costs time
                return read_scene(path, device)
        return None

    def checkpoint(self, scene: Scene) -> None:
        """Save `scene` as the checkpoint. A failure only warns: there may be room by the end."""
        try:
            scene.save(self._checkpoint, overwrite=True)
        except (OSError, InputError) as error:
            if not self._warned:
                warnings.warn(f"the training so far is not being kept: {error}", stacklevel=1)
            self._warned = True

    def finish(self, scene: Scene) -> Path:
        """Save `scene`, and return where: as the checkpoint, if half a training would oust a scene.

        Raises SaveError if the file cannot be written, or has appeared meanwhile.
        """
        as_checkpoint = scene.info["interrupted"] and self._holds_another_scene
        path = self._checkpoint if as_checkpoint else self._path
        with uninterrupted():
            try:
                scene.save(path, overwrite=self._may_replace)
            except (OSError, InputError) as error:
                failure = SaveError(str(error))
                failure.scene = scene
                raise failure from error
            if not as_checkpoint:
                self._checkpoint.unlink(missing_ok=True)
        return path

    @property
    def _may_replace(self) -> bool:
        return self._overwrite or self._holds_this_training


def rescue(scene: Scene, wanted: Path) -> Path | None:
    """Save a scene under another name or on another disk, and return where, if anywhere.

    Args:
        scene: that of a `SaveError`.
        wanted: the file that could not be written.
    """
    with uninterrupted():
        with suppress(OSError, InputError):
            return _save_beside(scene, wanted)
        for parent in (None, Path.home()):
            with suppress(OSError):
                return _save_in_new_folder(scene, wanted.name, parent)
    return None


def _save_beside(scene: Scene, wanted: Path) -> Path:
    """Save a scene under the first free name of NAME-2, NAME-3 and so on."""
    numbered = (wanted.with_stem(f"{wanted.stem}-{n}") for n in itertools.count(2))
    path = next(path for path in numbered if not path.exists())
    scene.save(path)
    return path


def _save_in_new_folder(scene: Scene, name: str, parent: Path | None) -> Path:
    """Save a scene in a new folder in `parent`, or in the system's temporary folder."""
    folder = Path(tempfile.mkdtemp(prefix="scene-search-rescued-", dir=parent))
    try:
        scene.save(folder / name)
    except OSError:
        folder.rmdir()
        raise
    return folder / name


def _unfinished_digest(path: Path) -> str | None:
    """Return the digest of the training that a file is an unfinished part of, if it is one."""
    with suppress(InputError):
        return storage.read_info(path).get("unfinished")
    return None
