import numpy as np
import pytest

from scene_search.support.identity import digest


def test_a_digest_is_that_of_earlier_releases():
    """Cached poses are found by one, and finding them again would give another world."""
    data = [None, True, 1, 2.5, "text", b"bytes", [np.arange(3.0)], {"b": 1, "a": (2,)}]
    assert digest(*data) == "562b2eed0774ecbe1b45548270607165"


def test_a_digest_tells_apart_whatever_differs(tmp_path):
    (file := tmp_path / "a").write_text("one")
    parts = [1, 1.0, "1", [1], [[1]], [1, 1], [11], {"1": 1}, str(file), file, None]
    parts += [np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), np.eye(2)[:, 0], np.eye(2)[:, 1]]
    digests = [digest(part) for part in parts]
    file.write_text("other")
    assert len({*digests, digest(file)}) == len(parts) + 1
    with pytest.raises(TypeError, match="plain data"):
        digest(print)
