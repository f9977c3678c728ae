"""What a scorer may look at before a search, and the leads that it may bring back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, spread_out
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.coverage import Coverage
from scene_search.protocols.views import Renderer, Views, render


@dataclass(frozen=True, eq=False)
class Lead:
    """Something that a scorer has located.

    Attributes:
        centre: (3,) in the world.
        radius: of the sphere that it fills, in world units.
        confidence: from 0 to 1.
        cameras: where a search should start, the most promising first.
    """

    centre: Array
    radius: float
    confidence: float
    cameras: Cameras


@dataclass(frozen=True, eq=False)
class Survey:
    """A scene as a scorer's `prepare` sees it.

    Attributes:
        space: the search's space, before it grows to hold any leads.
        starts: the cameras of the starting views.
        coverage: None if the scene has no cameras or no depth.
        allowance: how many images the scorer may show its models, apart from indexing photos.
        raw: the search wants plain scores, so a scorer that can do without locating should.
        trust: the least coverage at which the search scores a view.
    """

    scene: Renderer
    space: PoseSpace
    starts: Cameras
    coverage: Coverage | None
    allowance: int = 1_000
    raw: bool = False
    progress: bool | None = None
    trust: float = 0.0

    @classmethod
    def of(cls, scene: Renderer, space: PoseSpace | None = None) -> Survey:
        """For preparing a scorer by hand: `scorer = scorer.prepare(Survey.of(scene))`."""
        cameras: Cameras = scene.cameras  # type: ignore[attr-defined]
        space = space or PoseSpace.around(cameras, up=getattr(scene, "up", None))
        return cls(scene, space, space.level(cameras), Coverage.of(scene))

    @property
    def photo_cameras(self) -> Cameras:
        scene = self.scene
        return getattr(scene, "photo_cameras", getattr(scene, "cameras", self.starts))

    def photo(self, index: int) -> Views:
        """A training photo. Of a scene that keeps none, the best render from that camera."""
        if hasattr(self.scene, "photo"):
            return self.scene.photo(index)
        return render(self.scene, self.photo_cameras[index], still=True)

    def covering_photos(self, count: int) -> list[int]:
        """Up to `count` photos that between them show every surface several times, and closely."""
        if len(self.photo_cameras) <= count or self.coverage is None:
            return spread_out(self.photo_cameras, count).tolist()
        detail = self.coverage.detail(self.coverage.surface(8_000))
        detail /= detail.max(axis=0, initial=1e-30)
        # A surface that few photos show has few sample points too, so those count for more.
        worth = 1 / np.sqrt(1 + (detail > 0).sum(axis=0), dtype=np.float32)
        chosen = list[int]()
        for _ in range(min(count, len(detail))):
            gains = detail @ worth
            gains[chosen] = -1
            chosen.append(int(gains.argmax()))
            worth *= 1 - 0.3 * detail[chosen[-1]]
        return sorted(self.coverage.indices[chosen].tolist())
