"""The Renderer and Scene protocols, and the one full scene type that any renderer is adapted to."""

import inspect
import weakref
from dataclasses import replace
from typing import Any, Protocol

from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.geometry.worlds import Worlds
from scene_search.protocols.coverage import PROBE_SIDE, coverage
from scene_search.protocols.views import Views, solid_depth
from scene_search.protocols.visibility import Visibility
from scene_search.support.errors import InputError
from scene_search.support.identity import digest
from scene_search.support.memo import Memo


class Renderer(Protocol):
    """Anything that turns cameras into views. `OpenScene` lists what else it may offer."""

    def render(self, cameras: Cameras) -> Views:
        """Return a view from each of `cameras`, or just their colour (N, H, W, 3)."""


class Scene(Renderer, Protocol):
    """A renderer that knows its capture's cameras."""

    @property
    def cameras(self) -> Cameras:
        """The cameras of the photos that it was made from."""


class OpenScene:
    """A renderer with every optional member filled in, and the work that is done once for it.

    This is the only code that asks what a renderer has. Each attribute and method is the
    renderer's own of that name, if there is one. It is as safe in threads as the renderer is.
    Searches that are given the same OpenScene share its work.

    Args:
        renderer: anything with `render`. It must not change while this is in use.

    Attributes:
        renderer: as it was given.
        cameras: those of the capture; none by default.
        photo_cameras: those of `photo`, which may be larger; `cameras` by default.
        up: (3,) the world's up; None if it is to be estimated from the cameras.
        name: for results to record; None by default.
        notes: sentences that qualify any result from it.
        memo: keeps what does not depend on the request. A renderer that has a Memo of its own
            promises never to change, so that work is kept from one search to the next.
    """

    def __init__(self, renderer: Renderer) -> None:
        if not callable(getattr(renderer, "render", None)):
            raise TypeError(f"a scene must have a method render(cameras); {renderer!r} has none")
        self.renderer = renderer
        self.cameras: Cameras = self._optional("cameras", Cameras.empty())
        self.photo_cameras: Cameras = self._optional("photo_cameras", self.cameras)
        self.up: Array | None = self._optional("up", None)
        self.name: str | None = self._optional("name", None)
        self.notes: tuple[str, ...] = tuple(self._optional("notes", ()))
        self.memo = _own_memo(renderer) or Memo()
        self._cameras_id = digest(self.photo_cameras.arrays())

    @property
    def id(self) -> str | None:
        """A digest of its content, by which a log knows its scene; None by default."""
        return self._optional("id", None)

    @property
    def photos_id(self) -> str | None:
        """A digest of what `photo` gives, for the cache. Without one, each photo is hashed."""
        sources = ["photo"] if self._optional("photo", None) else ["still", "render"]
        if any(_overrides(self.renderer, source, "photos_id") for source in sources):
            return None  # it names the photos of the scene that this one wraps or extends
        return self._optional("photos_id", None)

    @property
    def worlds(self) -> Worlds:
        """Where other tools put this world, for exporting cameras; by default, where it is."""
        return self._optional("worlds", Worlds())

    def render(self, cameras: Cameras) -> Views:
        """Return the views from `cameras`, as a search scores them."""
        return _as_views(cameras, self.renderer.render(cameras))

    def still(self, cameras: Cameras) -> Views:
        """Return the views from `cameras` at the highest quality; by default, `render`'s."""
        own_still = self._optional("still", None)
        if own_still is None:
            return self.render(cameras)
        views = _as_views(cameras, own_still(cameras))
        if views.depth is None:
            return replace(self.render(cameras), color=views.color)
        return views

    def photo(self, index: int) -> Views:
        """Return the capture's photo number `index`; by default, a still from its camera."""
        own_photo = self._optional("photo", None)
        return own_photo(index) if own_photo else self.still(self.photo_cameras[index])

    @property
    def visibility(self) -> Visibility | None:
        """What each photo saw, made on first use. None if the scene has no cameras or no depth."""
        return self.memo.get(("visibility", self._cameras_id), self._measure_visibility)

    def coverage(self, cameras: Cameras) -> Array:
        """Return how much (N,) of each camera's view the photos vouch for, from 0 to 1."""
        visibility = self.visibility
        if visibility is None:
            lacking = "depth" if len(self.cameras) else "cameras"
            raise InputError(f"coverage needs cameras and depth, and this scene has no {lacking}")
        probes = self.render(cameras.resized((PROBE_SIDE, PROBE_SIDE)))
        return coverage(visibility, cameras, solid_depth(probes))

    def covering_photos(self, count: int) -> list[int]:
        """Choose up to `count` photos that show every surface several times, and closely."""
        if len(self.photo_cameras) <= count or self.visibility is None:
            return spread_out(self.photo_cameras, count).tolist()
        return self.visibility.covering_photos(count)

    def _measure_visibility(self) -> Visibility | None:
        if not len(self.cameras):
            return None
        probe = self.render(self.cameras[0].resized((PROBE_SIDE, PROBE_SIDE)))
        return None if probe.depth is None else Visibility(self.render, self.photo_cameras)

    def _optional(self, name: str, default: Any) -> Any:
        value = getattr(self.renderer, name, None)
        return default if value is None else value


def open_scene(renderer: Renderer) -> OpenScene:
    """Adapt a `renderer` to the full scene type. One that is already open is returned as it is."""
    return renderer if isinstance(renderer, OpenScene) else OpenScene(renderer)


def _own_memo(renderer: Renderer) -> Memo | None:
    """A renderer's memo, unless it is that of a scene which it wraps or was copied from."""
    memo = inspect.getattr_static(renderer, "memo", None)
    if not isinstance(memo, Memo):
        return None
    owner = memo.get("owner", lambda: weakref.ref(renderer))
    return memo if owner() is renderer else None


def _overrides(renderer: Renderer, method: str, member: str) -> bool:
    """Whether a subclass or a wrapper defines `method`, and leaves `member` to what it extends."""
    classes = type(renderer).__mro__
    for kind in classes:
        if member in vars(kind):
            return False
        if method in vars(kind):
            inherited = any(member in vars(base) for base in classes)
            passed_on = inspect.getattr_static(renderer, member, None) is None
            return inherited or passed_on
    return False


def _as_views(cameras: Cameras, rendered: Views | Array) -> Views:
    return rendered if isinstance(rendered, Views) else Views(cameras, rendered)
