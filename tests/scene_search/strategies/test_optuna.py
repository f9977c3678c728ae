from scene_search import (
    search,
)
from scene_search.testing import check_strategy


def test_optunas_tpe_keeps_the_contract():
    check_strategy("optuna:tpe", rejects_bad_tells=True, examples=8)


def test_optunas_gaussian_process_uses_the_warm_start(compass):
    def east(views):
        return views.cameras.positions[:, 0] + views.cameras.positions[:, 1]

    result = search(compass, east, strategy="optuna:gp", budget=3, batch_size=1)
    assert result.status == "improved"
