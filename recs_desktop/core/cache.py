"""Thread-safe memoization. A result computed from an immutable object lives as long as that object."""

import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any

from recs_desktop.core.progress import SILENT, Progress

POLL_SECONDS = 0.05

# The lock is global, so that an object with a cache can still be copied and pickled.
_condition = threading.Condition()
_pending_keys: set[tuple[int, Hashable]] = set()


def get_or_compute[K: Hashable, T](
    cache: dict[K, T], key: K, compute: Callable[[], T], progress: Progress = SILENT
) -> T:
    """Return `cache[key]`, and call `compute` to fill it if it is absent.

    If another thread is computing the same key, wait for its result. Cancelling `progress` ends the wait.
    """
    pending_key = id(cache), key
    with _condition:
        while pending_key in _pending_keys:
            progress.raise_if_cancelled()
            _condition.wait(POLL_SECONDS)
        if key in cache:
            return cache[key]
        _pending_keys.add(pending_key)
    try:
        cache[key] = value = compute()
        return value
    finally:
        with _condition:
            _pending_keys.remove(pending_key)
            _condition.notify_all()


def memoize_on_instance[**P, T](compute: Callable[P, T]) -> Callable[P, T]:
    """Decorate `compute` to cache its results in the `__dict__` of its first argument.

    The cache key is all other arguments, except the keyword argument `progress`.
    """

    @wraps(compute)
    def call_memoized(*args: P.args, **kwargs: P.kwargs) -> T:
        keywords: dict[str, Any] = dict(kwargs)
        progress = keywords.pop("progress", SILENT)
        key = compute.__module__, compute.__qualname__, args[1:], frozenset(keywords.items())
        cache = vars(args[0]).setdefault("_memoized", {})
        return get_or_compute(cache, key, lambda: compute(*args, **kwargs), progress)

    return call_memoized
