import numpy as np
import pytest

from scene_search import Cameras


@pytest.fixture
def walk():
    """Gives a function that makes the cameras of a short walk along an arc."""

    def cameras(count, radius=9.0):
        turn = np.linspace(0, 0.8, count)
        around = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
        places = (9 - radius, 0, 4) + radius * around
        return Cameras.look_at(places, places - 9 * around - (0, 0, 3.5), size=(320, 240))

    return cameras
