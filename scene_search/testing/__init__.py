"""Property tests for strategies: Hypothesis generators, and a contract built on them.

from scene_search.testing import check_strategy

def test_my_strategy():
    check_strategy(MyStrategy)
"""

from scene_search.testing.contract import PROPERTIES, ContractError, check_strategy
from scene_search.testing.generators import cameras, score_sequences, spaces

__all__ = ["PROPERTIES", "ContractError", "cameras", "check_strategy", "score_sequences", "spaces"]
