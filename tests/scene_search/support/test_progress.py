import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scene_search import Cancelled, Monitor, Step
from scene_search.support.progress import Tracker, check_cancelled, tracked

PATIENCE = 30  # seconds; only a failing test waits this long


def count_to(total):
    return list(tracked(range(total), "Counting", total, show=False))


def is_cancelled():
    """A Cancelled that escaped would stop pytest, as Ctrl-C does."""
    try:
        check_cancelled()
    except Cancelled:
        return True
    return False


def test_a_monitor_hears_a_step_begin_and_each_advance():
    steps = []
    with Monitor(steps.append).watching(), Tracker("Baking", 10, False, done=2) as tracker:
        tracker.advance()
        tracker.advance(4)
        tracker.reach(7, "no further")
        tracker.reach(10)
    assert steps == [Step("Baking", done, 10) for done in (2, 3, 7, 10)]


def test_an_item_counts_once_the_caller_has_dealt_with_it():
    events = []
    with Monitor(lambda step: events.append(step.done)).watching():
        for item in tracked("ab", "Reading", None, show=False):
            events.append(item)
    assert events == [0, "a", 1, "b", 2]


def test_monitors_nest_and_each_stops_with_its_block():
    outer = []
    inner = []
    with Monitor(outer.append).watching():
        with pytest.raises(OSError), Monitor(inner.append).watching():
            count_to(1)
            raise OSError
        count_to(2)
    count_to(3)
    assert [step.total for step in inner] == [1, 1]
    assert [step.total for step in outer] == [1, 1, 2, 2, 2]


def test_another_thread_cancels_a_call_at_its_next_step():
    monitor = Monitor()
    at_second_item = threading.Event()
    may_go_on = threading.Event()
    begun = []

    def work():
        with monitor.watching():
            for item in tracked(range(5), "Working", 5, show=False):
                begun.append(item)
                if item == 1:
                    at_second_item.set()
                    may_go_on.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        assert at_second_item.wait(PATIENCE)
        assert not monitor.cancelled
        monitor.cancel()
        may_go_on.set()
    assert isinstance(future.exception(), Cancelled)
    assert begun == [0, 1]
    assert monitor.cancelled


def test_a_cancelled_monitor_stops_later_steps_before_they_start():
    monitor = Monitor()
    monitor.cancel()
    assert not is_cancelled()
    with pytest.raises(Cancelled), monitor.watching(), Tracker("Late", 1, False):
        pass
    assert not is_cancelled()


@pytest.mark.parametrize("which", [0, 1], ids=["outer", "inner"])
def test_either_of_two_monitors_can_cancel(which):
    monitors = [Monitor(), Monitor()]
    with monitors[0].watching(), monitors[1].watching():
        assert not is_cancelled()
        monitors[which].cancel()
        assert is_cancelled()


def test_cancelling_is_handled_wherever_ctrl_c_is():
    assert issubclass(Cancelled, KeyboardInterrupt)


def test_another_thread_is_not_watched():
    steps = []
    monitor = Monitor(steps.append)
    monitor.cancel()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # some builds of Python copy the context to a thread as it starts
        with monitor.watching():
            assert pool.submit(count_to, 2).exception() is None
    assert not steps


@pytest.mark.parametrize(("show", "drawn"), [(True, True), (False, False), (None, False)])
def test_a_bar_is_drawn_if_asked_for_and_otherwise_only_on_a_terminal(capsys, show, drawn):
    with Tracker("Baking", 4, show) as tracker:
        tracker.reach(3, "nearly")
    out, err = capsys.readouterr()
    assert not out
    assert [text in err for text in ("Baking", "3/4", "nearly")] == [drawn] * 3
