"""Gaussians as a scene."""

import warnings
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from nerf.splats.cameras import mean_opacity, turned_for_spz
from nerf.splats.gaussians import Gaussians
from nerf.splats.projection import FAINTEST
from nerf.splats.raster import Rasteriser
from nerf.splats.up import guess_up
from nerf.splats.viewpoints import viewpoints
from scene_search.geometry.cameras import Array, Cameras, check_size, unit
from scene_search.geometry.up import estimate_up
from scene_search.geometry.worlds import Worlds
from scene_search.protocols.views import Views
from scene_search.support.errors import InputError
from scene_search.support.identity import code_of, digest
from scene_search.support.memo import Memo

# Chosen by hand.
_LEAST_VALID_SHARE = 0.99  # trainers leave a few Gaussians that are not finite; more mean damage
_LEAST_OPACITY_SEEN = 0.01  # cameras whose views have less, on average, are ignored


class Splats:
    """A renderer of Gaussians, in their own world. Any number of threads may render at once.

    Args:
        gaussians: what to render.
        cameras: those of the photos. By default, views from around the Gaussians or among them.
        up: (3,). By default as the cameras are held, as the file states, or as the Gaussians
            suggest.
        maybe_turned: the cameras may be those of the PLY that an SPZ was made from.

    Attributes:
        cameras, up: as given or worked out.
        background: (3,) the colour behind the Gaussians.
        worlds: where other tools put this world. The file's is taken to be nerfstudio's.
        notes: what was assumed in opening them, for results to repeat.
        name: that of the file that they were loaded from.
        memo: keeps work that is done once for this scene.
    """

    name: str | None = None
    worlds = Worlds()

    def __init__(
        self,
        gaussians: Gaussians,
        cameras: Cameras | None = None,
        up: ArrayLike | None = None,
        *,
        maybe_turned: bool = False,
    ) -> None:
        self._rasteriser = Rasteriser(gaussians, _worth_drawing(gaussians))
        self.background = np.ones(3)
        self.notes: list[str] = []
        self.memo = Memo()

        stated_up = gaussians.up if up is None else _checked_up(up)
        if cameras is not None:
            cameras = self._checked_cameras(cameras, stated_up, maybe_turned)
        if cameras is not None and up is None:
            self.up: Array = estimate_up(cameras)
        elif stated_up is not None:
            self.up = stated_up
        else:
            self.up = guess_up(self._rasteriser)
            rounded = self.up.round(2) + 0  # adding zero turns -0 into 0
            text = ", ".join(f"{value:g}" for value in rounded)
            self.notes.append(f"Up was guessed to be ({text}). If that is wrong, state it.")
        self.cameras = viewpoints(self._rasteriser, self.up) if cameras is None else cameras

    def __repr__(self) -> str:
        return f"<{len(self._rasteriser.rows):,} splats, seen from {self.cameras}>"

    @cached_property
    def id(self) -> str:
        """A digest of the Gaussians."""
        return self._rasteriser.digest()

    @property
    def photos_id(self) -> str:
        """A digest of all that a render depends on, apart from its camera.

        Renders stand in for the photos that splats lack, so this names those for caches.
        """
        return digest(self.id, self.background, code_of("nerf"))

    def render(self, cameras: Cameras) -> Views:
        """Return colour, depth and opacity as pinhole `cameras` of one size see them."""
        height, width = cameras.shape
        check_size(width, height)
        if not cameras.pinhole:
            raise InputError("splats are rendered without lens distortion; remove k1 and the like")
        color, depth, opacity = self._rasteriser.render(cameras, self.background)
        return Views(cameras, color, depth, opacity)

    def _checked_cameras(
        self, cameras: Cameras, up: Array | None, maybe_turned: bool
    ) -> Cameras | None:
        """Return the cameras as pinholes in this world, or None if they see none of it."""
        cameras = cameras.replace(distortion=0, fisheye=False)
        turned = turned_for_spz(self._rasteriser, cameras, up) if maybe_turned else None
        if turned is not None:
            self._warn("The SPZ has other axes than its cameras, so they were turned to match.")
            cameras = turned
        if mean_opacity(self._rasteriser, cameras) < _LEAST_OPACITY_SEEN:
            self._warn("The cameras see none of the splats, so they were ignored.")
            return None
        return cameras

    def _warn(self, note: str) -> None:
        self.notes.append(note)
        warnings.warn(note, stacklevel=4)


def _worth_drawing(gaussians: Gaussians) -> Array:
    """Return the indices of the Gaussians that are valid and not transparent."""
    valid = gaussians.valid()
    if valid.mean() < _LEAST_VALID_SHARE:
        raise InputError(f"{(~valid).sum():,} of its {len(valid):,} Gaussians are not finite")
    chosen = np.flatnonzero(valid & (gaussians.opacities > FAINTEST))
    if not len(chosen):
        raise InputError("all its Gaussians are transparent")
    return chosen


def _checked_up(up: ArrayLike) -> Array:
    if np.shape(up) != (3,) or not 0 < np.linalg.norm(up) < np.inf:
        raise InputError(f"up must be a direction, such as (0, -1, 0), not {up!s}")
    return unit(up)
