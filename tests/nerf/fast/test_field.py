import pytest

from nerf.fast.field import FastField
from scene_search import InputError


def test_an_untrained_field_says_that_it_has_no_tree():
    with pytest.raises(RuntimeError, match="until `fit`"):
        FastField().state()


def test_vertices_of_another_tree_are_refused(random_tree):
    _, arrays = FastField(random_tree(0)).state()
    with pytest.raises(InputError, match=r"do not fit its octree: view is \(3, 9\)"):
        FastField.restore(arrays | {"view": arrays["view"][:3]})
