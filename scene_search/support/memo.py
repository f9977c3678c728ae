"""Slow work that is done once and kept in memory, however many threads want it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

from scene_search.support.progress import check_cancelled

_POLL_SECONDS = 0.05  # how soon a waiting thread notices that it has been cancelled


class Memo:
    """Values by key, each made on first use. A pickled or deeply copied memo starts empty.

    Args:
        most: how many values to keep; the least recently used go first. By default, all.
    """

    def __init__(self, most: int | None = None) -> None:
        self._most = most
        self._values: OrderedDict[Hashable, Any] = OrderedDict()
        self._makers: dict[Hashable, int] = {}  # the thread that is making each key
        self._changed = threading.Condition()

    def __reduce__(self) -> tuple[type[Memo], tuple[int | None]]:
        return Memo, (self._most,)

    def get[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Return the value for `key`, calling `make` if there is none yet.

        Threads that want the same key wait for the first, and other keys go ahead meanwhile.
        If `make` raises, nothing is kept, and the next thread in line tries for itself.
        A job of `parallel` must not call this, since the first thread may need its worker.
        """
        thread = threading.get_ident()
        if self._makers.get(key) == thread:
            raise RecursionError(f"making {key!r} needs {key!r}")
        try:
            with self._changed:
                while key in self._makers:
                    check_cancelled()
                    self._changed.wait(_POLL_SECONDS)
                if key in self._values:
                    self._values.move_to_end(key)
                    return self._values[key]
                self._makers[key] = thread
            value = make()
            self._keep(key, value)
            return value
        finally:
            with self._changed:
                if self._makers.get(key) == thread:
                    del self._makers[key]
                    self._changed.notify_all()

    def _keep(self, key: Hashable, value: Any) -> None:
        with self._changed:
            self._values[key] = value
            if self._most is not None and len(self._values) > self._most:
                self._values.popitem(last=False)
