from scene_search import (
    PoseSpace,
    search,
)
from scene_search.testing import check_strategy


def test_scout_keeps_the_contract():
    check_strategy("scout", rejects_bad_tells=True, beats_random=True, examples=8)


def test_scout_does_not_press_on_into_untrusted_space(scene):
    def high(views):  # best where no photo looked
        return views.cameras.forward @ scene.up

    space = PoseSpace.around(scene.cameras, up=scene.up, size=(16, 16), pitch=(-60, 60))
    result = search(scene, high, space=space, budget=100)
    assert result.stopped == "budget" and 0 < result.untrusted < 300 and result.gain > 0
