"""Work on every core that `Monitor.cancel` can stop."""

from collections.abc import Callable, Iterable
from contextvars import copy_context

from scene_search.support.progress import check_cancelled
from scene_search.support.threads import parallel


def cancellable_parallel[Item, Out](job: Callable[[Item], Out], items: Iterable[Item]) -> list[Out]:
    """Do as `parallel` does, but raise Cancelled before the next item once the caller is cancelled.

    Args:
        job: the function to call on each item. It must not call `parallel` itself.
        items: its arguments.
    """
    caller = copy_context()  # monitors watch the calling thread, and not the pool's

    def checked(item: Item) -> Out:
        caller.copy().run(check_cancelled)  # a copy, since only one thread may be in a context
        return job(item)

    return parallel(checked, items)
