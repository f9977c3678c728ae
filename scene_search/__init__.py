"""Find the picture you want inside a captured 3D scene."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scene_search.engine.evaluation import Evaluator as Evaluator
    from scene_search.engine.evaluation import Feedback as Feedback
    from scene_search.engine.log import Log as Log
    from scene_search.engine.loop import Progress as Progress
    from scene_search.engine.result import Result as Result
    from scene_search.engine.search import search as search
    from scene_search.engine.workers import Recipe as Recipe
    from scene_search.geometry.cameras import Cameras as Cameras
    from scene_search.geometry.space import PoseSpace as PoseSpace
    from scene_search.io.exports import Shots as Shots
    from scene_search.io.transforms import read_cameras as read_cameras
    from scene_search.protocols.record import Record as Record
    from scene_search.protocols.scene import OpenScene as OpenScene
    from scene_search.protocols.scene import Renderer as Renderer
    from scene_search.protocols.scene import Scene as Scene
    from scene_search.protocols.scorer import Criterion as Criterion
    from scene_search.protocols.scorer import PreparedScorer as PreparedScorer
    from scene_search.protocols.scorer import Scorer as Scorer
    from scene_search.protocols.strategy import BoxStrategy as BoxStrategy
    from scene_search.protocols.strategy import Candidates as Candidates
    from scene_search.protocols.strategy import Strategy as Strategy
    from scene_search.protocols.survey import Survey as Survey
    from scene_search.protocols.verdict import Conclusion as Conclusion
    from scene_search.protocols.verdict import Goal as Goal
    from scene_search.protocols.verdict import Lead as Lead
    from scene_search.protocols.verdict import Mark as Mark
    from scene_search.protocols.verdict import Verdict as Verdict
    from scene_search.protocols.views import Views as Views
    from scene_search.strategies import EGPS as EGPS
    from scene_search.strategies import GRS as GRS
    from scene_search.strategies import PIBS as PIBS
    from scene_search.strategies import Nevergrad as Nevergrad
    from scene_search.strategies import Optuna as Optuna
    from scene_search.strategies import Pan as Pan
    from scene_search.strategies import Scout as Scout
    from scene_search.support.errors import InputError as InputError
    from scene_search.support.errors import TellError as TellError
    from scene_search.support.memo import Memo as Memo
    from scene_search.support.progress import Cancelled as Cancelled
    from scene_search.support.progress import Monitor as Monitor
    from scene_search.support.progress import Step as Step
    from scene_search.tours.filming import film as film
    from scene_search.tours.planning import tour as tour

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without NumPy or SciPy.
_MODULES = {
    "engine.evaluation": ["Evaluator", "Feedback"],
    "engine.log": ["Log"],
    "engine.loop": ["Progress"],
    "engine.result": ["Result"],
    "engine.search": ["search"],
    "engine.workers": ["Recipe"],
    "geometry.cameras": ["Cameras"],
    "geometry.space": ["PoseSpace"],
    "io.exports": ["Shots"],
    "io.transforms": ["read_cameras"],
    "protocols.record": ["Record"],
    "protocols.scene": ["OpenScene", "Renderer", "Scene"],
    "protocols.scorer": ["Criterion", "PreparedScorer", "Scorer"],
    "protocols.strategy": ["BoxStrategy", "Candidates", "Strategy"],
    "protocols.survey": ["Survey"],
    "protocols.verdict": ["Conclusion", "Goal", "Lead", "Mark", "Verdict"],
    "protocols.views": ["Views"],
    "strategies": ["EGPS", "GRS", "Nevergrad", "Optuna", "PIBS", "Pan", "Scout"],
    "support.errors": ["InputError", "TellError"],
    "support.memo": ["Memo"],
    "support.progress": ["Cancelled", "Monitor", "Step"],
    "tours.filming": ["film"],
    "tours.planning": ["tour"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
