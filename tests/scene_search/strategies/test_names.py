import pytest

from scene_search import (
    InputError,
    PoseSpace,
)
from scene_search.strategies.names import make_strategy


@pytest.mark.parametrize("name", ["egsp", "nevergrad:NGopt", "no_such_module:X", "os:nothing"])
def test_unknown_names_are_explained(ring, name):
    with pytest.raises(InputError, match="egps|NGOpt|cannot load"):
        make_strategy(name, PoseSpace.around(ring), seed=0)
