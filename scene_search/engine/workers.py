"""Working in other processes: things that a worker builds for itself, and scenes rendered there."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from scene_search.geometry.cameras import Cameras
from scene_search.protocols.scene import OpenScene, Renderer, open_scene
from scene_search.protocols.views import Views
from scene_search.support.memo import Memo

_built = Memo(most=16)  # in this process; enough for the scenes and scorers of a bench's tasks


class Recipe:
    """A call, such as `Recipe(nerf.load, "room.scene")`, that each process makes only once.

    Args:
        make: the function to call. It must be picklable to reach another process.
        args, kwargs: its arguments.
    """

    def __init__(self, make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self._make = partial(make, *args, **kwargs)
        self._key = uuid4().hex  # the copies that workers get share it

    def build(self) -> Any:
        """Return what the call gives, making it if this process has not yet."""
        return _built.get(self._key, self._make)


def built(thing: Any) -> Any:
    """Return what `thing` builds, if it is a Recipe. Anything else is returned as it is."""
    return thing.build() if isinstance(thing, Recipe) else thing


@contextmanager
def scene_on(executor: Executor | None, source: Renderer | Recipe) -> Iterator[OpenScene]:
    """Open a scene whose views are rendered by workers until the block ends, and then here.

    Args:
        executor: the workers. If None, everything is rendered here.
        source: the scene, or a Recipe for it, which is what each job is sent.
    """
    if executor is None:
        yield open_scene(built(source))
        return
    scene = _RemoteScene(source, executor)
    try:
        yield scene
    finally:
        scene.executor = None  # a result outlives it


class _RemoteScene(OpenScene):
    def __init__(self, source: Renderer | Recipe, executor: Executor) -> None:
        self._local = open_scene(built(source))
        super().__init__(self._local.renderer)
        self.memo = self._local.memo
        self.executor: Executor | None = executor
        self._source = source

    def render(self, cameras: Cameras) -> Views:
        return self._spread(OpenScene.render, cameras)

    def still(self, cameras: Cameras) -> Views:
        return self._spread(OpenScene.still, cameras)

    def _spread(self, method: Callable[[OpenScene, Cameras], Views], cameras: Cameras) -> Views:
        """Render with one camera to a job."""
        if self.executor is None or not len(cameras):
            return method(self._local, cameras)
        jobs = [self.executor.submit(_render, method, self._source, camera) for camera in cameras]
        return Views.concatenate([job.result() for job in jobs])


def _render(
    method: Callable[[OpenScene, Cameras], Views], source: Renderer | Recipe, camera: Cameras
) -> Views:
    return method(open_scene(built(source)), camera)
