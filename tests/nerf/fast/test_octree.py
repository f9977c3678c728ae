import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nerf.fast.octree import Octree
from nerf.fast.render import render
from scene_search import Cameras, InputError

BACKGROUND = np.array([0.2, 0.5, 0.9])


@given(junk=st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3), seed=st.integers(0, 99))
def test_damaged_keys_are_refused_or_harmless(random_tree, junk, seed):
    keys = np.random.default_rng(seed).choice(random_tree(0).keys, 40)
    try:
        tree = Octree(np.append(keys, np.array(junk, np.int64)))
    except InputError:
        assert junk
    else:
        camera = Cameras.look_at((2, 2, 2), (0, 0, 0), size=(8, 8))
        assert np.isfinite(render(tree, camera, BACKGROUND)[0]).all()


@pytest.mark.parametrize(("keys", "cause"), [([], "no leaves"), ([0], "names no cell")])
def test_a_damaged_tree_is_explained(keys, cause):
    with pytest.raises(InputError, match=cause):
        Octree(np.array(keys, np.int64))
