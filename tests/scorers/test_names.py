import pytest

import scorers
from scene_search import InputError


def test_specs_combine():
    scorer = scorers.combine(
        ["2*numpy:std"], ["distance:3"], ["visible:1,2,3", "numpy:max>=0.1<=1"]
    )
    assert scorer.name == (
        "blend(2 * std + -1 * distance:3) + require(visible:1,2,3 >= 1) + require(max >= 0.1 <= 1)"
    )
    with pytest.raises(InputError, match="X,Y,Z"):
        scorers.by_name("hidden:1,2")
