from functools import cache

import pytest

from scene_search.synthetic import Fair


@pytest.fixture(scope="session")
def square():
    """A generated scene with few photos, which are traced and indexed once for all the tests."""
    fair = Fair(0, photos=8)
    fair.photo = cache(lambda index: fair.still(fair.cameras[index]))
    return fair
