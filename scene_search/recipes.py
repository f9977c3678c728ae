"""Things that a worker builds for itself, and names that change when a thing does."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

from scene_search.cameras import Cameras
from scene_search.views import Views, render

_KEPT = 16  # built things in each process
_built: OrderedDict[str, Any] = OrderedDict()
_lock = threading.RLock()


class Recipe:
    """A call, such as `Recipe(nerf.load, "room.scene")`, that each process makes only once."""

    def __init__(self, make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self._make = partial(make, *args, **kwargs)
        self.key = fingerprint(self._make)

    def build(self) -> Any:
        return once(self.key, self._make)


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


def fingerprint(thing: Any) -> str:
    """A digest of arguments, of the source of functions and classes, and of named files' stamps."""
    return hashlib.sha256(repr(_content(thing, ())).encode()).hexdigest()[:20]


def _content(thing: Any, within: tuple[int, ...]) -> Any:
    if id(thing) in within:
        return "itself"
    inner = partial(_content, within=(*within, id(thing)))
    match thing:
        case None | bool() | int() | float():
            return thing
        case str() | Path():
            return str(thing), _stamps(Path(thing))
        case Recipe():
            return thing.key
        case partial():
            return inner([thing.func, thing.args, thing.keywords])
        case list() | tuple():
            return [inner(item) for item in thing]
        case dict():
            return sorted((str(key), inner(value)) for key, value in thing.items())
        case type():
            return [_source(base) for base in thing.__mro__]
    if inspect.isfunction(thing):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return _source(thing), inner([thing.__defaults__, thing.__kwdefaults__, cells])
    try:  # only hashed, never stored
        return inner(type(thing)), hashlib.sha256(pickle.dumps(thing)).hexdigest()
    except (pickle.PicklingError, TypeError, AttributeError):
        return inner(type(thing)), repr(thing)


def _stamps(path: Path) -> list[tuple[int, int]]:
    """The sizes and times of a file and any `cameras.json` beside it, or of a folder's files."""
    with contextlib.suppress(OSError, ValueError, RuntimeError):  # the text may be no path at all
        if (path := path.expanduser()).name and path.exists():
            files = (
                sorted(path.iterdir()) if path.is_dir() else [path, path.with_name("cameras.json")]
            )
            return [
                (file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()
            ]
    return []


def _source(code: Any) -> Any:
    """Text alone would not tell two lambdas on one line apart, and a prompt keeps none."""
    bodies = [getattr(part, "__code__", None) for part in (code, *vars(code).values())]
    text = ""
    with contextlib.suppress(OSError, TypeError):
        text = inspect.getsource(code)
    return code.__qualname__, text, [_compiled(body) for body in bodies if inspect.iscode(body)]


def _compiled(body: Any) -> Any:
    if inspect.iscode(body):
        return body.co_code, body.co_names, [*map(_compiled, body.co_consts)]
    return sorted(map(repr, body)) if isinstance(body, frozenset) else body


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
