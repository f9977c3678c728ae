"""Find the picture you want inside a captured 3D scene."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scene_search.cameras import Cameras as Cameras
    from scene_search.coverage import Coverage as Coverage
    from scene_search.errors import InputError as InputError
    from scene_search.errors import TellError as TellError
    from scene_search.evaluate import Evaluator as Evaluator
    from scene_search.evaluate import Feedback as Feedback
    from scene_search.evaluate import Record as Record
    from scene_search.exports import Shots as Shots
    from scene_search.filming import film as film
    from scene_search.log import Log as Log
    from scene_search.loop import search as search
    from scene_search.problem import Progress as Progress
    from scene_search.recipes import Recipe as Recipe
    from scene_search.result import Result as Result
    from scene_search.scoring import Criterion as Criterion
    from scene_search.scoring import Mark as Mark
    from scene_search.scoring import Scorer as Scorer
    from scene_search.scoring import Verdict as Verdict
    from scene_search.space import PoseSpace as PoseSpace
    from scene_search.strategies import EGPS as EGPS
    from scene_search.strategies import GRS as GRS
    from scene_search.strategies import PIBS as PIBS
    from scene_search.strategies import Nevergrad as Nevergrad
    from scene_search.strategies import Optuna as Optuna
    from scene_search.strategies import Pan as Pan
    from scene_search.strategies import Scout as Scout
    from scene_search.strategy import BoxStrategy as BoxStrategy
    from scene_search.strategy import Candidates as Candidates
    from scene_search.strategy import Strategy as Strategy
    from scene_search.survey import Lead as Lead
    from scene_search.survey import Survey as Survey
    from scene_search.touring import tour as tour
    from scene_search.transforms import read_cameras as read_cameras
    from scene_search.views import Renderer as Renderer
    from scene_search.views import Scene as Scene
    from scene_search.views import Views as Views

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without NumPy or SciPy.
_MODULES = {
    "cameras": ["Cameras"],
    "coverage": ["Coverage"],
    "errors": ["InputError", "TellError"],
    "evaluate": ["Evaluator", "Feedback", "Record"],
    "exports": ["Shots"],
    "filming": ["film"],
    "log": ["Log"],
    "loop": ["search"],
    "problem": ["Progress"],
    "recipes": ["Recipe"],
    "result": ["Result"],
    "scoring": ["Criterion", "Mark", "Scorer", "Verdict"],
    "space": ["PoseSpace"],
    "strategies": ["EGPS", "GRS", "PIBS", "Nevergrad", "Optuna", "Pan", "Scout"],
    "strategy": ["BoxStrategy", "Candidates", "Strategy"],
    "survey": ["Lead", "Survey"],
    "touring": ["tour"],
    "transforms": ["read_cameras"],
    "views": ["Renderer", "Scene", "Views"],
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
