import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nerf.fast.keys import boxes, first_keys, subdivide
from nerf.fast.octree import Octree
from nerf.fast.refining import refined


@given(seed=st.integers(0, 1000))
def test_refining_keeps_a_linear_field_and_a_sound_tree(random_tree, seed):
    tree = random_tree(seed)
    rng = np.random.default_rng(seed)
    tree.vertices[:, :3] = tree.positions()
    keep, split, grow = rng.random((3, tree.leaves)) < [[0.8], [0.3], [0.3]]
    finer = refined(tree, keep, split)
    assert finer.leaves == keep.sum() + 7 * (keep & split).sum()
    assert finer.vertices[:, :3] == pytest.approx(finer.positions(), abs=1e-6)
    assert len(np.unique(finer.positions(), axis=0)) == len(finer.vertices)

    grown = refined(tree, keep, split, grow)
    assert set(grown.keys) >= set(finer.keys)
    centres, halves = boxes(grown.keys)
    overlaps = np.abs(centres[:, None] - centres).max(axis=-1) < halves[:, None] + halves
    assert overlaps.sum() == grown.leaves
    links = grown.cells.view(np.int32)[grown.leaves :, :8]
    assert sorted(links[links >= 0]) == [i for i in range(len(grown.cells)) if i != grown.leaves]


def test_a_lone_leaf_grows_on_every_face_inside_the_cube():
    keys = subdivide(first_keys(), np.arange(8) == 0, np.ones(8, bool))[0]
    one = np.ones(1, bool)
    assert [refined(Octree(keys[[i]]), one, grow=one).leaves for i in (0, 7)] == [4, 7]
