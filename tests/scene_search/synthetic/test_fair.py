import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from scene_search.synthetic import Fair


def test_a_seed_decides_the_scene(fair):
    same, other = (
        Fair(s, photos=32, size=(160, 100)).render(fair.cameras[0]).color for s in (1, 2)
    )
    assert np.array_equal(same, fair.render(fair.cameras[0]).color)
    assert not np.array_equal(same, other)


def test_threads_can_share_a_fair(fair):
    def pictures(camera):
        return np.stack([fair.render(camera).color, fair.still(camera).color])

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(pictures, fair.cameras[:12]))
    assert np.array_equal(together, [pictures(camera) for camera in fair.cameras[:12]])


def test_each_fair_has_its_own_memo_which_is_not_pickled():
    fair = Fair(photos=2)
    assert fair.memo.get("work", lambda: "mine") == "mine"
    for other in Fair(photos=2), pickle.loads(pickle.dumps(fair)):
        assert other.memo.get("work", lambda: "theirs") == "theirs"


def test_waldo_is_small_but_photographed(fair):
    mask = fair.mask(fair.cameras, "waldo")
    assert mask.any(axis=(1, 2)).sum() > 16
    assert mask.any(axis=1).mean(axis=1).max() <= 0.05


def test_he_can_be_absent_and_have_lookalikes():
    names = [thing.name for thing in Fair(waldo=False, decoys=3).things if "waldo" in thing.name]
    assert names == ["waldo without stripes", "waldo without hat", "waldo without glasses"]
