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


def test_a_factory_may_name_types_that_only_a_type_checker_imports(ring):
    def factory(space: NeverImported, seed, budget):  # noqa: F821
        return budget

    assert make_strategy(factory, PoseSpace.around(ring), seed=0, budget=7) == 7
