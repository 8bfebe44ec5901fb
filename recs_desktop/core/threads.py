"""A thread pool for chunks of array work. NumPy releases the GIL while it processes a large array."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context

THREAD_COUNT = min(4, os.cpu_count() or 1)


def map_in_parallel[T, U](function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Yield `function(item)` for each of `items`, in order.

    Only a few items are computed ahead, which bounds memory and the wait when the caller stops early.
    """
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            # The copied context carries np.errstate to the worker thread.
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > 2 * THREAD_COUNT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
