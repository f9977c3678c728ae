"""What a scorer may look at before a search."""

from dataclasses import dataclass

from scene_search.geometry.cameras import Cameras
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.scene import OpenScene, Renderer, open_scene


@dataclass(frozen=True, eq=False)
class Survey:
    """A scene and the search that is about to be made of it, as a scorer's `prepare` gets them.

    Attributes:
        scene: its renderer, photos and coverage.
        space: the search's space, before it grows to hold any leads.
        starts: the cameras of the starting views.
        allowance: how many images the scorer may show its models, apart from indexing photos.
        raw: the search wants plain scores, so a scorer that can do without locating should.
        progress: whether to draw progress bars; if None, only on a terminal.
        trust: the least coverage at which the search scores a view.
    """

    scene: OpenScene
    space: PoseSpace
    starts: Cameras
    allowance: int = 1_000
    raw: bool = False
    progress: bool | None = None
    trust: float = 0.0

    @classmethod
    def of(cls, scene: Renderer, space: PoseSpace | None = None) -> Survey:
        """Make a survey for preparing a scorer by hand: `scorer.prepare(Survey.of(scene))`.

        Args:
            scene: any renderer.
            space: by default, the one around the scene's cameras.
        """
        opened = open_scene(scene)
        space = space or PoseSpace.around(opened.cameras, up=opened.up)
        return cls(opened, space, space.level(opened.cameras))
