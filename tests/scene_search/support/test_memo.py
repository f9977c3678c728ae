import copy
import pickle
import threading
from concurrent.futures import Future

import pytest

from scene_search import Cancelled, Memo, Monitor

PATIENCE = 30  # seconds; only a failing test waits this long


def in_thread(job):
    """Start a job on a thread that cannot keep a failed test from ending."""
    future = Future()

    def run():
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Key:
    """Equals every other Key, and tells when a lookup has met another one in the memo."""

    def __init__(self):
        self.met = threading.Event()

    def __hash__(self):
        return 0

    def __eq__(self, other):
        self.met.set()
        other.met.set()
        return True


class Underway:
    """A thread that is making the value for Key(), until it is allowed to finish."""

    def __init__(self, memo, make):
        self.memo = memo
        self._may_finish = threading.Event()
        begun = threading.Event()

        def slowly():
            begun.set()
            self._may_finish.wait()
            return make()

        self.future = in_thread(lambda: memo.get(Key(), slowly))
        assert begun.wait(PATIENCE)

    def join_queue(self, make, monitor=None):
        """Return the future of another thread, once it has found that the key is being made."""
        key = Key()

        def get():
            with (monitor or Monitor()).watching():
                return self.memo.get(key, make)

        future = in_thread(get)
        assert key.met.wait(PATIENCE)
        return future

    def finish(self):
        self._may_finish.set()
        return self.future.result(PATIENCE)


def never():
    raise AssertionError("the value was made again")


def broken():
    raise OSError("no luck")


@pytest.mark.parametrize("value", [[1], None])
def test_a_value_is_made_once(value):
    memo = Memo()
    assert memo.get("key", lambda: value) is value
    assert memo.get("key", never) is value
    assert memo.get("other", lambda: 2) == 2


def test_threads_that_want_one_key_share_one_make():
    first = Underway(Memo(), object)
    waiters = [first.join_queue(never) for _ in range(3)]
    value = first.finish()
    assert all(waiter.result(PATIENCE) is value for waiter in waiters)


def test_other_keys_go_ahead_meanwhile():
    memo = Memo()
    first = Underway(memo, lambda: "slow")
    assert in_thread(lambda: memo.get("other", lambda: "quick")).result(PATIENCE) == "quick"
    assert first.finish() == "slow"


def test_making_one_value_may_use_another():
    memo = Memo()
    outer = in_thread(lambda: memo.get("outer", lambda: memo.get("inner", lambda: 1) + 1))
    assert outer.result(PATIENCE) == 2


def test_a_failure_keeps_nothing_and_the_next_in_line_tries():
    memo = Memo()
    first = Underway(memo, broken)
    waiter = first.join_queue(lambda: "second try")
    with pytest.raises(OSError, match="no luck"):
        first.finish()
    assert waiter.result(PATIENCE) == "second try"
    assert memo.get(Key(), never) == "second try"


def test_a_waiter_can_be_cancelled_and_the_work_goes_on():
    memo = Memo()
    monitor = Monitor()
    first = Underway(memo, lambda: "made")
    cancelled = first.join_queue(never, monitor)
    patient = first.join_queue(never)
    monitor.cancel()
    assert isinstance(cancelled.exception(PATIENCE), Cancelled)
    assert first.finish() == "made"
    assert patient.result(PATIENCE) == "made"


def test_the_least_recently_used_value_goes_first():
    memo = Memo(most=2)
    made = []
    for key in "abacab":
        memo.get(key, lambda key=key: made.append(key))
    assert made == ["a", "b", "c", "b"]


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda memo: pickle.loads(pickle.dumps(memo))]
)
def test_a_copy_starts_empty_and_keeps_the_limit(duplicate):
    memo = Memo(most=1)
    lock = memo.get("a", threading.Lock)  # which cannot be pickled
    twin = duplicate(memo)
    assert twin.get("a", lambda: "new") == "new"
    twin.get("b", object)
    assert twin.get("a", lambda: "newer") == "newer"
    assert memo.get("a", never) is lock


def test_a_value_that_needs_itself_is_an_error_and_not_a_hang():
    memo = Memo()
    with pytest.raises(RecursionError):
        memo.get("a", lambda: memo.get("a", int))
    assert memo.get("a", lambda: 1) == 1
