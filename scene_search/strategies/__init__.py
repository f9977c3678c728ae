"""The built-in strategies. `names` finds them, and a user's own, by name."""

from scene_search.strategies.nevergrad import Nevergrad
from scene_search.strategies.optuna import Optuna
from scene_search.strategies.pan import Pan
from scene_search.strategies.paper import EGPS, GRS, PIBS
from scene_search.strategies.scout import Scout

__all__ = ["EGPS", "GRS", "PIBS", "Nevergrad", "Optuna", "Pan", "Scout"]
