"""Things that a worker builds for itself."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any
from uuid import uuid4

from scene_search.geometry.cameras import Cameras
from scene_search.protocols.views import Views, render

_KEPT = 16  # built things in each process
_built: OrderedDict[str, Any] = OrderedDict()
_lock = threading.RLock()


class Recipe:
    """A call, such as `Recipe(nerf.load, "room.scene")`, that each process makes only once."""

    def __init__(self, make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self._make = partial(make, *args, **kwargs)
        self._key = uuid4().hex  # the copies that workers get share it

    def build(self) -> Any:
        return once(self._key, self._make)


def once(key: str, make: Callable[[], Any]) -> Any:
    """What `make` gave this process under this key, or gives now."""
    with _lock:
        _built[key] = thing = _built.pop(key) if key in _built else make()
        while len(_built) > _KEPT:
            _built.popitem(last=False)
        return thing


def built(thing: Any) -> Any:
    """What a Recipe builds. Anything else is returned as it is."""
    return thing.build() if isinstance(thing, Recipe) else thing


class Remote:
    """A scene whose views are rendered on an executor's workers, one camera to a job."""

    def __init__(self, scene: Any, executor: Executor | None) -> None:
        self._source, self._local, self.executor = scene, built(scene), executor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._local, name)

    def render(self, cameras: Cameras, still: bool = False) -> Views:
        if self.executor is None or not len(cameras):
            return render(self._local, cameras, still=still)
        jobs = [self.executor.submit(_render, self._source, camera, still) for camera in cameras]
        return Views.concatenate([job.result() for job in jobs])

    def still(self, cameras: Cameras) -> Views:
        return self.render(cameras, True)


def _render(scene: Any, cameras: Cameras, still: bool) -> Views:
    return render(built(scene), cameras, still=still)
