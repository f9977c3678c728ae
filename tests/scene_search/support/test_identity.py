import numpy as np

from scene_search.support.identity import digest


def test_a_digest_is_that_of_earlier_releases():
    """Cached poses are found by one, and finding them again would give another world."""
    data = [None, True, 1, 2.5, "text", b"bytes", [np.arange(3.0)], {"b": 1, "a": (2,)}]
    assert digest(*data) == "562b2eed0774ecbe1b45548270607165"


def test_data_that_looks_alike_has_different_digests():
    lists = [[1, 2], [12], [[1], 2], [[1, 2]], ["1", 2], [1.0, 2]]
    arrays = [np.zeros(4), np.zeros((2, 2)), np.zeros(4, np.int64)]
    assert len({digest(each) for each in lists + arrays}) == len(lists + arrays)
