import os
import signal

import pytest

from scene_search.support.signals import uninterrupted


def test_a_signal_waits_for_a_save_and_is_then_delivered():
    saved = []
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        os.kill(os.getpid(), signal.SIGINT)
        saved.append(True)
    signal.signal(signal.SIGINT, before)
    assert saved
