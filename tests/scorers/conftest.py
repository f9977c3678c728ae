import pytest

from scene_search.synthetic import Fair


@pytest.fixture(scope="session")
def square():
    """A generated scene with few photos, which are indexed once for all the tests."""
    return Fair(0, photos=8)
