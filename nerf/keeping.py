"""Keeping a training on disk as it goes, so that no kill and no full disk throws it away."""

from __future__ import annotations

import itertools
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nerf import storage
from nerf.scene import Scene
from scene_search.io.files import check_free, locked, sweep
from scene_search.support.errors import InputError
from scene_search.support.signals import uninterrupted


class SaveError(OSError):
    """Training ended, but its file could not be written. The scene is in `scene`."""

    scene: Scene


class Keeper:
    """Owns a scene's file, and the checkpoint beside it, for one training."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self._path, self._overwrite, self._warned = path, overwrite, False
        self._checkpoint = path.with_name(f"{path.name}.checkpoint")
        self._begun = self._replacing = False  # the file is part of this training, or another scene

    @classmethod
    @contextmanager
    def of(cls, path: Path, overwrite: bool) -> Iterator[Keeper]:
        """Raises InputError at once if the file is another training's, or a finished one."""
        check_free([path], overwrite or _work_of(path) is not None)
        with locked(path):
            keeper = cls(path, overwrite)
            sweep(path)
            sweep(keeper._checkpoint)
            yield keeper

    def unfinished(self, work: str | None, device: str | None) -> Scene | None:
        """What an earlier training with this digest got done before it was stopped."""
        ours = [path for path in (self._checkpoint, self._path) if work and _work_of(path) == work]
        self._begun = self._path in ours
        check_free([self._path], self._overwrite or self._begun)
        self._replacing = self._path.exists() and not self._begun
        if self._checkpoint.exists() and self._checkpoint not in ours and not self._overwrite:
            raise InputError(
                f"{self._checkpoint} is not of this capture and settings; move it, or ask to "
                "overwrite it"
            )
        for path in ours:
            with suppress(InputError):  # a damaged one only costs time
                return storage.read(path, device, None)
        return None

    def checkpoint(self, scene: Scene) -> None:
        """Training goes on even if this fails, since there may be room by the end."""
        try:
            storage.save(scene, self._checkpoint, True)
        except (OSError, InputError) as error:
            if not self._warned:
                warnings.warn(f"the training so far is not being kept: {error}", stacklevel=1)
            self._warned = True

    def finish(self, scene: Scene) -> Path:
        """Save it, and say where. Half a training stays a checkpoint, rather than replace a scene.

        Raises SaveError if the file cannot be written, or has appeared meanwhile.
        """
        aside = scene.info["interrupted"] and self._replacing
        path = self._checkpoint if aside else self._path
        with uninterrupted():
            try:
                storage.save(scene, path, self._overwrite or self._begun)
            except (OSError, InputError) as error:
                failure = SaveError(str(error))
                failure.scene = scene
                raise failure from error
            if not aside:
                self._checkpoint.unlink(missing_ok=True)
        return path


def rescue(scene: Scene, wanted: Path) -> Path | None:
    """Save a scene beside the place that failed, or on another disk. Returns where, if anywhere."""
    numbered = (wanted.with_stem(f"{wanted.stem}-{n}") for n in itertools.count(2))
    with uninterrupted():
        with suppress(OSError, InputError):
            storage.save(scene, path := next(p for p in numbered if not p.exists()), False)
            return path
        for parent in (None, Path.home()):
            with suppress(OSError):
                folder = Path(tempfile.mkdtemp(prefix="scene-search-rescued-", dir=parent))
                with suppress(OSError):
                    storage.save(scene, folder / wanted.name, False)
                    return folder / wanted.name
                folder.rmdir()
    return None


def _work_of(path: Path) -> str | None:
    """The digest of the training that a file is an unfinished part of, if it is one."""
    with suppress(InputError):
        return storage.read_info(path).get("unfinished")
    return None
